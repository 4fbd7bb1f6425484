// The floating-point formats that are narrower than f64, held as their bits: widening them, and rounding to them.
#pragma once

#include "../machine.h"

// PTX's modifiers. A template's parameter `M` is one rounding, with any of the others.
namespace modifier {
constexpr u32 rn = 0, rz = 1, rm = 2, rp = 3, rounding = 3;
constexpr u32 ftz = 8, sat = 16, relu = 32, satfinite = 64, NaN = 128, abs = 256, xorsign = 512;
}

struct Format {
    int exponent_bits, fraction_bits;
    u32 largest;        // the bits of the largest finite number
    bool has_infinity;  // which follows that. All further bit patterns are NaN.

    constexpr u32 sign() const { return 1u << (exponent_bits + fraction_bits); }
    constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
};
constexpr Format F32 = {8, 23, 0x7f7fffff, true}, TF32 = {8, 10, 0x3fbff, true};
constexpr Format F16 = {5, 10, 0x7bff, true}, BF16 = {8, 7, 0x7f7f, true};
constexpr Format E5M2 = {5, 2, 0x7b, true}, E4M3 = {4, 3, 0x7e, false};
constexpr Format E3M2 = {3, 2, 0x1f, false}, E2M3 = {2, 3, 0x1f, false}, E2M1 = {2, 1, 0x7, false};

constexpr u32 CANONICAL_NAN = 0x7fffffff;

// The value of the lowest bits, as in `widened<F16>(bits)`.
template <const Format& F> static inline f32 widened(u32 bits) {
    u32 magnitude = bits & (F.sign() - 1), sign = bits & F.sign() ? 0x80000000 : 0;
    if (magnitude > F.largest)
        return BITS(f32, F.has_infinity && magnitude == F.largest + 1 ? sign | 0x7f800000 : CANONICAL_NAN);
    return BITS(f32, sign | magnitude << (23 - F.fraction_bits)) * BITS(f32, (254 - F.bias()) << 23);
}

// The bits of a value after one rounding, as in `narrowed<F16>(value)`. A format without infinity always saturates.
template <const Format& F, u32 M = modifier::rn> static inline u32 narrowed(f64 value) {
    if (value != value) return F.sign() - 1;
    constexpr u32 rounding = M & modifier::rounding;
    constexpr bool saturates = M & modifier::satfinite || !F.has_infinity;
    u64 bits = BITS(u64, value);
    bool is_negative = bits >> 63;
    int field = bits >> 52 & 0x7ff, above_subnormal = field - 1023 + F.bias() - 1;
    u64 significand = (bits & ((1ull << 52) - 1)) | u64(field != 0) << 52;

    int dropped = 52 - F.fraction_bits + (above_subnormal < 0 ? -above_subnormal : 0);
    if (dropped > 60) dropped = 60;
    u64 half = 1ull << (dropped - 1);
    u64 increment = rounding == modifier::rn ? half - 1 + (significand >> dropped & 1)
                  : rounding == (is_negative ? modifier::rm : modifier::rp) ? 2 * half - 1 : 0;
    // The significand's leading bit, and any carry out of it, add to the exponent.
    u64 magnitude = u64(above_subnormal < 0 ? 0 : above_subnormal) << F.fraction_bits;
    magnitude += (significand + increment) >> dropped;
    if (magnitude > F.largest) magnitude = F.largest + (!saturates && (increment || field == 0x7ff));
    // `.ftz` flushes what would be below the smallest normal number even if it were rounded with all bits.
    if constexpr (bool(M & modifier::ftz))
        if (above_subnormal < 0 && narrowed<F, rounding>(2 * value) % F.sign() < 2u << F.fraction_bits) magnitude = 0;
    return (is_negative ? F.sign() : 0) | magnitude;
}

// A subnormal number becomes a zero of its sign.
template <const Format& F> static inline u32 flushed_bits(u32 bits) {
    return bits & (F.sign() - (1u << F.fraction_bits)) ? bits : bits & F.sign();
}

static inline f32 flushed(f32 value) { return BITS(f32, flushed_bits<F32>(BITS(u32, value))); }

// What `.sat` and `.relu` do to a result.
template <u32 M, class T> static inline T clamped(T value) {
    if (M & modifier::sat) return value > 1 ? 1 : value > 0 ? value : 0;
    return M & modifier::relu && value <= 0 ? 0 : value;
}
