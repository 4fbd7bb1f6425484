// Adam with a first moment for each element but one second moment for each row.
#pragma once
#include <cuda_fp16.h>

#include "../common.cuh"

// The host works out the two bias corrections, 1 / (1 - beta^step), which are the same for the whole table.
#define HYPERPARAMETERS float lr, float beta1, float beta2, float eps, float weight_decay, float unbias1, float unbias2
#define ADAM Adam{lr, beta1, beta2, eps, weight_decay, unbias1, unbias2}

struct Adam {
    float lr, beta1, beta2, eps, weight_decay, unbias1, unbias2;

    __device__ float second_moment(float m2, float mean_square) const { return beta2 * m2 + (1.f - beta2) * mean_square; }

    // What multiplies the new first moment in a weight's step.
    __device__ float row_factor(float m2) const { return unbias1 / (sqrtf(m2 * unbias2) + eps); }

    template <typename Weight>
    __device__ void update(Weight& weight, float& m1, float grad, float factor) const {
        float w = weight;
        m1 = beta1 * m1 + (1.f - beta1) * grad;
        weight = w - lr * (m1 * factor + weight_decay * w);
    }
};

template <typename Weight>
struct Row {
    Weight* weights;
    float* m1;
    float* m2;
};

// A cache row holds the weights, then m2, then m1 at an offset that depends on the layout.
template <typename Weight>
__device__ Row<Weight> cache_row(unsigned char* cache, int r, int D, int stride, int m1_offset) {
    unsigned char* start = cache + (size_t)r * stride;
    return {(Weight*)start, (float*)(start + m1_offset), (float*)(start + D * sizeof(Weight))};
}

// Updates the row's second moment, given this lane's share of the squared gradients. Returns the row's factor.
template <typename Weight>
__device__ float finish_second_moment(const Adam& adam, Row<Weight> row, float old_m2, float squares, int D) {
    float m2 = adam.second_moment(old_m2, lane_sum(squares) / D);
    if (threadIdx.x == 0) *row.m2 = m2;
    return adam.row_factor(m2);
}
