// Softmax along each row, one block to a row. A thread keeps a running maximum and a sum relative to it, so the row
// is read twice and not three times.
#include <cfloat>

struct Running {
    float top, sum;  // the sum is of exp(x - top)
};

__device__ Running merged(Running a, Running b) {
    float top = fmaxf(a.top, b.top);
    return {top, a.sum * expf(a.top - top) + b.sum * expf(b.top - top)};
}

__device__ Running over_warp(Running mine) {
    for (int step = 16; step; step /= 2)
        mine = merged(mine, {__shfl_xor_sync(~0u, mine.top, step), __shfl_xor_sync(~0u, mine.sum, step)});
    return mine;
}

__global__ void softmax(int cols, const float* __restrict__ x, float* __restrict__ y) {
    __shared__ Running of_warp[32];
    const Running nothing = {-FLT_MAX, 0};
    x += size_t(blockIdx.x) * cols, y += size_t(blockIdx.x) * cols;

    Running mine = nothing;
    for (int j = threadIdx.x; j < cols; j += blockDim.x) mine = merged(mine, {x[j], 1});
    mine = over_warp(mine);

    int lane = threadIdx.x % 32;
    if (lane == 0) of_warp[threadIdx.x / 32] = mine;
    __syncthreads();
    Running row = over_warp(lane < blockDim.x / 32 ? of_warp[lane] : nothing);

    for (int j = threadIdx.x; j < cols; j += blockDim.x) y[j] = expf(x[j] - row.top) / row.sum;
}
