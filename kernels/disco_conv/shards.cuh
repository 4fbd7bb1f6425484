// n things split over P ranks: `each` for all but the last, which takes the rest.
#pragma once
#include "../common.cuh"

struct Split {
    int n, P, each;

    __device__ Split(int n, int P) : n(n), P(P), each(ceil_div(n, P) * (P - 1) < n ? ceil_div(n, P) : n / P) {}
    __device__ int owner(int index) const { return min(index / each, P - 1); }
    __device__ int start(int rank) const { return rank * each; }
    __device__ int size(int rank) const { return rank == P - 1 ? n - start(rank) : each; }
};
