// The arithmetic of D = A B + C, with the bits that an H100 gives. PTX fixes them only for integers and for f64.
#pragma once

#include "floats.h"
#include "fragments.h"

namespace element {
enum : u32 { e4m3, e5m2, f16, bf16, tf32, f32, f64, b1, s4, u4, s8, u8, s32 };
}

// How a sum of narrow floating-point products is taken. An H100 makes some instructions out of others.
enum Summation : u32 {
    AT_ONCE,
    IN_HALVES,  // the first half of the products, and then the second
    AS_F16,     // FP8 is widened. The even pairs of products come first, then the odd ones, and C is added last.
    COARSELY,   // at once, with 13 bits after the point in place of 25
};

struct Product {
    Fragment a, b, c, d;
    u32 a_type, b_type, c_type, d_type;
    u32 m, n, k;  // a sparse A holds only k / 2 elements of each row
    u32 summation, rounding, saturates, is_xor;
};

// The elements' bits, row by row.
struct Matrices {
    u64 a[32 * 32], b[64 * 256], c[16 * 256];  // D replaces C
    u8 position[32 * 32];                      // along k, of each element of A
};

typedef f32 f32x4 __attribute__((vector_size(16)));
typedef s32 s32x4 __attribute__((vector_size(16)));

// Numbers as significand * 2^exponent. A subnormal one is not normalised. Infinity and NaN are their own significands.
template <u32 COUNT> struct Unpacked {
    alignas(16) f32 significand[COUNT], exponent[COUNT];
};
constexpr f32 EXPONENT_OF_ZERO = -1000;

__attribute__((noinline)) static void unpack(u32 type, const u64* bits, u32 count, f32* significands, f32* exponents) {
    constexpr Format FORMATS[] = {E4M3, E5M2, F16, BF16, TF32, F32};
    const Format format = FORMATS[type];
    const u32 ignored = type == element::tf32 ? 13 : 0, sign = format.sign(), one = 1u << format.fraction_bits;
    const f32 unit = 1.0f / one;
    const int bias = format.bias();
    for (u32 i = 0; i < count; ++i) {
        u32 value = u32(bits[i]) >> ignored, magnitude = value & (sign - 1);
        int field = magnitude >> format.fraction_bits;
        f32 significand = s32(field ? (magnitude & (one - 1)) | one : magnitude) * unit;
        if (magnitude > format.largest) significand = format.has_infinity && magnitude == format.largest + 1 ? __builtin_inff() : __builtin_nanf("");
        significands[i] = BITS(f32, BITS(u32, significand) | u32((value & sign) != 0) << 31);
        exponents[i] = magnitude ? (field ? field : 1) - bias : EXPONENT_OF_ZERO;
    }
}

static inline f32x4 larger(f32x4 a, f32x4 b) { return a > b ? a : b; }

// Powers below 2^-8 are all the same here, since they make any term vanish.
static inline f32x4 power_of_two(f32x4 exponent) {
    return f32x4(__builtin_convertvector(larger(exponent, f32x4{} - 8) + 127, s32x4) << 23);
}

// A row of A, or the part of it that one step takes, with the rows of B by which it is multiplied.
struct Terms {
    u32 count;
    f32 significand[32], exponent[32];
    const f32 *b_significands[32], *b_exponents[32];
};

// One step of a tensor core, for a row of the accumulator. The products are exact. They and the accumulator are aligned
// to the largest exponent among them, cut off after `kept` bits, and added. An f32 sum is cut off too, and an f16 one rounded.
__attribute__((noinline)) static void add_terms(const Terms& terms, u32 type, int kept, u64* row, u32 n) {
    Unpacked<256> c;
    unpack(type, row, n, c.significand, c.exponent);
    for (u32 column = 0; column < n; column += 4) {
        auto four = [column](const f32* all) { return *(const f32x4*)(all + column); };
        f32x4 largest = larger(four(c.exponent), f32x4{} - 133);
        for (u32 i = 0; i < terms.count; ++i) largest = larger(largest, terms.exponent[i] + four(terms.b_exponents[i]));

        f32x4 last_place = largest - f32(kept), unless_finite = four(c.significand);
        s32x4 of_c = __builtin_convertvector(four(c.significand) * power_of_two(four(c.exponent) - last_place), s32x4), of_products = {};
        for (u32 i = 0; i < terms.count; ++i) {
            f32x4 product = terms.significand[i] * four(terms.b_significands[i]);
            of_products += __builtin_convertvector(product * power_of_two(terms.exponent[i] + four(terms.b_exponents[i]) - last_place), s32x4);
            unless_finite += product;
        }
        for (u32 i = 0; i < 4; ++i) {
            f64 sum = (f64(of_products[i]) + of_c[i]) * BITS(f64, u64(1023 + int(last_place[i])) << 52);
            if (!__builtin_isfinite(unless_finite[i])) sum = unless_finite[i];
            u32 bits = type == element::f16 ? narrowed<F16>(sum) : __builtin_fabs(sum) >= 0x1p128 ? BITS(u32, f32(sum)) : narrowed<F32, modifier::rz>(sum);
            if (type == element::f32 && kept < 23 && sum == sum) bits &= ~0u << (23 - kept);
            row[column + i] = bits == (type == element::f16 ? F16 : F32).sign() ? 0 : bits;  // a zero is never negative
        }
    }
}

