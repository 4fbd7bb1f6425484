// The approximate instructions. These have a GPU's special cases and limits of range, but not its last bits.
#pragma once

#include "narrow.h"

#define APPROXIMATION template <bool ftz> __attribute__((noinline)) static

template <bool ftz> static inline f32 flushed_if(f32 value) { return ftz ? flushed(value) : value; }

APPROXIMATION f32 rcp_approx_f32(f32 x) { return flushed_if<ftz>(1 / flushed_if<ftz>(x)); }
APPROXIMATION f32 sqrt_approx_f32(f32 x) { return __builtin_sqrtf(flushed_if<ftz>(x)); }
APPROXIMATION f32 rsqrt_approx_f32(f32 x) { return 1 / __builtin_sqrt(flushed_if<ftz>(x)); }
APPROXIMATION f32 lg2_approx_f32(f32 x) { return __builtin_log2f(flushed_if<ftz>(x)); }
APPROXIMATION f32 ex2_approx_f32(f32 x) { return flushed_if<ftz>(__builtin_exp2f(x)); }
APPROXIMATION f32 tanh_approx_f32(f32 x) { return __builtin_tanhf(x); }

// A GPU first turns an angle into an f32 number of revolutions, so a large angle loses its precision.
static inline f64 reduced_angle(f32 x) {
    f64 revolutions = flushed(BITS(f32, (narrowed<F32, modifier::rz>(f64(flushed(x)) * 0.15915494f))));
    return __builtin_fmod(revolutions, 1) * 6.283185307179586;
}

APPROXIMATION f32 sin_approx_f32(f32 x) { return __builtin_sin(reduced_angle(x)); }
APPROXIMATION f32 cos_approx_f32(f32 x) { return __builtin_cos(reduced_angle(x)); }

// The reciprocal of a divisor above 2^126 is flushed, and so the quotient is zero.
APPROXIMATION f32 div_approx_f32(f32 a, f32 b) {
    a = flushed_if<ftz>(a), b = flushed_if<ftz>(b);
    if (__builtin_fabsf(b) < 0x1p-126f) a *= 0x1p24f, b *= 0x1p24f;
    return BITS(f32, (narrowed<F32, ftz ? modifier::ftz : 0>(f64(a) * flushed(1 / b))));
}

APPROXIMATION f32 div_full_f32(f32 a, f32 b) {
    return __builtin_fabsf(b) > 0x1p126f ? div_approx_f32<ftz>(a / 4, b / 4) : div_approx_f32<ftz>(a, b);
}

// With `.ftz`, the instructions on f64 read and write only its upper 32 bits.
static inline f64 upper_half(f64 x) {
    if (x != x) return BITS(f64, u64(CANONICAL_NAN) << 32);
    return BITS(f64, BITS(u64, x) & (__builtin_fabs(x) < 0x1p-1022 ? 1ull << 63 : ~0ull << 32));
}

static inline f64 without_lower_half(f64 x) { return upper_half(BITS(f64, BITS(u64, x) & ~0ull << 32)); }

APPROXIMATION f64 rcp_approx_f64(f64 x) { return ftz ? upper_half(1 / without_lower_half(x)) : 1 / x; }

APPROXIMATION f64 rsqrt_approx_f64(f64 x) {
    return ftz ? upper_half(1 / __builtin_sqrt(without_lower_half(x))) : 1 / __builtin_sqrt(x);
}
