// What device code takes from torch's headers, for NVRTC, which cannot read them. torch_types.py picks the parts.
// A test compiles the same kernels with these and with the installed headers, and demands the same instructions.
#if defined(HARNESS_TORCH_HALF)
#include <cuda_fp16.h>
#endif
#if defined(HARNESS_TORCH_BFLOAT16)
#include <cuda_bf16.h>
#endif
#if defined(HARNESS_TORCH_LIMITS)
#include <cuda/std/limits>
#endif

namespace c10 { struct Half; struct BFloat16; }
namespace at { using namespace c10; }
namespace torch { using namespace at; namespace headeronly { using namespace c10; } }
struct __half;

#define HARNESS_BOTH __host__ __device__ inline
#define HARNESS_GRID_LOOP(i, n, type)                                    \
    long harness_step = long(blockIdx.x) * blockDim.x + threadIdx.x;     \
    for (type i = harness_step; harness_step < (n); i = harness_step += blockDim.x * gridDim.x)

// Two 16-bit floats are combined in float, and the result is rounded. An integer is rounded to 16 bits first.
// With a float or a double, the result has that type.
#define HARNESS_OPERATOR(T, op)                                                            \
    HARNESS_BOTH T operator op(const T& a, const T& b) { return float(a) op float(b); }    \
    HARNESS_BOTH T& operator op##=(T& a, const T& b) { return a = a op b; }                \
    HARNESS_BOTH float& operator op##=(float& a, const T& b) { return a op##= float(b); }  \
    HARNESS_MIXED(T, op, float, float) HARNESS_MIXED(T, op, double, double)                \
    HARNESS_MIXED(T, op, int, T) HARNESS_MIXED(T, op, long, T) HARNESS_MIXED(T, op, long long, T)
#define HARNESS_MIXED(T, op, Other, Result)                                                \
    HARNESS_BOTH Result operator op(T a, Other b) { return Result(a) op Result(b); }       \
    HARNESS_BOTH Result operator op(Other a, T b) { return Result(a) op Result(b); }
#define HARNESS_OPERATORS(T) HARNESS_OPERATOR(T, +) HARNESS_OPERATOR(T, -) HARNESS_OPERATOR(T, *) HARNESS_OPERATOR(T, /)

#define HARNESS_BITS(T)                                                                    \
    unsigned short x;                                                                      \
    struct from_bits_t {};                                                                 \
    static HARNESS_BOTH constexpr from_bits_t from_bits() { return {}; }                   \
    T() = default;                                                                         \
    HARNESS_BOTH constexpr T(unsigned short bits, from_bits_t) : x(bits) {}

#if defined(HARNESS_TORCH_LIMITS)
#define HARNESS_LIMIT(T, name, bits) static HARNESS_BOTH constexpr T name() { return T(bits, T::from_bits()); }
// The values follow from the widths of the fraction and the exponent.
#define HARNESS_LIMITS(T, fraction, bias, decimals, least_power_of_10, greatest_power_of_10, signaling)          \
    template <> class cuda::std::numeric_limits<T> {                                                             \
      public:                                                                                                    \
        static constexpr bool is_specialized = true, is_signed = true, is_bounded = true, has_infinity = true,   \
                              has_quiet_NaN = true, has_signaling_NaN = true, is_integer = false,                \
                              is_exact = false, is_modulo = false, is_iec559 = fraction == 10;                   \
        static constexpr int radix = 2, digits = fraction + 1, digits10 = decimals, max_digits10 = decimals + 2, \
                             min_exponent = 2 - bias, max_exponent = bias + 1,                                   \
                             min_exponent10 = least_power_of_10, max_exponent10 = greatest_power_of_10;          \
        HARNESS_LIMIT(T, denorm_min, 1) HARNESS_LIMIT(T, min, 1 << fraction)                                     \
        HARNESS_LIMIT(T, epsilon, (bias - fraction) << fraction) HARNESS_LIMIT(T, round_error, (bias - 1) << fraction) \
        HARNESS_LIMIT(T, max, 0x7fff - (1 << fraction)) HARNESS_LIMIT(T, lowest, 0xffff - (1 << fraction))       \
        HARNESS_LIMIT(T, infinity, 0x8000 - (1 << fraction)) HARNESS_LIMIT(T, quiet_NaN, 0x8000 - (1 << fraction) / 2) \
        HARNESS_LIMIT(T, signaling_NaN, signaling)                                                               \
    };
