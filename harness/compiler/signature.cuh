// Appended to the user's source. It spells a kernel's parameter types as integers in the name of a variable,
// where signature.py reads them back: kind + 10 * (1 if pointer, 2 if pointer to vector) + 100 * size.

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace harness_signature {

enum { k_other, k_int, k_uint, k_float, k_half, k_bfloat, k_bool, k_byte };

template <class T> struct element { static constexpr int code = k_other, vector = 0; };
template <class T> struct element<const T> : element<T> {};
template <class T> struct element<volatile T> : element<T> {};
template <class T> struct element<const volatile T> : element<T> {};

#define HARNESS_TYPE(T, kind, size, is_vector) \
    template <> struct element<T> { static constexpr int code = kind + 100 * (size), vector = is_vector; };
#define HARNESS_TYPES(T, name, kind)                                                      \
    HARNESS_TYPE(T, kind, sizeof(T), 0) HARNESS_TYPE(name##2, kind, sizeof(T), 1)         \
    HARNESS_TYPE(name##3, kind, sizeof(T), 1) HARNESS_TYPE(name##4, kind, sizeof(T), 1)
HARNESS_TYPES(signed char, char, k_int)
HARNESS_TYPES(unsigned char, uchar, k_uint)
HARNESS_TYPES(short, short, k_int)
HARNESS_TYPES(unsigned short, ushort, k_uint)
HARNESS_TYPES(int, int, k_int)
HARNESS_TYPES(unsigned, uint, k_uint)
HARNESS_TYPES(long, long, k_int)
HARNESS_TYPES(unsigned long, ulong, k_uint)
HARNESS_TYPES(long long, longlong, k_int)
HARNESS_TYPES(unsigned long long, ulonglong, k_uint)
HARNESS_TYPES(float, float, k_float)
HARNESS_TYPES(double, double, k_float)
HARNESS_TYPE(char, k_byte, 1, 0)
HARNESS_TYPE(bool, k_bool, 1, 0)
HARNESS_TYPE(__half, k_half, 2, 0)
HARNESS_TYPE(__half2, k_half, 2, 1)
HARNESS_TYPE(__nv_bfloat16, k_bfloat, 2, 0)
HARNESS_TYPE(__nv_bfloat162, k_bfloat, 2, 1)

template <class T> struct parameter {
    static constexpr int kind = __is_enum(T) ? k_int : element<T>::vector ? k_other : element<T>::code % 10;
    static constexpr int code = kind + 100 * sizeof(T);
};
template <class T> struct parameter<T*> { static constexpr int code = element<T>::code + 10 + 10 * element<T>::vector; };

template <int... codes> struct list {};
template <class F> struct of;
template <class... P> struct of<void(P...)> { using type = list<parameter<P>::code...>; };
template <class... P> struct of<void(P...) noexcept> : of<void(P...)> {};

template <class List> __device__ char probe;

}  // namespace harness_signature
