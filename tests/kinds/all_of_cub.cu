// y = 2 x, with CUB included whole for the host's sake.
#include <cub/cub.cuh>

__global__ void with_cub(int n, const float* x, float* y) {
    __shared__ cub::WarpReduce<int>::TempStorage storage[2];
    int lanes = __shfl_sync(~0u, cub::WarpReduce<int>(storage[threadIdx.x / 32]).Sum(1), 0);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = lanes / 16 * x[i];
}

void sum(void* room, size_t bytes, const float* x, float* y, int n) { cub::DeviceReduce::Sum(room, bytes, x, y, n); }
