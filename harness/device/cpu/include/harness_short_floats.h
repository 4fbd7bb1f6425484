// What half and bfloat16 have in common. Arithmetic is done in double and rounded once, as a GPU's is.
#pragma once

template <int FRACTION> HARNESS_UNWATCHED unsigned short harness_narrow(double x, double (*to_whole)(double) = rint) {
    constexpr int bias = (1 << (14 - FRACTION)) - 1, infinity = (2 * bias + 1) << FRACTION;
    if (x != x) return 0x7fff;
    int sign = signbit(x) << 15, exponent;
    if (isinf(x)) return sign | infinity;
    frexp(x, &exponent);
    exponent = x == 0 ? 1 - bias : max(exponent - 1, 1 - bias);
    // The hidden bit of the significand carries into the exponent field, which is therefore set one short.
    int bits = ((exponent + bias - 1) << FRACTION) + int(fabs(to_whole(ldexp(x, FRACTION - exponent))));
    bool rounds_outward = fabs(to_whole(copysign(0.75, x))) == 1;
    return sign | (bits < infinity ? bits : rounds_outward ? infinity : infinity - 1);
}

template <int FRACTION> HARNESS_UNWATCHED float harness_widen(unsigned short bits) {
    constexpr int bias = (1 << (14 - FRACTION)) - 1;
    int exponent = (bits & 0x7fff) >> FRACTION, fraction = bits & ((1 << FRACTION) - 1);
    float size = exponent == 2 * bias + 1 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                                          : ldexpf(fraction + (exponent ? 1 << FRACTION : 0), max(exponent, 1) - bias - FRACTION);
    return bits >> 15 ? -size : size;
}

#define HARNESS_SHORT_ARITHMETIC(H, H2, name, op)                                            \
    inline H operator op(H a, H b) { return double(float(a)) op double(float(b)); }          \
    inline H2 operator op(H2 a, H2 b) { return {a.x op b.x, a.y op b.y}; }                   \
    inline H& operator op##=(H& a, H b) { return a = a op b; }                               \
    inline H2& operator op##=(H2& a, H2 b) { return a = a op b; }                            \
    inline H __h##name(H a, H b) { return a op b; }                                          \
    inline H __h##name##_rn(H a, H b) { return a op b; }                                     \
    inline H2 __h##name##2(H2 a, H2 b) { return a op b; }
#define HARNESS_SHORT_COMPARISON(H, H2, name, op)                                            \
    inline bool operator op(H a, H b) { return float(a) op float(b); }                       \
    inline bool __h##name(H a, H b) { return a op b; }                                       \
    inline H2 __h##name##2(H2 a, H2 b) { return {H(a.x op b.x), H(a.y op b.y)}; }
#define HARNESS_SHORT_FUNCTION(H, H2, name, value)                                           \
    inline H h##name(H h) { double x = float(h); return value; }                             \
    inline H2 h2##name(H2 a) { return {h##name(a.x), h##name(a.y)}; }

