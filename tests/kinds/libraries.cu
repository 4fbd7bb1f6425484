// Right kernels, y = 2 x, that use the toolkit's headers. The CPU runs the first, although it cannot run the others.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <mma.h>

#include <cub/block/block_reduce.cuh>
#include <cuda/std/cstdint>

namespace cg = cooperative_groups;
using namespace nvcuda;

extern "C" __global__ void groups(cuda::std::int32_t n, const float* x, float* y) {
    cg::thread_block block = cg::this_thread_block();
    auto tile = cg::tiled_partition<8>(block);
    int i = cg::this_grid().thread_rank(), rank = tile.thread_rank();
    bool right = cg::reduce(tile, rank, cg::plus<int>()) == 28;
    right &= cg::reduce(tile, rank, cg::greater<int>()) == 7;
    right &= cg::inclusive_scan(tile, 1) == rank + 1;
    right &= tile.ballot(rank < 2) == 3;
    right &= tile.shfl_down(rank, 1) == min(rank + 1, 7);
    right &= tile.meta_group_rank() == block.thread_rank() / 8;
    block.sync();
    if (i < n) y[i] = right && cg::coalesced_threads().size() > 0 ? 2 * x[i] : 0;
}

extern "C" __global__ void tensor_cores(int n, const float* x, float* y) {
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> two;
    wmma::fill_fragment(two, 2.f);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = two.x[0] * x[i];
}

extern "C" __global__ void with_cub(int n, const float* x, float* y) {
    __shared__ cub::BlockReduce<int, 64>::TempStorage storage;
    __shared__ int threads;
    int sum = cub::BlockReduce<int, 64>(storage).Sum(1), i = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0) threads = sum;
    __syncthreads();
    if (i < n) y[i] = threads / 32 * x[i];
}