static inline f64 accumulator_value(u32 type, u64 bits) { return type == element::f16 ? widened<F16>(bits) : BITS(f32, u32(bits)); }

__attribute__((noinline)) static u32 accumulator_bits(u32 type, f64 value) {
    return type == element::f16 ? narrowed<F16>(value) : narrowed<F32>(value);
}

static void multiply_narrow(const Product& form, Matrices& all) {
    const u32 n = form.n, held = form.a.columns, steps = form.summation == IN_HALVES || form.summation == AS_F16 ? 2 : 1;
    const u32 type = form.c_type == form.d_type ? form.d_type : element::f32;
    Unpacked<32 * 32> a;
    Unpacked<64 * 256> b;
    unpack(form.a_type, all.a, form.m * held, a.significand, a.exponent);
    unpack(form.b_type, all.b, form.k * n, b.significand, b.exponent);
    if (form.summation == AS_F16) {
        auto normalise = [](f32& significand, f32& exponent) {
            while (exponent > -14 && __builtin_fabsf(significand) < 1) significand *= 2, exponent -= 1;
        };
        for (u32 i = 0; i < form.m * held; ++i) normalise(a.significand[i], a.exponent[i]);
        for (u32 i = 0; i < form.k * n; ++i) normalise(b.significand[i], b.exponent[i]);
    }
    for (u32 row = 0; row < form.m; ++row) {
        u64 *c = all.c + row * n, from_zero[8] = {};
        if (form.c_type != type)
            for (u32 i = 0; i < n; ++i) c[i] = accumulator_bits(type, accumulator_value(form.c_type, c[i]));
        for (u32 step = 0; step < steps; ++step) {
            Terms terms;
            terms.count = 0;
            for (u32 i = 0, at = row * held; i < held; ++i, ++at) {
                if (steps > 1 && (form.summation == AS_F16 ? i / 2 % 2 : i >= held / 2) != step) continue;
                u32 term = terms.count++, start = all.position[at] * n;
                terms.significand[term] = a.significand[at], terms.exponent[term] = a.exponent[at];
                terms.b_significands[term] = b.significand + start, terms.b_exponents[term] = b.exponent + start;
            }
            add_terms(terms, type, form.summation == COARSELY ? 13 : 25, form.summation == AS_F16 ? from_zero : c, n);
        }
        if (form.summation == AS_F16)
            for (u32 i = 0; i < n; ++i) c[i] = accumulator_bits(type, accumulator_value(type, c[i]) + accumulator_value(type, from_zero[i]));
        if (form.d_type != type)
            for (u32 i = 0; i < n; ++i) c[i] = accumulator_bits(form.d_type, accumulator_value(type, c[i]));
    }
}

static void multiply_f64(const Product& form, Matrices& all) {
    if (form.rounding != modifier::rn) fesetround(HOST_ROUNDINGS[form.rounding]);
    for (u32 row = 0; row < form.m; ++row) {
        for (u32 column = 0; column < form.n; ++column) {
            volatile u64& sum = all.c[row * form.n + column];
            for (u32 i = 0; i < form.k; ++i) {
                u64 before = sum;
                sum = BITS(u64, __builtin_fma(BITS(f64, all.a[row * form.k + i]), BITS(f64, all.b[i * form.n + column]), BITS(f64, before)));
            }
        }
    }
    if (form.rounding != modifier::rn) fesetround(HOST_ROUNDINGS[modifier::rn]);
}