#else
#define HARNESS_LIMITS(...)
#endif

#if defined(HARNESS_TORCH_HALF)
namespace c10 {
struct alignas(2) Half {
    HARNESS_BITS(Half)
    HARNESS_BOTH Half(const __half& value) : x(__half_as_ushort(value)) {}
    HARNESS_BOTH Half(float value) : Half(__float2half(value)) {}
    HARNESS_BOTH operator __half() const { return __ushort_as_half(x); }
    HARNESS_BOTH operator float() const { return __half2float(__ushort_as_half(x)); }
};
HARNESS_OPERATORS(Half)
HARNESS_BOTH Half operator-(const Half& a) { return __hneg(__ushort_as_half(a.x)); }
__device__ inline Half __ldg(const Half* address) { return ::__ldg((const __half*)address); }
}  // namespace c10
HARNESS_LIMITS(c10::Half, 10, 15, 3, -4, 4, 0x7d00)
#endif

#if defined(HARNESS_TORCH_BFLOAT16)
namespace c10 {
struct alignas(2) BFloat16 {
    HARNESS_BITS(BFloat16)
    HARNESS_BOTH BFloat16(const __nv_bfloat16& value) : x(__bfloat16_as_ushort(value)) {}
    HARNESS_BOTH BFloat16(float value) : BFloat16(__float2bfloat16(value)) {
        if (__CUDA_ARCH__ < 800 && value != value) x = 0x7fc0;
    }
    HARNESS_BOTH explicit operator __nv_bfloat16() const { return __ushort_as_bfloat16(x); }
    HARNESS_BOTH operator float() const { return __bfloat162float(__ushort_as_bfloat16(x)); }
};
HARNESS_OPERATORS(BFloat16)
HARNESS_BOTH BFloat16 operator-(const BFloat16& a) { return -float(a); }
__device__ inline BFloat16 __ldg(const BFloat16* address) {
    return __CUDA_ARCH__ < 800 ? *address : BFloat16(::__ldg(&address->x), BFloat16::from_bits());
}
}  // namespace c10
HARNESS_LIMITS(c10::BFloat16, 7, 127, 2, -37, 38, 0x7f80)
#endif

#if defined(HARNESS_TORCH_SUMS)
namespace at {
template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T, bool on_gpu> struct AccumulateType {};
#define HARNESS_SUM(T, Sum) template <bool on_gpu> struct AccumulateType<T, on_gpu> { using type = Sum; };
HARNESS_SUM(Half, float) HARNESS_SUM(BFloat16, float) HARNESS_SUM(__half, float) HARNESS_SUM(float, double)
HARNESS_SUM(double, double) HARNESS_SUM(bool, bool) HARNESS_SUM(char, long) HARNESS_SUM(signed char, long)
HARNESS_SUM(unsigned char, long) HARNESS_SUM(short, long) HARNESS_SUM(int, long)
HARNESS_SUM(long, long) HARNESS_SUM(long long, long)
template <> struct AccumulateType<float, true> { using type = float; };
template <class T, bool on_gpu> using acc_type = typename AccumulateType<T, on_gpu>::type;
}  // namespace at
#endif

