// The pull request's three launches: partial LSEs over tiles of 16 children, their merge, and the combination with V
// over tiles of 8 nodes. The faults are planted here too, behind macros.
#include "lse.cuh"

constexpr int CHILDREN = 16, NODES = 8;

#ifdef FAULT_COPY_OFFSET
#define factor_block(t, TF, E, e) ((size_t)(t) * (E) + (e))  // tied copies are given offsets of their own
#endif
#ifdef FAULT_UNSHIFTED
#define Lse UnshiftedLse
struct Lse {
    float sum = 0.f;
    __device__ void add(float term) { sum += __expf(term); }
    __device__ float value() const { return logf(sum); }
};
#endif
#ifdef FAULT_INFINITE_TOP
struct InfiniteLse : Lse {
    __device__ InfiniteLse() { top = minus_infinity(); }
};
#define Lse InfiniteLse
#endif

// A thread has one (r, b), which are adjacent in memory, and one tile of children.
extern "C" __global__ void partials(SIZES, const int* edge_child, const float* x, const float* U, float2* partial) {
    int rb = blockIdx.x * blockDim.x + threadIdx.x, tile = blockIdx.y, t = blockIdx.z / E, e = blockIdx.z % E;
    if (rb >= R * B) return;
    U += factor_block(t, TF, E, e) * Kc * R * B + rb;
    x += ((size_t)t * C + edge_child[e] * Kc) * B + rb % B;
    Lse lw, la;
#pragma unroll 8
    for (int c = tile * CHILDREN; c < min(Kc, (tile + 1) * CHILDREN); ++c) {
        float u = U[(size_t)c * R * B];
        lw.add(u + x[c * B]), la.add(u);
    }
    partial[((size_t)blockIdx.z * gridDim.y + tile) * R * B + rb] = make_float2(lw.value(), la.value());
}

extern "C" __global__ void merge(int RB, int tiles, const float2* partial, float2* lw_la) {
    int rb = blockIdx.x * blockDim.x + threadIdx.x;
    if (rb >= RB) return;
    Lse lw, la;
#pragma unroll 8
    for (int tile = 0; tile < tiles; ++tile) {
        float2 both = partial[((size_t)blockIdx.y * tiles + tile) * RB + rb];
        lw.add(both.x), la.add(both.y);
    }
    lw_la[(size_t)blockIdx.y * RB + rb] = make_float2(lw.value(), la.value());
}

extern "C" __global__ void combine(SIZES, const int* edge_node, const float* V, const float2* lw_la, const float* log_s1, float* y) {
    int b = blockIdx.x * blockDim.x + threadIdx.x, t = blockIdx.z, tiles = ceil_div(K, NODES);
    int node_block = blockIdx.y / tiles, first_k = blockIdx.y % tiles * NODES;
    if (b >= B) return;
    Lse lt[NODES], lz[NODES];
    for (int e = 0; e < E; ++e) {
        if (edge_node[e] != node_block) continue;
        for (int r = 0; r < R; ++r) {
            float2 both = lw_la[(((size_t)t * E + e) * R + r) * B + b];
            float v[NODES];
#pragma unroll
            for (int i = 0; i < NODES; ++i) v[i] = V[((factor_block(t, TF, E, e) * K + min(first_k + i, K - 1)) * R + r) * B + b];
#pragma unroll
            for (int i = 0; i < NODES; ++i) lt[i].add(v[i] + both.x), lz[i].add(v[i] + both.y);
        }
    }
#pragma unroll
    for (int i = 0; i < NODES; ++i) {
        if (first_k + i >= K) break;
        size_t at = ((size_t)t * N + node_block * K + first_k + i) * B + b;
        lt[i].add(log_s1[at]), lz[i].add(0.f);
        y[at] = lt[i].value() - lz[i].value();
    }
}