// The first or the second integer in a byte. One of 8 bits has no second.
static inline s32 integer_in(u32 type, u32 byte, bool second) {
    if (type >= element::s8) return second ? 0 : type == element::s8 ? s8(byte) : s32(byte);
    s32 nibble = second ? byte >> 4 : byte & 15;
    return type == element::s4 ? (nibble ^ 8) - 8 : nibble;
}

static void multiply_integers(const Product& form, Matrices& all) {
    const u32 n = form.n, held = form.a.columns;
    alignas(16) f32 b[64 * 256], sums[16 * 256];  // in which all these integers are exact
    for (u32 i = 0; i < form.m * n; ++i) sums[i] = 0;
    // Each pass takes one of the elements that share a byte.
    for (u32 pass = 0; pass < (form.a_type == element::b1 ? 8 : form.a_type < element::s8 ? 2 : 1); ++pass) {
        auto value = [&](u32 type, u32 byte) -> f32 { return type == element::b1 ? s32(byte >> pass & 1) : integer_in(type, byte, pass); };
        for (u32 i = 0; i < form.k * n; ++i) b[i] = value(form.b_type, all.b[i]);
        for (u32 row = 0; row < form.m; ++row) {
            for (u32 at = row * held; at < (row + 1) * held; ++at) {
                // For bits, a xor b is a + (1 - 2 a) b.
                f32 a = value(form.a_type, all.a[at]), addend = form.is_xor ? a : 0, factor = form.is_xor ? 1 - 2 * a : a;
                f32x4 *sum = (f32x4*)(sums + row * n), *right = (f32x4*)(b + all.position[at] * n);
                for (u32 i = 0; i < n / 4; ++i) sum[i] += addend + factor * right[i];
            }
        }
    }
    for (u32 i = 0; i < form.m * n; ++i) {
        s64 sum = s32(all.c[i]) + s64(sums[i]);
        all.c[i] = u32(form.saturates && sum != s32(sum) ? 0x7fffffffu + (sum < 0) : sum);
    }
}

// What each lane brings to a product. Its registers are those of C, which D replaces, and then those of A and of B.
struct Factors : Share {
    const Product& form;
    u32 metadata, selector;

    u32 start_of_a() const { return (form.c.size > form.d.size ? form.c : form.d).bytes_per_lane(); }
};

// A sparse A keeps two of every four elements, or one of two if they are tf32. Four bits of metadata say which.
static inline u32 kept_position(const Lanes& lanes, const Product& form, u32 row, u32 i) {
    u32 selector = lanes.of<Factors>(0).selector, group = form.a.size == 4 ? i : i / 2;
    u32 lane = form.a.size == 1 ? 2 * selector + row / 8 + group / 8 * 2 : selector * (form.k * form.a.size / 32) + group / 4;
    u32 nibble = form.a.size == 1 ? group % 8 : group % 4 + row / 8 * 4;
    u32 indices = lanes.of<Factors>(row % 8 * 4 + lane % 4).metadata >> 4 * nibble;
    return form.a.size == 4 ? 2 * group + (indices >> 1 & 1) : 4 * group + (indices >> i % 2 * 2 & 3);
}

// Takes A, B and C from `all`, and gives each lane its part of D.
static void multiply(const Lanes& lanes, const Product& form, Matrices& all) {
    for (u32 row = 0, held = form.a.columns; row < form.m; ++row)
        for (u32 i = 0; i < held; ++i) all.position[row * held + i] = held == form.k ? i : kept_position(lanes, form, row, i);
    if (form.d_type == element::s32) multiply_integers(form, all);
    else if (form.d_type == element::f64) multiply_f64(form, all);
    else multiply_narrow(form, all);
    scatter(lanes, form.d, all.c);
}

// For mma and wmma, which have all operands in registers.
__attribute__((noinline)) static void mma(Thread* thread, Site site, const Product& form, void* registers, u32 metadata = 0, u32 selector = 0) {
    Factors own = {{site, (char*)registers}, form, metadata, selector};
    ptx_converge(thread, site, ~0u, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        const Factors& first = lanes.of<Factors>(0);
        Matrices all;
        gather(lanes, 0, first.form.c, all.c);
        gather(lanes, first.start_of_a(), first.form.a, all.a);
        gather(lanes, first.start_of_a() + first.form.a.bytes_per_lane(), first.form.b, all.b);
        multiply(lanes, first.form, all);
    }, &own);
}
