#pragma once

#include "floats.h"
#include "integers.h"

template <const Format& F> __attribute__((noinline)) static f32 from_format(u32 bits) { return widened<F>(bits); }

template <const Format& F, u32 M, class T> __attribute__((noinline)) static u32 to_format(T value) {
    return narrowed<F, M>(clamped<M>(value));
}

// A GPU does `cvt.rna` with integer instructions, which cut a NaN's payload short, even to that of an infinity.
template <u32 M> static inline u32 to_tf32_away(u32 bits) {
    auto is_finite = [&] { return (bits & 0x7f800000) != 0x7f800000; };
    bits = (bits + (is_finite() ? 0x1000 : 0)) & ~0x1fffu;
    return M & modifier::satfinite && !is_finite() ? bits - 0x2000 : bits;
}

// ue8m0 is the exponent of an f32, with no sign, no zero and no infinity.
static inline f32 from_ue8m0(u8 bits) {
    return bits == 0 ? 0x1p-127f : BITS(f32, bits == 255 ? CANONICAL_NAN : u32(bits) << 23);
}

template <u32 M> __attribute__((noinline)) static u32 to_ue8m0(f32 value) {
    if (value != value) return 255;
    u32 bits = BITS(u32, __builtin_fabsf(value)) >> 23;
    if ((M & modifier::rounding) == modifier::rp && __builtin_fabsf(value) > from_ue8m0(bits)) ++bits;
    return M & modifier::satfinite && bits == 255 ? 254 : bits;
}

template <u32 M> static inline f64 integral(f64 value) {
    switch (M & modifier::rounding) {
        case modifier::rz: return __builtin_trunc(value);
        case modifier::rm: return __builtin_floor(value);
        case modifier::rp: return __builtin_ceil(value);
        default: return __builtin_nearbyint(value);
    }
}

template <u32 M, class T> __attribute__((noinline)) static T to_integral(T value) { return integral<M>(value); }

template <class Integer, u32 M, class T> __attribute__((noinline)) static Integer to_integer(T value) {
    if (value != value) return sizeof(T) == 8 || sizeof(Integer) == 8 ? 1ull << (8 * sizeof(Integer) - 1) : 0;
    f64 whole = integral<M>(value);
    if (whole <= f64(LOWEST<Integer>)) return LOWEST<Integer>;
    return whole >= f64(HIGHEST<Integer>) ? HIGHEST<Integer> : Integer(whole);
}

// An integer of 64 bits, as an f64 that rounds to a narrower format as the integer does.
template <class Integer> __attribute__((noinline)) static f64 odd_f64(Integer value) {
    return odd_sum<modifier::rn>(f64(value >> 32) * 0x1p32, u32(value));
}

template <u32 M, class Integer> __attribute__((noinline)) static f64 rounded_f64(Integer value) {
    return value ? f64_arithmetic<Arithmetic::add, M>(f64(value >> 32) * 0x1p32, u32(value)) : 0;
}
