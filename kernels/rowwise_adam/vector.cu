// A warp serves a row, and each lane takes four consecutive elements in a pass.
#include "adam.cuh"

template <typename Weight>
struct alignas(4 * sizeof(Weight)) Four {
    Weight at[4];
};

// STAGED is the pull request: m1 need not be 16-byte aligned, because four scalar loads bring it to a local array.
template <bool STAGED, typename Weight>
__device__ void update_row(const Adam& adam, Row<Weight> row, const float* grad, int D) {
    float old_m2 = *row.m2, squares = 0.f;
    for (int d = 4 * threadIdx.x; d < D; d += 128) {
        Four<float> g = *(const Four<float>*)(grad + d);
#pragma unroll
        for (int k = 0; k < 4; ++k) squares += g.at[k] * g.at[k];
    }
    float factor = finish_second_moment(adam, row, old_m2, squares, D);
    for (int d = 4 * threadIdx.x; d < D; d += 128) {
        Four<float> g = *(const Four<float>*)(grad + d), m1;
        Four<Weight> w = *(Four<Weight>*)(row.weights + d);
        if (STAGED) m1 = {row.m1[d], row.m1[d + 1], row.m1[d + 2], row.m1[d + 3]};
        else m1 = *(Four<float>*)(row.m1 + d);
#pragma unroll
        for (int k = 0; k < 4; ++k) adam.update(w.at[k], m1.at[k], g.at[k], factor);
        *(Four<Weight>*)(row.weights + d) = w;
        if (STAGED) row.m1[d] = m1.at[0], row.m1[d + 1] = m1.at[1], row.m1[d + 2] = m1.at[2], row.m1[d + 3] = m1.at[3];
        else *(Four<float>*)(row.m1 + d) = m1;
    }
}

template <typename Weight>
__global__ void separate(int n, int D, const int* rows, const float* grad, Weight* weights, float* m1, float* m2, HYPERPARAMETERS) {
    int i = blockIdx.x * blockDim.y + threadIdx.y;
    if (i >= n) return;
    size_t r = rows[i];
    update_row<false>(ADAM, Row<Weight>{weights + r * D, m1 + r * D, m2 + r}, grad + (size_t)i * D, D);
}

template <typename Weight, bool STAGED>
__global__ void cached(int n, int D, const int* rows, const float* grad, unsigned char* cache, int stride, int m1_offset, HYPERPARAMETERS) {
    int i = blockIdx.x * blockDim.y + threadIdx.y;
    if (i >= n) return;
    update_row<STAGED>(ADAM, cache_row<Weight>(cache, rows[i], D, stride, m1_offset), grad + (size_t)i * D, D);
}
