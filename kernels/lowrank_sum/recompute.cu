// One launch. A block takes 32 samples and a tile of 64 nodes, and works out lw and la for itself, as every other tile
// of its node block does too.
#include "lse.cuh"

constexpr int ROWS = 8, NODES_PER_THREAD = 8, TILE = ROWS * NODES_PER_THREAD;

extern "C" __global__ void recompute(SIZES, const int* edge_node, const int* edge_child, const float* x, const float* U,
                                     const float* V, const float* log_s1, float* y) {
    __shared__ float partial_w[ROWS][32], partial_a[ROWS][32];
    int t = blockIdx.z, tiles = ceil_div(K, TILE), node_block = blockIdx.y / tiles;
    int first_k = blockIdx.y % tiles * TILE + threadIdx.y, b = min(blockIdx.x * 32 + threadIdx.x, B - 1);
    Lse lt[NODES_PER_THREAD], lz[NODES_PER_THREAD];
    for (int e = 0; e < E; ++e) {
        if (edge_node[e] != node_block) continue;
        size_t block = factor_block(t, TF, E, e);
        for (int r = 0; r < R; ++r) {
            Lse own_w, own_a, all_w, all_a;
#pragma unroll 4
            for (int c = threadIdx.y; c < Kc; c += ROWS) {
                float u = U[((block * Kc + c) * R + r) * B + b];
                own_w.add(u + x[((size_t)t * C + edge_child[e] * Kc + c) * B + b]), own_a.add(u);
            }
            partial_w[threadIdx.y][threadIdx.x] = own_w.value(), partial_a[threadIdx.y][threadIdx.x] = own_a.value();
            __syncthreads();
            for (int row = 0; row < ROWS; ++row) all_w.add(partial_w[row][threadIdx.x]), all_a.add(partial_a[row][threadIdx.x]);
            __syncthreads();
            float lw = all_w.value(), la = all_a.value();
#pragma unroll
            for (int i = 0, k = first_k; i < NODES_PER_THREAD; ++i, k += ROWS) {
                if (k >= K) break;
                float v = V[((block * K + k) * R + r) * B + b];
                lt[i].add(v + lw), lz[i].add(v + la);
            }
        }
    }
    if (blockIdx.x * 32 + threadIdx.x >= B) return;
#pragma unroll
    for (int i = 0, k = first_k; i < NODES_PER_THREAD; ++i, k += ROWS) {
        if (k >= K) break;
        size_t at = ((size_t)t * N + node_block * K + k) * B + b;
        lt[i].add(log_s1[at]), lz[i].add(0.f);
        y[at] = lt[i].value() - lz[i].value();
    }
}
