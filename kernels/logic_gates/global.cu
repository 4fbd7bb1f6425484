// Before the pull request: 32 x 32 blocks over (sample, gate), and every thread fetches wiring and weights itself.
#include "../common.cuh"
#include "gates.cuh"

extern "C" __global__ void forward(int N, int S, const float* x, const int* a, const int* b, const float* w, float* y) {
    int s = blockIdx.x * blockDim.x + threadIdx.x, n = blockIdx.y * blockDim.y + threadIdx.y;
    if (s >= S || n >= N) return;
    y[(size_t)n * S + s] = mixture(w + 16 * (size_t)n, x[(size_t)a[n] * S + s], x[(size_t)b[n] * S + s]);
}

extern "C" __global__ void grad_x(int I, int S, const float* x, const int* a, const int* b, const float* w,
                                  const int* fan_start, const int* fan_gate, const float* grad_y, float* out) {
    int s = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (s >= S || i >= I) return;
    out[(size_t)i * S + s] = grad_x_at(i, s, S, x, a, b, w, fan_start, fan_gate, grad_y);
}

// A warp a gate. Its lanes share out the samples, and 16 of them then write a weight's gradient each.
extern "C" __global__ void grad_w(int N, int S, const float* x, const int* a, const int* b, const float* grad_y, float* out) {
    int n = blockIdx.x * blockDim.y + threadIdx.y;
    if (n >= N) return;
    float m0 = 0.f, mA = 0.f, mB = 0.f, mAB = 0.f;
    for (int s = threadIdx.x; s < S; s += 32) {
        float A = x[(size_t)a[n] * S + s], B = x[(size_t)b[n] * S + s], dy = grad_y[(size_t)n * S + s];
        m0 += dy, mA += dy * A, mB += dy * B, mAB += dy * A * B;
    }
    m0 = lane_sum(m0), mA = lane_sum(mA), mB = lane_sum(mB), mAB = lane_sum(mAB);
    Coefficients c = gate(threadIdx.x);
    if (threadIdx.x < 16) out[16 * (size_t)n + threadIdx.x] = c.c0 * m0 + c.cA * mA + c.cB * mB + c.cAB * mAB;
}
