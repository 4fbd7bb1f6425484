// Fold a gate's 16 weights into four coefficients once, and not for every sample. What is left is a gather of rows, so
// a thread moves V samples at a time. P = S / V is the number of such packs in a row.
#include "../common.cuh"
#include "gates.cuh"

// A block folds G gates, and then walks their packs as one flat range, so that no lane idles whatever S is.
template <int V>
__global__ void forward(int N, int P, int G, const Pack<V>* __restrict__ x, const int* __restrict__ a,
                        const int* __restrict__ b, const float* __restrict__ w, Pack<V>* __restrict__ y) {
    __shared__ Coefficients folded[256];
    __shared__ int2 wires[256];
    int first = blockIdx.x * G, count = min(G, N - first);
    if (threadIdx.x < count) {
        int n = first + threadIdx.x;
        wires[threadIdx.x] = make_int2(a[n], b[n]);
        folded[threadIdx.x] = fold(w + 16 * (size_t)n);
    }
    __syncthreads();
#pragma unroll 2
    for (unsigned item = threadIdx.x; item < count * P; item += blockDim.x) {
        unsigned g = item / P, p = item % P;
        Pack<V> A = x[(size_t)wires[g].x * P + p], B = x[(size_t)wires[g].y * P + p], result;
        Coefficients c = folded[g];
#pragma unroll
        for (int k = 0; k < V; ++k) result.at[k] = c.c0 + c.cA * A.at[k] + (c.cB + c.cAB * A.at[k]) * B.at[k];
        y[(size_t)first * P + item] = result;
    }
}

// All that grad_x needs of a gate, in one 32-byte sector: its slopes by A and by B.
struct alignas(16) Slope {
    int own, other;
    float constant, linear;
};

extern "C" __global__ void fold_slopes(int N, const int* __restrict__ a, const int* __restrict__ b,
                                       const float* __restrict__ w, Slope* __restrict__ slopes) {
    int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= N) return;
    Coefficients c = fold(w + 16 * (size_t)n);
    // A self-pair is listed twice, so each listing takes the mean of the two slopes.
    float cA = a[n] == b[n] ? 0.5f * (c.cA + c.cB) : c.cA;
    slopes[2 * (size_t)n] = {a[n], b[n], cA, c.cAB};
    slopes[2 * (size_t)n + 1] = {b[n], a[n], c.cB, c.cAB};
}

// threadIdx.x picks a pack of a feature. With a high fan-out, threadIdx.y shares out the feature's gates.
template <int V>
__global__ void grad_x(int I, int P, const Pack<V>* __restrict__ x, const Slope* __restrict__ slopes,
                       const int* __restrict__ fan_start, const int* __restrict__ fan_gate,
                       const Pack<V>* __restrict__ grad_y, Pack<V>* __restrict__ out) {
    __shared__ Pack<V> partial[512];
    unsigned item = blockIdx.x * blockDim.x + threadIdx.x, i = item / P, p = item % P;
    Pack<V> sum = {};
    if (i < I) {
        int end = fan_start[i + 1];
#pragma unroll 2
        for (int f = fan_start[i] + threadIdx.y; f < end; f += blockDim.y) {
            size_t n = fan_gate[f];
            Slope by_A = slopes[2 * n], by_B = slopes[2 * n + 1], slope = by_A.own == i ? by_A : by_B;
            Pack<V> dy = grad_y[n * P + p], other = x[(size_t)slope.other * P + p];
#pragma unroll
            for (int k = 0; k < V; ++k) sum.at[k] += dy.at[k] * (slope.constant + slope.linear * other.at[k]);
        }
    }
    if (blockDim.y > 1) {
        partial[threadIdx.y * blockDim.x + threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.y > 0) return;
        for (int share = 1; share < blockDim.y; ++share) {
            Pack<V> more = partial[share * blockDim.x + threadIdx.x];
#pragma unroll
            for (int k = 0; k < V; ++k) sum.at[k] += more.at[k];
        }
    }
    if (i < I) out[item] = sum;
}

// LANES lanes a gate: few for short rows, so that the reduction does not outweigh the loads.
template <int V, int LANES>
__global__ void grad_w(int N, int P, const Pack<V>* __restrict__ x, const int* __restrict__ a, const int* __restrict__ b,
                       const Pack<V>* __restrict__ grad_y, float* __restrict__ out) {
    int n = blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES, lane = threadIdx.x % LANES;
    float m0 = 0.f, mA = 0.f, mB = 0.f, mAB = 0.f;
    if (n < N) {
        const Pack<V>*row_A = x + (size_t)a[n] * P, *row_B = x + (size_t)b[n] * P, *row_dy = grad_y + (size_t)n * P;
#pragma unroll 2
        for (int p = lane; p < P; p += LANES) {
            Pack<V> A = row_A[p], B = row_B[p], dy = row_dy[p];
#pragma unroll
            for (int k = 0; k < V; ++k) {
                float dy_A = dy.at[k] * A.at[k];
                m0 += dy.at[k], mA += dy_A, mB += dy.at[k] * B.at[k], mAB += dy_A * B.at[k];
            }
        }
    }
    m0 = lane_sum<LANES>(m0), mA = lane_sum<LANES>(mA), mB = lane_sum<LANES>(mB), mAB = lane_sum<LANES>(mAB);
    for (int g = lane; g < 16 && n < N; g += LANES) {
        Coefficients c = gate(g);
        out[16 * (size_t)n + g] = c.c0 * m0 + c.cA * mA + c.cB * mB + c.cAB * mAB;
    }
}
