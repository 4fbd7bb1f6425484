// P ranks, emulated as P buffers, each hold a partial y[M, Ho, Wo]. Each must end with the sum over its own band of
// latitudes, and `bands` holds those one after another. A thread moves one pack of V longitudes; a row has W packs.
#include "shards.cuh"

template <int V>
__device__ Pack<V> sum_over_ranks(const Pack<V>* __restrict__ part, size_t at, size_t count, int P) {
    Pack<V> sum = {};
#pragma unroll 4
    for (int rank = 0; rank < P; ++rank) {
        Pack<V> term = part[rank * count + at];
#pragma unroll
        for (int k = 0; k < V; ++k) sum.at[k] += term.at[k];
    }
    return sum;
}

// Where element `at` of y lies among the bands.
__device__ size_t in_bands(unsigned at, int M, int Ho, int W, Split split) {
    int m = at / (Ho * W), ho = at / W % Ho, rank = split.owner(ho);
#ifdef FAULT_EQUAL_BANDS
    int rows = Ho / split.P;
#else
    int rows = split.size(rank);
#endif
    return ((size_t)M * split.start(rank) + m * rows + ho - split.start(rank)) * W + at % W;
}

// Before the pull request: every rank sums all of y, and then slices its band out.
template <int V>
__global__ void all_reduce(int P, int count, const Pack<V>* __restrict__ part, Pack<V>* __restrict__ whole) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) whole[(size_t)blockIdx.y * count + at] = sum_over_ranks(part, at, count, P);
}

template <int V>
__global__ void slice(int P, int M, int Ho, int W, const Pack<V>* __restrict__ whole, Pack<V>* __restrict__ bands) {
    int at = blockIdx.x * blockDim.x + threadIdx.x, count = M * Ho * W;
    Split split(Ho, P);
    if (at < count) bands[in_bands(at, M, Ho, W, split)] = whole[(size_t)split.owner(at / W % Ho) * count + at];
}

// The pull request: every rank sums only its band.
template <int V>
__global__ void reduce_scatter(int P, int M, int Ho, int W, const Pack<V>* __restrict__ part, Pack<V>* __restrict__ bands) {
    int at = blockIdx.x * blockDim.x + threadIdx.x, count = M * Ho * W;
    if (at < count) bands[in_bands(at, M, Ho, W, Split(Ho, P))] = sum_over_ranks(part, at, count, P);
}
