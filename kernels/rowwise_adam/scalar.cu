// A warp serves a row with one element a lane, so alignment does not matter and every access is still coalesced.
#include "adam.cuh"

template <typename Weight>
__global__ void scalar(int n, int D, const int* rows, const float* grad, unsigned char* cache, int stride, int m1_offset, HYPERPARAMETERS) {
    int i = blockIdx.x * blockDim.y + threadIdx.y;
    if (i >= n) return;
    Adam adam = ADAM;
    Row<Weight> row = cache_row<Weight>(cache, rows[i], D, stride, m1_offset);
    grad += (size_t)i * D;
    float old_m2 = *row.m2, squares = 0.f;
    for (int d = threadIdx.x; d < D; d += 32) squares += grad[d] * grad[d];
    float factor = finish_second_moment(adam, row, old_m2, squares, D);
    for (int d = threadIdx.x; d < D; d += 32) adam.update(row.weights[d], row.m1[d], grad[d], factor);
}

// The same with the whole row in registers, PASSES elements a lane. All its loads are in flight before the reduction,
// where `scalar` waits for memory once in every pass.
template <typename Weight, int PASSES>
__global__ void prefetched(int n, int D, const int* rows, const float* grad, unsigned char* cache, int stride, int m1_offset, HYPERPARAMETERS) {
    int i = blockIdx.x * blockDim.y + threadIdx.y;
    if (i >= n) return;
    Adam adam = ADAM;
    Row<Weight> row = cache_row<Weight>(cache, rows[i], D, stride, m1_offset);
    float old_m2 = *row.m2, squares = 0.f, g[PASSES], m1[PASSES];
    Weight w[PASSES];
#pragma unroll
    for (int k = 0, d = threadIdx.x; k < PASSES; ++k, d += 32) {
        g[k] = 0.f;
        if (d < D) g[k] = grad[(size_t)i * D + d], m1[k] = row.m1[d], w[k] = row.weights[d];
    }
#pragma unroll
    for (int k = 0; k < PASSES; ++k) squares += g[k] * g[k];
    float factor = finish_second_moment(adam, row, old_m2, squares, D);
#pragma unroll
    for (int k = 0, d = threadIdx.x; k < PASSES; ++k, d += 32) {
        if (d >= D) break;
        adam.update(w[k], m1[k], g[k], factor);
        row.weights[d] = w[k], row.m1[d] = m1[k];
    }
}
