// Kernels, y = 2 x, in which each thread takes a value that another block has loaded.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void cooperative(int n, const float* x, float* between, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) between[i] = x[i];
    cg::this_grid().sync();
    if (i < n) y[n - 1 - i] = 2 * between[n - 1 - i];
}

__device__ void from_next_block(int n, const float* x, float* y) {
    __shared__ float loaded[64];
    cg::cluster_group cluster = cg::this_cluster();
    int i = blockIdx.x * 64 + threadIdx.x, other = (blockIdx.x ^ 1) * 64 + threadIdx.x;
    loaded[threadIdx.x] = i < n ? x[i] : 0;
    cluster.sync();
    if (other < n) y[other] = 2 * cluster.map_shared_rank(loaded, cluster.block_rank() ^ 1)[threadIdx.x];
    cluster.sync();
}
__global__ void clustered(int n, const float* x, float* y) { from_next_block(n, x, y); }
__global__ void __cluster_dims__(2) always_clustered(int n, const float* x, float* y) { from_next_block(n, x, y); }
