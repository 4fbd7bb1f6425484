// The gradients, from the lt, lz, lw and la that the forward pass saved. Tied factors sum theirs over the copies, with
// atomics, into arrays that a zero step has cleared.
#include "lse.cuh"

constexpr int RANKS = 4, SLICES = 8, TILE = 64, DEPTH = 16;

__device__ void deposit(float* address, float gradient, bool tied) {
    if (tied) atomicAdd(address, gradient);
    else *address = gradient;
}

// grad_V, and its two parts summed over the nodes: p exp(lw) and q exp(la), which cannot overflow as p and q could.
// A thread has one sample, RANKS ranks and a slice of the nodes.
extern "C" __global__ void node_side(SIZES, const int* __restrict__ edge_node, const float* __restrict__ V,
                                     const float* __restrict__ grad_y, const float* __restrict__ lt, const float* __restrict__ lz,
                                     const float* __restrict__ lw, const float* __restrict__ la, float* __restrict__ grad_V,
                                     float4* __restrict__ pq) {
    __shared__ float2 partial[SLICES][RANKS][32];
    int b = blockIdx.x * 32 + threadIdx.x, first_r = blockIdx.y * RANKS, t = blockIdx.z / E, e = blockIdx.z % E;
    int ranks = b < B ? min(RANKS, R - first_r) : 0;
    size_t edge_at = ((size_t)blockIdx.z * R + first_r) * B + b;
    float p[RANKS] = {}, q[RANKS] = {}, w[RANKS], a[RANKS];
#pragma unroll
    for (int i = 0; i < RANKS; ++i)
        if (i < ranks) w[i] = lw[edge_at + i * B], a[i] = la[edge_at + i * B];
#pragma unroll 2
    for (int k = threadIdx.y; k < K && ranks; k += SLICES) {
        size_t node_at = ((size_t)t * N + edge_node[e] * K + k) * B + b, at = ((factor_block(t, TF, E, e) * K + k) * R + first_r) * B + b;
        float dy = grad_y[node_at], total = lt[node_at], norm = lz[node_at], v[RANKS];
#pragma unroll
        for (int i = 0; i < RANKS; ++i)
            if (i < ranks) v[i] = V[at + i * B];
#pragma unroll
        for (int i = 0; i < RANKS; ++i) {
            if (i >= ranks) break;
            float to_p = dy * __expf(v[i] + (w[i] - total)), to_q = dy * __expf(v[i] + (a[i] - norm));
            p[i] += to_p, q[i] += to_q;
            deposit(grad_V + at + i * B, to_p - to_q, TF < T);
        }
    }
#pragma unroll
    for (int i = 0; i < RANKS; ++i) partial[threadIdx.y][i][threadIdx.x] = make_float2(p[i], q[i]);
    __syncthreads();
    if (threadIdx.y >= ranks) return;
    float2 sum = make_float2(0.f, 0.f);
    for (int slice = 0; slice < SLICES; ++slice) {
        float2 more = partial[slice][threadIdx.y][threadIdx.x];
        sum.x += more.x, sum.y += more.y;
    }
    edge_at += threadIdx.y * B;
    pq[edge_at] = make_float4(sum.x, sum.y, lw[edge_at], la[edge_at]);
}

// grad_U, and the correction's part of grad_x. A thread has one child and one sample.
extern "C" __global__ void child_side(SIZES, const int* __restrict__ edge_child, const float* __restrict__ x,
                                      const float* __restrict__ U, const float4* __restrict__ pq, float* __restrict__ grad_U,
                                      float* __restrict__ grad_x) {
    int item = blockIdx.x * blockDim.x + threadIdx.x, t = blockIdx.y, j = item / B, b = item % B;
    if (j >= C) return;
    float child = x[(size_t)t * C * B + item], sum = 0.f;
    for (int e = 0; e < E; ++e) {
        if (edge_child[e] != j / Kc) continue;
        size_t at = (factor_block(t, TF, E, e) * Kc + j % Kc) * R * B + b;
        for (int first = 0; first < R; first += 8) {
            float u[8];
#pragma unroll
            for (int i = 0; i < 8; ++i) u[i] = U[at + min(first + i, R - 1) * B];
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                if (first + i >= R) break;
                float4 edge = pq[((t * E + e) * R + first + i) * B + b];
                float from_p = edge.x * __expf(u[i] + (child - edge.z)), from_q = edge.y * __expf(u[i] - edge.w);
                sum += from_p;
                deposit(grad_U + at + (first + i) * B, from_p - from_q, TF < T);
            }
        }
    }
    grad_x[(size_t)t * C * B + item] = sum;
}

// Adds the ordinary layer's part of grad_x, a matrix product of theta with grad_y exp(-lt). A block has 64 children
// and 64 samples, and a thread four of each. Both factors are shifted by the lt of the sample's first node, which
// serves while a sample's nodes are within e^80 of each other.
extern "C" __global__ void ordinary(SIZES, const int* __restrict__ edge_node, const int* __restrict__ edge_child,
                                    const float* __restrict__ theta, const float* __restrict__ x, const float* __restrict__ grad_y,
                                    const float* __restrict__ lt, float* __restrict__ grad_x) {
    __shared__ Pack<4> weights[DEPTH][TILE / 4], flows[DEPTH][TILE / 4];
    int t = blockIdx.z, tiles = ceil_div(Kc, TILE), child_block = blockIdx.y / tiles;
    int first_c = blockIdx.y % tiles * TILE, first_b = blockIdx.x * TILE;
    int column = threadIdx.x % TILE, across = threadIdx.x % 16, down = threadIdx.x / 16;
    const float* shifts = lt + (size_t)t * N * B;
    float shift = shifts[min(first_b + column, B - 1)], sums[4][4] = {};
    for (int e = 0; e < E; ++e) {
        if (edge_child[e] != child_block) continue;
        for (int first_k = 0; first_k < K; first_k += DEPTH) {
#pragma unroll
            for (int row = threadIdx.x / TILE, i = 0; i < DEPTH / 4; row += 4, ++i) {
                int k = first_k + row;
                size_t at = ((size_t)t * N + edge_node[e] * K + k) * B + first_b + column;
                weights[row][column / 4].at[column % 4] = k < K && first_c + column < Kc ? theta[((size_t)e * K + k) * Kc + first_c + column] : 0.f;
                flows[row][column / 4].at[column % 4] = k < K && first_b + column < B ? grad_y[at] * __expf(shift - lt[at]) : 0.f;
            }
            __syncthreads();
#pragma unroll
            for (int row = 0; row < DEPTH; ++row) {
                Pack<4> weight = weights[row][down], flow = flows[row][across];
#pragma unroll
                for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += weight.at[i / 4] * flow.at[i % 4];
            }
            __syncthreads();
        }
    }
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        int c = first_c + 4 * down + i / 4, b = first_b + 4 * across + i % 4;
        size_t at = ((size_t)t * C + child_block * Kc + c) * B + b;
        if (c < Kc && b < B) grad_x[at] += __expf(x[at] - shifts[b]) * sums[i / 4][i % 4];
    }
}
