// The pull request's second parameterisation: each sample scales each run of `width` children of a node block.
#include "lse.cuh"

#define LAYER int E, int K, int Kc, int B, int N, int C, int width, const int* __restrict__ edge_node,                      \
              const int* __restrict__ edge_child, const float* __restrict__ theta, const float* __restrict__ x,           \
              const float* __restrict__ log_phi, float* __restrict__ y

// A thread has one node and one sample. It keeps two running LSEs for every child; or, with PER_GATE, it takes the
// second from the sum of theta under each gate.
template <bool PER_GATE>
__global__ void plain(LAYER) {
    int item = blockIdx.x * blockDim.x + threadIdx.x, n = item / B, b = item % B;
    if (n >= N) return;
    Lse weighted, norm;
    for (int e = 0; e < E; ++e) {
        if (edge_node[e] != n / K) continue;
        for (int first = 0; first < Kc; first += width) {
            int j = edge_child[e] * Kc + first;
            float gate = log_phi[(n / K * (C / width) + j / width) * B + b], mass = 0.f;
#pragma unroll 4
            for (int c = 0; c < width; ++c) {
                float weight = theta[(e * K + n % K) * Kc + first + c], term = logf(weight) + gate;
                weighted.add(term + x[(j + c) * B + b]);
                if (PER_GATE) mass += weight;
                else norm.add(term);
            }
            if (PER_GATE) norm.add(logf(mass) + gate);
        }
    }
    y[item] = weighted.value() - norm.value();
}

// Exponentials are per child and sample, so a block takes them once for its 16 nodes, and what is left is a matrix
// product. Each chunk of children is shifted by its own largest term, so a term that is e^87 times smaller is lost:
// that matters only if theta is that small, or zero, for the largest.
constexpr int SIDE = 16, CHUNK = 128, PER_THREAD = CHUNK / SIDE;

__device__ float column_max(float (&tops)[SIDE][SIDE]) {
    float top = tops[0][threadIdx.x];
#pragma unroll
    for (int row = 1; row < SIDE; ++row) top = fmaxf(top, tops[row][threadIdx.x]);
    return top;
}

extern "C" __global__ void tiled(LAYER) {
    __shared__ float weights[SIDE][CHUNK + 1], tops[2][SIDE][SIDE];
    __shared__ float2 scaled[CHUNK][SIDE];
    int tiles = ceil_div(K, SIDE), node_block = blockIdx.y / tiles;
    int k = min(blockIdx.y % tiles * SIDE + threadIdx.y, K - 1), b = min(blockIdx.x * SIDE + threadIdx.x, B - 1);
    Lse weighted, norm;
    for (int e = 0; e < E; ++e) {
        if (edge_node[e] != node_block) continue;
        for (int first = 0; first < Kc; first += CHUNK) {
            float gate[PER_THREAD], term[PER_THREAD], top_term = Lse().top, top_gate = Lse().top;
#pragma unroll
            for (int i = 0; i < PER_THREAD; ++i) {
                int c = first + i * SIDE + threadIdx.y, j = edge_child[e] * Kc + min(c, Kc - 1), own = i * SIDE + threadIdx.x;
                gate[i] = log_phi[(node_block * (C / width) + j / width) * B + b], term[i] = gate[i] + x[j * B + b];
                top_term = fmaxf(top_term, term[i]), top_gate = fmaxf(top_gate, gate[i]);
                weights[threadIdx.y][own] = first + own < Kc ? theta[(e * K + k) * Kc + first + own] : 0.f;
            }
            tops[0][threadIdx.y][threadIdx.x] = top_term, tops[1][threadIdx.y][threadIdx.x] = top_gate;
            __syncthreads();
            top_term = column_max(tops[0]), top_gate = column_max(tops[1]);
#pragma unroll
            for (int i = 0; i < PER_THREAD; ++i)
                scaled[i * SIDE + threadIdx.y][threadIdx.x] = make_float2(__expf(term[i] - top_term), __expf(gate[i] - top_gate));
            __syncthreads();
            float with_x = 0.f, without = 0.f;
#pragma unroll 16
            for (int c = 0; c < CHUNK; ++c) {
                float2 both = scaled[c][threadIdx.x];
                with_x += weights[threadIdx.y][c] * both.x, without += weights[threadIdx.y][c] * both.y;
            }
            weighted.add(top_term + logf(with_x)), norm.add(top_gate + logf(without));
            __syncthreads();
        }
    }
    if (blockIdx.y % tiles * SIDE + threadIdx.y < K && blockIdx.x * SIDE + threadIdx.x < B)
        y[(node_block * K + k) * B + b] = weighted.value() - norm.value();
}
