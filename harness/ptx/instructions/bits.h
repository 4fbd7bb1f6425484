#pragma once

#include "integers.h"

static inline u64 lowest_bits(u32 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }

// Without the host's instruction, __builtin_popcount calls a library that kernels are not linked with.
__attribute__((noinline)) static u32 population(u64 x) {
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

// It is -1 for zero.
static inline s32 highest_set_bit(u64 x) { return x ? 63 - __builtin_clzll(x) : -1; }

__attribute__((noinline)) static u64 reversed_bits(u64 x) {
    x = (x >> 1 & 0x5555555555555555) | (x & 0x5555555555555555) << 1;
    x = (x >> 2 & 0x3333333333333333) | (x & 0x3333333333333333) << 2;
    return __builtin_bswap64((x >> 4 & 0x0f0f0f0f0f0f0f0f) | (x & 0x0f0f0f0f0f0f0f0f) << 4);
}

__attribute__((noinline)) static u32 nth_set_bit(const Thread* thread, u32 mask, u32 base, s32 offset) {
    if (base > 31) return undefined(thread);
    if (offset == 0) return mask >> base & 1 ? base : -1;
    s32 step = offset > 0 ? 1 : -1;
    for (u32 at = base; at < 32; at += step)
        if (mask >> at & 1 && (offset -= step) == 0) return at;
    return -1;
}

template <class T> __attribute__((noinline)) static T extracted(T value, u8 start, u8 length) {
    constexpr u32 width = 8 * sizeof(T);
    if (length == 0) return 0;
    T field = start < width ? value >> start : value < 0 ? -1 : 0;
    return length < width ? T(field << (width - length)) >> (width - length) : field;
}

__attribute__((noinline)) static u64 inserted(u64 field, u64 into, u8 start, u8 length) {
    if (start > 63) return into;
    u64 mask = lowest_bits(length) << start;
    return (into & ~mask) | (field << start & mask);
}

// Each of the selector's four digits names one of the eight bytes, and its top bit asks for that byte's sign.
__attribute__((noinline)) static u32 permuted(u32 a, u32 b, u32 selector) {
    u64 bytes = u64(b) << 32 | a;
    u32 result = 0;
    for (u32 at = 0; at < 32; at += 8, selector >>= 4) {
        s8 byte = bytes >> 8 * (selector & 7);
        result |= u32(u8(selector & 8 ? byte >> 7 : byte)) << at;
    }
    return result;
}

template <u8 table> __attribute__((noinline)) static u32 looked_up(u32 a, u32 b, u32 c) {
    auto row = [&](u32 at) { return table >> at & 1 ? (at & 4 ? a : ~a) & (at & 2 ? b : ~b) & (at & 1 ? c : ~c) : 0; };
    return row(0) | row(1) | row(2) | row(3) | row(4) | row(5) | row(6) | row(7);
}
