// The maths library and the arithmetic intrinsics. The fast intrinsics are as exact here as the ordinary functions.
// <cmath> is avoided because it would double the time of every compilation.
#pragma once

#define HARNESS_LIBM(name, double_params, float_params, args)                            \
    extern "C" __attribute__((visibility("default"))) double name double_params noexcept;  \
    extern "C" __attribute__((visibility("default"))) float name##f float_params noexcept; \
    inline float name float_params { return name##f args; }
#define HARNESS_UNARY(name)                             \
    HARNESS_LIBM(name, (double x), (float x), (x))      \
    template <class T, class = decltype(T() % 2), class = char[__is_class(T) ? -1 : 1]> inline double name(T x) { return name(double(x)); }
#define HARNESS_BINARY(name)                                             \
    HARNESS_LIBM(name, (double x, double y), (float x, float y), (x, y)) \
    template <class A, class B> inline auto name(A x, B y) -> decltype(x + y + 0.f) { return name(decltype(x + y + 0.f)(x), decltype(x + y + 0.f)(y)); }

HARNESS_UNARY(sqrt) HARNESS_UNARY(cbrt) HARNESS_UNARY(fabs) HARNESS_UNARY(exp) HARNESS_UNARY(exp2) HARNESS_UNARY(exp10)
HARNESS_UNARY(expm1) HARNESS_UNARY(log) HARNESS_UNARY(log2) HARNESS_UNARY(log10) HARNESS_UNARY(log1p) HARNESS_UNARY(logb)
HARNESS_UNARY(sin) HARNESS_UNARY(cos) HARNESS_UNARY(tan) HARNESS_UNARY(asin) HARNESS_UNARY(acos) HARNESS_UNARY(atan)
HARNESS_UNARY(sinh) HARNESS_UNARY(cosh) HARNESS_UNARY(tanh) HARNESS_UNARY(asinh) HARNESS_UNARY(acosh) HARNESS_UNARY(atanh)
HARNESS_UNARY(erf) HARNESS_UNARY(erfc) HARNESS_UNARY(lgamma) HARNESS_UNARY(tgamma) HARNESS_UNARY(floor) HARNESS_UNARY(ceil)
HARNESS_UNARY(trunc) HARNESS_UNARY(round) HARNESS_UNARY(rint) HARNESS_UNARY(nearbyint)
HARNESS_BINARY(pow) HARNESS_BINARY(atan2) HARNESS_BINARY(hypot) HARNESS_BINARY(fmod) HARNESS_BINARY(remainder)
HARNESS_BINARY(copysign) HARNESS_BINARY(fdim) HARNESS_BINARY(nextafter) HARNESS_BINARY(fmax) HARNESS_BINARY(fmin)
HARNESS_LIBM(fma, (double x, double y, double z), (float x, float y, float z), (x, y, z))
HARNESS_LIBM(ldexp, (double x, int n), (float x, int n), (x, n))
HARNESS_LIBM(scalbn, (double x, int n), (float x, int n), (x, n))
HARNESS_LIBM(frexp, (double x, int* n), (float x, int* n), (x, n))
HARNESS_LIBM(modf, (double x, double* whole), (float x, float* whole), (x, whole))

#define HARNESS_DERIVED(name, value)                         \
    inline double name(double x) { return value; }           \
    inline float name(float x) { return name(double(x)); }   \
    inline float name##f(float x) { return name(double(x)); }
HARNESS_DERIVED(rsqrt, 1 / sqrt(x))
HARNESS_DERIVED(rcbrt, 1 / cbrt(x))
HARNESS_DERIVED(normcdf, 0.5 * erfc(-x * 0.70710678118654752440))
HARNESS_DERIVED(sinpi, (fmod(rint(x), 2.0) ? -1 : 1) * sin(3.14159265358979323846 * (x - rint(x))))
HARNESS_DERIVED(cospi, sinpi(0.5 - fabs(remainder(x, 2.0))))

#define HARNESS_FOR_FLOATS(T, f)                                                                   \
    inline bool isnan(T x) { return __builtin_isnan(x); }                                          \
    inline bool isinf(T x) { return __builtin_isinf(x); }                                          \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                                    \
    inline bool signbit(T x) { return __builtin_signbit(x); }                                      \
    inline T abs(T x) { return fabs(x); }                                                          \
    inline T min(T x, T y) { return fmin(x, y); }                                                  \
    inline T max(T x, T y) { return fmax(x, y); }                                                  \
    inline T nan##f(const char*) { return __builtin_nan##f(""); }                                  \
    inline long lrint##f(T x) { return rint(x); }                                                  \
    inline long lround##f(T x) { return round(x); }                                                \
    inline long long llrint##f(T x) { return rint(x); }                                            \
    inline long long llround##f(T x) { return round(x); }                                          \
    inline void harness_sincos(T x, T* s, T* c) { *s = sin(x), *c = cos(x); }                      \
    inline void sincospi##f(T x, T* s, T* c) { *s = sinpi(x), *c = cospi(x); }
HARNESS_FOR_FLOATS(float, f)
HARNESS_FOR_FLOATS(double, )
#define sincos harness_sincos
#define sincosf harness_sincos
#define __sincosf harness_sincos
inline double min(float x, double y) { return fmin(double(x), y); }
inline double min(double x, float y) { return fmin(x, double(y)); }
inline double max(float x, double y) { return fmax(double(x), y); }
inline double max(double x, float y) { return fmax(x, double(y)); }

#define HARNESS_MIN_MAX(R, A, B)                                      \
    constexpr R min(A x, B y) { return (R)x < (R)y ? x : y; }   \
    constexpr R max(A x, B y) { return (R)x > (R)y ? x : y; }
#define HARNESS_FOR_INTEGERS(T)                                                                    \
    HARNESS_MIN_MAX(T, T, T) HARNESS_MIN_MAX(unsigned T, unsigned T, unsigned T)                   \
    HARNESS_MIN_MAX(unsigned T, T, unsigned T) HARNESS_MIN_MAX(unsigned T, unsigned T, T)          \
    inline T abs(T x) { return x < 0 ? -x : x; }
HARNESS_FOR_INTEGERS(int)
HARNESS_FOR_INTEGERS(long)
HARNESS_FOR_INTEGERS(long long)
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
inline unsigned umin(unsigned x, unsigned y) { return min(x, y); }
inline unsigned umax(unsigned x, unsigned y) { return max(x, y); }

inline float __expf(float x) { return expf(x); }
inline float __exp10f(float x) { return exp10f(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __log10f(float x) { return log10f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __tanf(float x) { return tanf(x); }
inline float __tanhf(float x) { return tanhf(x); }
inline float __powf(float x, float y) { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0.f), 1.f); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
#define HARNESS_ROUNDED(T, p)                              \
    inline T __##p##add_rn(T x, T y) { return x + y; }     \
    inline T __##p##sub_rn(T x, T y) { return x - y; }     \
    inline T __##p##mul_rn(T x, T y) { return x * y; }     \
    inline T __##p##div_rn(T x, T y) { return x / y; }     \
    inline T __##p##rcp_rn(T x) { return 1 / x; }          \
    inline T __##p##sqrt_rn(T x) { return sqrt(x); }
HARNESS_ROUNDED(float, f)
HARNESS_ROUNDED(double, d)

// A GPU's conversions to integers saturate, and turn NaN into 0.
template <class I> inline I harness_saturated(double x) {
    constexpr I highest = I(-1) < 0 ? I(~0ull >> (65 - 8 * sizeof(I))) : I(-1), lowest = I(-1) < 0 ? -highest - 1 : 0;
    return x != x ? 0 : x >= double(highest) ? highest : x <= double(lowest) ? lowest : I(x);
}
#define HARNESS_CONVERSIONS(T, I, i)                                                  \
    inline I __##T##2##i##_rn(T x) { return harness_saturated<I>(rint(x)); }          \
    inline I __##T##2##i##_rz(T x) { return harness_saturated<I>(trunc(x)); }         \
    inline I __##T##2##i##_rd(T x) { return harness_saturated<I>(floor(x)); }         \
    inline I __##T##2##i##_ru(T x) { return harness_saturated<I>(ceil(x)); }          \
    inline T __##i##2##T##_rn(I x) { return T(x); }
HARNESS_CONVERSIONS(float, int, int) HARNESS_CONVERSIONS(float, unsigned, uint)
HARNESS_CONVERSIONS(float, long long, ll) HARNESS_CONVERSIONS(float, unsigned long long, ull)
HARNESS_CONVERSIONS(double, int, int) HARNESS_CONVERSIONS(double, unsigned, uint)
HARNESS_CONVERSIONS(double, long long, ll) HARNESS_CONVERSIONS(double, unsigned long long, ull)
inline float __double2float_rn(double x) { return float(x); }

inline int __float_as_int(float x) { return harness_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return harness_bits<unsigned>(x); }
inline float __int_as_float(int x) { return harness_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return harness_bits<float>(x); }
inline long long __double_as_longlong(double x) { return harness_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return harness_bits<double>(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int hi, int lo) { return harness_bits<double>((unsigned long long)hi << 32 | unsigned(lo)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
    return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }
inline unsigned __sad(int x, int y, unsigned z) { return (x > y ? x - y : y - x) + z; }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return (x > y ? x - y : y - x) + z; }
inline unsigned __funnelshift_l(unsigned lo, unsigned hi, unsigned n) { return ((unsigned long long)hi << 32 | lo) << (n & 31) >> 32; }
inline unsigned __funnelshift_r(unsigned lo, unsigned hi, unsigned n) { return ((unsigned long long)hi << 32 | lo) >> (n & 31); }
inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    unsigned long long bytes = (unsigned long long)y << 32 | x;
    unsigned picked = 0;
    for (int i = 0; i < 4; ++i) picked |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return picked;
}
inline int __dp4a(int a, int b, int sum) {
    for (int i = 0; i < 32; i += 8) sum += (signed char)(a >> i) * (signed char)(b >> i);
    return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int i = 0; i < 32; i += 8) sum += (a >> i & 255) * (b >> i & 255);
    return sum;
}
