// Two launches that read each factor once, W samples to a load, with no partial results in global memory.
// Tied factors have one la and one lz for all copies. So the weighted half (lw, lt) and the plain half (la, lz) can be
// switched off separately, and the plain half then runs once.
#include "lse.cuh"

constexpr int SLICES = 16, BATCH = 4;  // a batch of loads is in flight together, and shares one rescaling

template <int W>
__device__ Pack<W> load_or_minus_infinity(const Pack<W>* __restrict__ address, bool exists) {
    Pack<W> pack;
#pragma unroll
    for (int s = 0; s < W; ++s) pack.at[s] = minus_infinity();
    if (exists) pack = *address;
    return pack;
}

// Adds factor[i] + offset[i] to the running LSE of each sample. No offset is passed as a null pointer.
template <int W>
__device__ void add_batch(Lse (&lse)[W], const Pack<W> (&factor)[BATCH], const Pack<W>* offset) {
#pragma unroll
    for (int s = 0; s < W; ++s) {
        float terms[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) terms[i] = offset ? factor[i].at[s] + offset[i].at[s] : factor[i].at[s];
        lse[s].add(terms);
    }
}

// threadIdx.x picks a pack of (r, b), and threadIdx.y a slice of the children.
template <int W, bool WEIGHTED, bool PLAIN>
__global__ void children(SIZES, const int* __restrict__ edge_child, const Pack<W>* __restrict__ x,
                         const Pack<W>* __restrict__ U, float* __restrict__ lw, float* __restrict__ la) {
    __shared__ float partial[2][SLICES][16 * W];
    int P = B / W, item = min(blockIdx.x * 16 + threadIdx.x, R * P - 1), t = blockIdx.y / E, e = blockIdx.y % E;
    U += factor_block(t, TF, E, e) * Kc * R * P + item;
    x += ((size_t)t * C + edge_child[e] * Kc) * P + item % P;
    Lse weighted[W], plain[W];
    for (int first = threadIdx.y * BATCH; first < Kc; first += SLICES * BATCH) {
        Pack<W> u[BATCH], child[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            u[i] = load_or_minus_infinity(U + (first + i) * R * P, first + i < Kc);
            if (WEIGHTED) child[i] = x[min(first + i, Kc - 1) * P];
        }
        if (WEIGHTED) add_batch(weighted, u, child);
        if (PLAIN) add_batch<W>(plain, u, nullptr);
    }
#pragma unroll
    for (int s = 0; s < W; ++s) {
        if (WEIGHTED) partial[0][threadIdx.y][threadIdx.x * W + s] = weighted[s].value();
        if (PLAIN) partial[1][threadIdx.y][threadIdx.x * W + s] = plain[s].value();
    }
    __syncthreads();
    int rank = threadIdx.y * 16 + threadIdx.x, half = rank / (16 * W), column = rank % (16 * W), rb = blockIdx.x * 16 * W + column;
    if (rb >= R * B || !(half == 0 ? WEIGHTED : half == 1 && PLAIN)) return;
    float terms[SLICES];
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) terms[slice] = partial[half][slice][column];
    Lse all;
    all.add(terms);
    (half == 0 ? lw : la)[(size_t)blockIdx.y * R * B + rb] = all.value();
}

// A thread has one node and W samples. Without WEIGHTED it writes lz, and without PLAIN it reads it.
template <int W, bool WEIGHTED, bool PLAIN>
__global__ void nodes(SIZES, const int* __restrict__ edge_node, const Pack<W>* __restrict__ V, const Pack<W>* __restrict__ lw,
                      const Pack<W>* __restrict__ la, const Pack<W>* __restrict__ log_s1, Pack<W>* lz, Pack<W>* __restrict__ y) {
    int P = B / W, item = blockIdx.x * blockDim.x + threadIdx.x, t = blockIdx.y, n = item / P, p = item % P;
    if (n >= N) return;
    Lse weighted[W], plain[W];
    for (int e = 0; e < E; ++e) {
        if (edge_node[e] != n / K) continue;
        const Pack<W>* factors = V + (factor_block(t, TF, E, e) * K + n % K) * R * P + p;
        for (int first = 0; first < R; first += BATCH) {
            Pack<W> v[BATCH], w[BATCH], a[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                int at = ((t * E + e) * R + min(first + i, R - 1)) * P + p;
                v[i] = load_or_minus_infinity(factors + (first + i) * P, first + i < R);
                if (WEIGHTED) w[i] = lw[at];
                if (PLAIN) a[i] = la[at];
            }
            if (WEIGHTED) add_batch(weighted, v, w);
            if (PLAIN) add_batch(plain, v, a);
        }
    }
    Pack<W> ordinary, norm, result;
    if (WEIGHTED) ordinary = log_s1[(size_t)t * N * P + item];
    if (!PLAIN) norm = lz[item];
#pragma unroll
    for (int s = 0; s < W; ++s) {
        if (PLAIN) plain[s].add(0.f), norm.at[s] = plain[s].value();
        if (WEIGHTED) weighted[s].add(ordinary.at[s]), result.at[s] = weighted[s].value() - norm.at[s];
    }
    if (WEIGHTED) y[(size_t)t * N * P + item] = result;
    else lz[item] = norm;
}
