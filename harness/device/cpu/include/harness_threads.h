// Thread indices, barriers and warp operations. Each warp operation is one exchange of a value among lanes.
#pragma once

// Constant for any one thread. The runtime sets them as it switches from one to another.
#pragma GCC visibility push(default)
extern "C" {
extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
}
#pragma GCC visibility pop
constexpr int warpSize = 32;

inline int __syncthreads_count(int predicate, int line = __builtin_LINE()) { return harness_barrier(line, predicate != 0); }
inline void __syncthreads(int line = __builtin_LINE()) { __syncthreads_count(0, line); }
inline int __syncthreads_or(int predicate, int line = __builtin_LINE()) { return __syncthreads_count(predicate, line) > 0; }
inline int __syncthreads_and(int predicate, int line = __builtin_LINE()) { return !__syncthreads_or(!predicate, line); }
inline void __threadfence() { harness_fence(); }
inline void __threadfence_block() { harness_fence(); }
inline void __threadfence_system() { harness_fence(); }
inline void __nanosleep(unsigned) { harness_yield(); }
inline long long clock64() { return harness_clock(); }
#define clock() clock_t(harness_clock())

// What every lane of `mask` offered. A lane that took no part reads as all ones, which is NaN for a float.
template <class T> struct harness_warp {
    static_assert(sizeof(T) <= 8, "a warp operation moves 8 bytes at most");
    unsigned long long lanes[32];
    unsigned present;
    harness_warp(unsigned mask, T value) { present = harness_exchange(mask, harness_bits<unsigned long long>(value), lanes); }
    bool has(int lane) const { return present >> lane & 1; }
    T operator[](int lane) const { return harness_bits<T>(has(lane) ? lanes[lane] : ~0ull); }
};

inline void __syncwarp(unsigned mask = ~0u) { harness_exchange(mask, 0, nullptr); }
inline unsigned __activemask(int line = __builtin_LINE()) { return harness_active_mask(line); }

template <class T> inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return harness_warp<T>(mask, value)[(harness_lane() & -width) | (source & (width - 1))];
}
template <class T> inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = harness_lane();
    return harness_warp<T>(mask, value)[lane % width >= delta % 32 ? lane - delta % 32 : lane];
}
template <class T> inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = harness_lane();
    return harness_warp<T>(mask, value)[lane % width + delta % 32 < unsigned(width) ? lane + delta % 32 : lane];
}
template <class T> inline T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    unsigned lane = harness_lane(), other = lane ^ (flip & 31);
    return harness_warp<T>(mask, value)[other <= (lane | (width - 1)) ? other : lane];
}

template <class T> inline unsigned harness_lanes_offering(unsigned mask, T value, T wanted, unsigned* present = nullptr) {
    harness_warp<T> warp(mask, value);
    unsigned found = 0;
    for (int lane = 0; lane < 32; ++lane)
        found |= unsigned(warp.has(lane) && warp.lanes[lane] == harness_bits<unsigned long long>(wanted)) << lane;
    if (present) *present = warp.present;
    return found;
}
inline unsigned __ballot_sync(unsigned mask, int predicate) { return harness_lanes_offering(mask, predicate != 0, true); }
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return !__any_sync(mask, !predicate); }
template <class T> inline unsigned __match_any_sync(unsigned mask, T value) { return harness_lanes_offering(mask, value, value); }
template <class T> inline unsigned __match_all_sync(unsigned mask, T value, int* same) {
    unsigned present, matching = harness_lanes_offering(mask, value, value, &present);
    return (*same = matching == present) ? mask : 0;
}
inline int __uni_sync(unsigned mask, int predicate) {
    int same;
    __match_all_sync(mask, predicate != 0, &same);
    return same;
}

// Combines the values of the lanes from the first to `last`, in order.
template <class T, class Op> inline T harness_fold(unsigned mask, T value, Op op, int last = 31) {
    harness_warp<T> warp(mask, value);
    int first = __builtin_ctz(warp.present);
    T result = warp[first];
    for (int lane = first + 1; lane <= last; ++lane)
        if (warp.has(lane)) result = op(result, warp[lane]);
    return result;
}
#define HARNESS_REDUCE(name, result) \
    template <class T> inline T __reduce_##name##_sync(unsigned mask, T value) { return harness_fold(mask, value, [](T a, T b) { return T(result); }); }
HARNESS_REDUCE(add, a + b) HARNESS_REDUCE(min, min(a, b)) HARNESS_REDUCE(max, max(a, b))
HARNESS_REDUCE(and, a & b) HARNESS_REDUCE(or, a | b) HARNESS_REDUCE(xor, a ^ b)
