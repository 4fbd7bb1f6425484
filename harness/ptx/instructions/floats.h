#pragma once

#include "approximate.h"
#include "narrow.h"

enum class Arithmetic { add, sub, mul, fma, div, sqrt, min, max };

template <u32 M, class T> static inline T extreme(bool is_max, T a, T b) {
    bool signs_differ = !__builtin_signbit(a) != !__builtin_signbit(b);
    if (M & modifier::abs) a = __builtin_fabs(a), b = __builtin_fabs(b);
    if (M & modifier::NaN ? a != a || b != b : a != a && b != b) return BITS(f32, CANONICAL_NAN);
    bool is_less = a == b ? __builtin_signbit(a) : a < b;
    T result = a != a ? b : b != b ? a : is_less == is_max ? b : a;
    return M & modifier::xorsign && signs_differ ? -result : result;
}

// As the host rounds it.
template <Arithmetic A, u32 M, class T> static inline T on_host(T a, T b, T c) {
    switch (A) {
        case Arithmetic::add: return a + b;
        case Arithmetic::sub: return a - b;
        case Arithmetic::mul: return a * b;
        case Arithmetic::fma: return sizeof(T) == 4 ? __builtin_fmaf(a, b, c) : T(__builtin_fma(a, b, c));
        case Arithmetic::div: return a / b;
        case Arithmetic::sqrt: return __builtin_sqrt(a);
        default: return extreme<M>(A == Arithmetic::max, a, b);
    }
}

// An inexact sum is rounded to the neighbour whose last bit is odd, so a second rounding is as good as a single one.
template <u32 M> static inline f64 odd_sum(f64 a, f64 b) {
    f64 sum = a + b, b_part = sum - a, error = (a - (sum - b_part)) + (b - b_part);
    if (sum == 0 && (M & modifier::rounding) == modifier::rm) return -(-a - b);
    if (!__builtin_islessgreater(error, 0.0)) return sum;
    return BITS(f64, (BITS(u64, sum) - ((error < 0) != (sum < 0))) | 1);
}

// For operands of f32 or less: a result that rounds to their format as the exact one does. Their products are exact
// in f64, and their inexact quotients and roots are never so near a number of that format that f64 confuses the two.
template <Arithmetic A, u32 M> static inline f64 before_rounding(f64 a, f64 b, f64 c) {
    switch (A) {
        case Arithmetic::add: return odd_sum<M>(a, b);
        case Arithmetic::sub: return odd_sum<M>(a, -b);
        case Arithmetic::fma: return odd_sum<M>(a * b, c);
        default: return on_host<A, M>(a, b, c);
    }
}

template <Arithmetic A, u32 M> __attribute__((noinline)) static f32 f32_arithmetic(f32 a, f32 b = 0, f32 c = 0) {
    if (M & modifier::ftz) a = flushed(a), b = flushed(b), c = flushed(c);
    if (!(M & modifier::rounding)) {
        f32 result = on_host<A, M>(a, b, c);
        bool may_flush = M & modifier::ftz && result != 0 && __builtin_fabsf(result) <= 0x1p-126f;
        if (!may_flush) return clamped<M>(result);
    }
    return clamped<M>(BITS(f32, (narrowed<F32, M>(before_rounding<A, M>(a, b, c)))));
}

// No type is wide enough to do the same for f64, so there the host's rounding mode changes for one operation.
EXPORT int fesetround(int);
#ifdef __aarch64__
constexpr int HOST_ROUNDINGS[] = {0, 0xc00000, 0x800000, 0x400000};
#else
constexpr int HOST_ROUNDINGS[] = {0, 0xc00, 0x400, 0x800};
#endif

// `compute` must read volatile operands, or the compiler may move it out from between the two changes.
template <u32 M, class Compute> static inline f64 with_rounding(Compute compute) {
    fesetround(HOST_ROUNDINGS[M & modifier::rounding]);
    volatile f64 result = compute();
    fesetround(HOST_ROUNDINGS[modifier::rn]);
    return result;
}

template <Arithmetic A, u32 M> __attribute__((noinline)) static f64 f64_arithmetic(f64 a, f64 b = 0, f64 c = 0) {
    if (!(M & modifier::rounding)) return on_host<A, M>(a, b, c);
    volatile f64 operands[] = {a, b, c};
    return with_rounding<M>([&] { return on_host<A, M, f64>(operands[0], operands[1], operands[2]); });
}