#if defined(HARNESS_TORCH_ACCESSORS)
namespace at {
template <class T> struct DefaultPtrTraits { using PtrType = T*; };
template <class T> struct RestrictPtrTraits { using PtrType = T* __restrict__; };
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = long> class TensorAccessor;

// What indexing gives: an accessor of one dimension less, or in the end an element.
template <class T, size_t N, template <class> class Traits, class Index> struct harness_slice {
    using type = TensorAccessor<T, N, Traits, Index>;
    using const_type = const type;
    static HARNESS_BOTH type at(typename Traits<T>::PtrType data, Index offset, const Index* sizes, const Index* strides) {
        return type(data + offset, sizes + 1, strides + 1);
    }
};
template <class T, template <class> class Traits, class Index> struct harness_slice<T, 0, Traits, Index> {
    using type = T&;
    using const_type = const T&;
    static HARNESS_BOTH T& at(T* data, Index offset, const Index*, const Index*) { return data[offset]; }
};
#define HARNESS_ACCESSOR                                                                                          \
    using Slice = harness_slice<T, N - 1, Traits, Index>;                                                         \
  public:                                                                                                         \
    using PtrType = typename Traits<T>::PtrType;                                                                  \
    HARNESS_BOTH T* data() const { return data_; }                                                                \
    HARNESS_BOTH Index size(Index axis) const { return sizes_[axis]; }                                            \
    HARNESS_BOTH Index stride(Index axis) const { return strides_[axis]; }                                        \
    HARNESS_BOTH typename Slice::type operator[](Index i) { return Slice::at(data_, strides_[0] * i, sizes_, strides_); } \
    HARNESS_BOTH typename Slice::const_type operator[](Index i) const { return Slice::at(data_, strides_[0] * i, sizes_, strides_); }

template <class T, size_t N, template <class> class Traits, class Index> class TensorAccessor {
    HARNESS_ACCESSOR
    HARNESS_BOTH TensorAccessor(PtrType data, const Index* sizes, const Index* strides) : data_(data), sizes_(sizes), strides_(strides) {}

  protected:
    PtrType data_;
    const Index *sizes_, *strides_;
};

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = long>
class GenericPackedTensorAccessor {
    HARNESS_ACCESSOR

  protected:
    PtrType data_;
    Index sizes_[N], strides_[N];
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = long>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, long>;
}  // namespace at
#endif

#if defined(HARNESS_TORCH_ATOMICS)
#define HARNESS_ATOMIC(T, sum)                                                              \
    __device__ inline T gpuAtomicAdd(T* address, T value) { return sum; }                   \
    __device__ inline void gpuAtomicAddNoReturn(T* address, T value) { gpuAtomicAdd(address, value); }
#define HARNESS_NEW_ATOMIC(T, sum) \
    HARNESS_ATOMIC(T, sum) __device__ inline T atomicAdd(T* address, T value) { return gpuAtomicAdd(address, value); }
HARNESS_ATOMIC(float, atomicAdd(address, value))
HARNESS_ATOMIC(double, atomicAdd(address, value))
HARNESS_ATOMIC(int, atomicAdd(address, value))
HARNESS_NEW_ATOMIC(long, atomicAdd((unsigned long long*)address, (unsigned long long)value))
HARNESS_NEW_ATOMIC(long long, atomicAdd((unsigned long long*)address, (unsigned long long)value))

// Where the GPU has no such addition, torch swaps the whole word that holds the element.
template <class T> __device__ inline T harness_add_in_word(T* address, T value) {
    unsigned* word = (unsigned*)((char*)address - (size_t(address) & 2));
    const int shift = 8 * (size_t(address) & 2);
    for (unsigned seen = *word;;) {
        const T before(seen >> shift, T::from_bits());
        const unsigned found = atomicCAS(word, seen, seen & ~(0xffffu << shift) | unsigned((before + value).x) << shift);
        if (found == seen) return before;
        seen = found;
    }
}
#if defined(HARNESS_TORCH_HALF) && __CUDA_ARCH__ >= 700
HARNESS_NEW_ATOMIC(at::Half, atomicAdd((__half*)address, __ushort_as_half(value.x)))
#elif defined(HARNESS_TORCH_HALF)
HARNESS_NEW_ATOMIC(at::Half, harness_add_in_word(address, value))
#endif
#if defined(HARNESS_TORCH_BFLOAT16) && __CUDA_ARCH__ >= 800
HARNESS_NEW_ATOMIC(at::BFloat16, atomicAdd((__nv_bfloat16*)address, __ushort_as_bfloat16(value.x)))
#elif defined(HARNESS_TORCH_BFLOAT16)
HARNESS_NEW_ATOMIC(at::BFloat16, harness_add_in_word(address, value))
#endif
#endif
