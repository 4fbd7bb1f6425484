#pragma once

#include "floats.h"

template <const Format& F, u32 M> static inline f32 half_operand(u16 bits) {
    return widened<F>(M & modifier::ftz ? flushed_bits<F>(bits) : bits);
}

template <const Format& F, u32 M> static inline u16 half_result(f64 value) { return narrowed<F, M>(clamped<M>(value)); }

template <const Format& F, Arithmetic A, u32 M>
__attribute__((noinline)) static u16 half_arithmetic(u16 a, u16 b, u16 c = 0) {
    f64 exact = before_rounding<A, M>(half_operand<F, M>(a), half_operand<F, M>(b), half_operand<F, M>(c));
    return half_result<F, M>(exact);
}

template <const Format& F, Arithmetic A, u32 M>
__attribute__((noinline)) static u32 half2_arithmetic(u32 a, u32 b, u32 c = 0) {
    return half_arithmetic<F, A, M>(a, b, c) | u32(half_arithmetic<F, A, M>(a >> 16, b >> 16, c >> 16)) << 16;
}

#define HALF_FUNCTION template <const Format& F, u32 M> __attribute__((noinline)) static

HALF_FUNCTION f32 half_value(u16 x) { return half_operand<F, M>(x); }
HALF_FUNCTION u16 half_neg(u16 x) { return half_result<F, M>(-half_operand<F, M>(x)); }
HALF_FUNCTION u16 half_abs(u16 x) { return half_result<F, M>(__builtin_fabsf(half_operand<F, M>(x))); }
HALF_FUNCTION u16 half_ex2(u16 x) { return half_result<F, M>(__builtin_exp2f(half_operand<F, M>(x))); }
HALF_FUNCTION u16 half_tanh(u16 x) { return half_result<F, M>(__builtin_tanhf(half_operand<F, M>(x))); }