// `h` and `h2` are the words for the type and its pair in the names of CUDA's conversion functions.
#define HARNESS_SHORT_FLOAT(H, H2, h, h2, FRACTION)                                                               \
    struct H##_raw { unsigned short x; };                                                                         \
    struct H {                                                                                                    \
        unsigned short bits;                                                                                      \
        H() = default;                                                                                            \
        constexpr H(H##_raw raw) : bits(raw.x) {}                                                                 \
        template <class T, class = char[__is_class(T) ? -1 : 1], class = decltype(double(T()))>                   \
        H(T value) : bits(harness_narrow<FRACTION>(double(value))) {}                                             \
        operator float() const { return harness_widen<FRACTION>(bits); }                                          \
        operator H##_raw() const { return {bits}; }                                                               \
    };                                                                                                            \
    struct alignas(4) H2 { H x, y; H2() = default; H2(H x, H y) : x(x), y(y) {} };                                \
    HARNESS_SHORT_ARITHMETIC(H, H2, add, +) HARNESS_SHORT_ARITHMETIC(H, H2, sub, -)                               \
    HARNESS_SHORT_ARITHMETIC(H, H2, mul, *) HARNESS_SHORT_ARITHMETIC(H, H2, div, /)                               \
    HARNESS_SHORT_COMPARISON(H, H2, eq, ==) HARNESS_SHORT_COMPARISON(H, H2, ne, !=)                               \
    HARNESS_SHORT_COMPARISON(H, H2, lt, <) HARNESS_SHORT_COMPARISON(H, H2, le, <=)                                \
    HARNESS_SHORT_COMPARISON(H, H2, gt, >) HARNESS_SHORT_COMPARISON(H, H2, ge, >=)                                \
    HARNESS_SHORT_FUNCTION(H, H2, sqrt, sqrt(x)) HARNESS_SHORT_FUNCTION(H, H2, rsqrt, rsqrt(x))                   \
    HARNESS_SHORT_FUNCTION(H, H2, rcp, 1 / x) HARNESS_SHORT_FUNCTION(H, H2, tanh, tanh(x))                        \
    HARNESS_SHORT_FUNCTION(H, H2, exp, exp(x)) HARNESS_SHORT_FUNCTION(H, H2, exp2, exp2(x))                       \
    HARNESS_SHORT_FUNCTION(H, H2, log, log(x)) HARNESS_SHORT_FUNCTION(H, H2, log2, log2(x))                       \
    HARNESS_SHORT_FUNCTION(H, H2, sin, sin(x)) HARNESS_SHORT_FUNCTION(H, H2, cos, cos(x))                         \
    HARNESS_SHORT_FUNCTION(H, H2, floor, floor(x)) HARNESS_SHORT_FUNCTION(H, H2, ceil, ceil(x))                   \
    HARNESS_SHORT_FUNCTION(H, H2, rint, rint(x)) HARNESS_SHORT_FUNCTION(H, H2, trunc, trunc(x))                   \
    inline H operator-(H a) { return -float(a); }                                                                 \
    inline H2 operator-(H2 a) { return {-a.x, -a.y}; }                                                            \
    inline H __hneg(H a) { return -a; }                                                                           \
    inline H __habs(H a) { return fabsf(a); }                                                                     \
    inline H __hmax(H a, H b) { return fmaxf(a, b); }                                                             \
    inline H __hmin(H a, H b) { return fminf(a, b); }                                                             \
    inline H __hfma(H a, H b, H c) { return double(float(a)) * float(b) + float(c); }                             \
    inline bool __hisnan(H a) { return isnan(float(a)); }                                                         \
    inline int __hisinf(H a) { return __builtin_isinf(float(a)) ? (float(a) > 0 ? 1 : -1) : 0; }                  \
    inline H2 __hneg2(H2 a) { return -a; }                                                                        \
    inline H2 __habs2(H2 a) { return {__habs(a.x), __habs(a.y)}; }                                                \
    inline H2 __h2div(H2 a, H2 b) { return a / b; }                                                               \
    inline H2 __hmax2(H2 a, H2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                                \
    inline H2 __hmin2(H2 a, H2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                                \
    inline H2 __hfma2(H2 a, H2 b, H2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }                \
    inline H __float2##h(float x) { return x; }                                                                   \
    inline H __float2##h##_rn(float x) { return x; }                                                              \
    inline H __float2##h##_rz(float x) { return H##_raw{harness_narrow<FRACTION>(x, trunc)}; }                    \
    inline H __float2##h##_rd(float x) { return H##_raw{harness_narrow<FRACTION>(x, floor)}; }                    \
    inline H __float2##h##_ru(float x) { return H##_raw{harness_narrow<FRACTION>(x, ceil)}; }                     \
    inline H __double2##h(double x) { return x; }                                                                 \
    inline H __int2##h##_rn(int x) { return x; }                                                                  \
    inline H __uint2##h##_rn(unsigned x) { return x; }                                                            \
    inline float __##h##2float(H a) { return a; }                                                                 \
    inline int __##h##2int_rn(H a) { return __float2int_rn(a); }                                                  \
    inline int __##h##2int_rz(H a) { return __float2int_rz(a); }                                                  \
    inline unsigned short __##h##_as_ushort(H a) { return a.bits; }                                               \
    inline short __##h##_as_short(H a) { return a.bits; }                                                         \
    inline H __ushort_as_##h(unsigned short bits) { return H##_raw{bits}; }                                       \
    inline H __short_as_##h(short bits) { return __ushort_as_##h(bits); }                                         \
    inline H2 make_##h2(H a, H b) { return {a, b}; }                                                              \
    inline H2 __halves2##h2(H a, H b) { return {a, b}; }                                                          \
    inline H2 __##h##2##h2(H a) { return {a, a}; }                                                                \
    inline H2 __float2##h2##_rn(float x) { return {x, x}; }                                                       \
    inline H2 __floats2##h2##_rn(float x, float y) { return {x, y}; }                                             \
    inline H2 __float22##h2##_rn(float2 v) { return {v.x, v.y}; }                                                 \
    inline float2 __##h2##2float2(H2 a) { return {a.x, a.y}; }                                                    \
    inline H __low2##h(H2 a) { return a.x; }                                                                      \
    inline H __high2##h(H2 a) { return a.y; }                                                                     \
    inline float __low2float(H2 a) { return a.x; }                                                                \
    inline float __high2float(H2 a) { return a.y; }                                                               \
    inline H2 __lowhigh2highlow(H2 a) { return {a.y, a.x}; }
