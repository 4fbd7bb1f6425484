// Small pieces that several families use.
#pragma once

// V consecutive floats, moved by one load or store.
template <int V>
struct alignas(4 * V) Pack {
    float at[V];
};

// The sum over each aligned group of LANES lanes, in all of them. Every lane of the warp must call it.
template <int LANES = 32, typename T>
__device__ __forceinline__ T lane_sum(T value) {
#pragma unroll
    for (int step = LANES / 2; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

__device__ __forceinline__ int ceil_div(int a, int b) { return (a + b - 1) / b; }
