#pragma once

#include "../machine.h"

template <class T> constexpr bool IS_SIGNED = T(-1) < 0;
template <class T> constexpr T HIGHEST = T(~0ull >> (64 - 8 * sizeof(T) + IS_SIGNED<T>));
template <class T> constexpr T LOWEST = T(~HIGHEST<T>);

template <class T> static inline T within(T value, T lowest, T highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

template <class T, class Wide> static inline T saturated(Wide value) {
    return within<Wide>(value, LOWEST<T>, HIGHEST<T>);
}

// The host would trap at a divisor of zero, and at the lowest number divided by -1.
template <class T> static inline T integer_div(const Thread* thread, T a, T b) {
    return b == 0 ? T(undefined(thread)) : IS_SIGNED<T> && b == T(-1) ? T(-a) : T(a / b);
}

template <class T> static inline T integer_rem(const Thread* thread, T a, T b) {
    return b == 0 ? T(undefined(thread)) : IS_SIGNED<T> && b == T(-1) ? T(0) : T(a % b);
}

// The sum of `c` and the products of the lanes of `a` with the lowest bytes of `b`. A and B are the lanes' types.
template <class A, class B> __attribute__((noinline)) static u32 dot_product(u32 a, u32 b, u32 c) {
    for (u32 lane = 0; lane < 4 / sizeof(A); ++lane) c += A(a >> 8 * sizeof(A) * lane) * B(b >> 8 * lane);
    return c;
}
