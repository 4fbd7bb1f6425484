// Log-sum-exp that neither overflows nor makes NaN out of -inf.
#pragma once
#include "../common.cuh"

// A running log(sum(exp(term))), held as top + log(sum).
struct Lse {
    // Finite, so that a term of -inf gives exp(-inf) = 0 and never exp(-inf + inf).
    float top = -3.0e38f, sum = 0.f;

    // One rescaling serves all COUNT terms.
    template <int COUNT>
    __device__ void add(const float (&terms)[COUNT]) {
        float higher = top;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) higher = fmaxf(higher, terms[i]);
        sum *= __expf(top - higher), top = higher;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) sum += __expf(terms[i] - top);
    }

    // One of the two factors is always exp(0), so one exponential is enough.
    __device__ void add(float term) {
        float smaller = __expf(-fabsf(term - top));
        sum = term > top ? sum * smaller + 1.f : sum + smaller;
        top = fmaxf(top, term);
    }

    __device__ float value() const { return top + logf(sum); }
};

__device__ __forceinline__ float minus_infinity() { return __int_as_float(0xff800000); }

// T copies; E edge blocks of K nodes by Kc children; rank R; B samples; N nodes and C children in all.
// TF is the number of copies of the factors: T, or 1 if they are tied.
#define SIZES int T, int TF, int E, int K, int Kc, int R, int B, int N, int C

// The number of an edge block among all the copies of the factors.
__device__ __forceinline__ size_t factor_block(int t, int TF, int E, int e) { return (size_t)(TF == 1 ? 0 : t) * E + e; }
