// Every operation of torch's 16-bit floats. It is compiled with the harness's stand-ins and with torch's headers.
#include <ATen/AccumulateType.h>
#include <ATen/OpMathType.h>
#include <ATen/core/TensorAccessor.h>
#include <ATen/cuda/Atomic.cuh>

#include <limits>
#include <type_traits>

#define PUT(value) y[i][at++] = double(value), y[i][at++] = sizeof(value)
#define WITH(op, b) PUT(a op b); PUT(b op a);
#define ALL(op) WITH(op, b) WITH(op, 0.3f) WITH(op, 0.3) WITH(op, 2049) WITH(op, int64_t(2051)) \
    { T c = a; float d = 0.3f; PUT(c op##= b); PUT(c op##= 0.3f); PUT(d op##= a); }

template <class T> __device__ void operate(T a, T b, T* room, at::PackedTensorAccessor64<double, 2> y, int i, int at) {
    using Limits = std::numeric_limits<T>;
    ALL(+) ALL(-) ALL(*) ALL(/)
    PUT(-a); PUT(a < b); PUT(a >= 0.5f); PUT(a * b + a); PUT(fabs(a)); PUT(std::sqrt(a)); PUT(std::max(a, b)); PUT(a.x);
    PUT(Limits::min()); PUT(Limits::max()); PUT(Limits::lowest()); PUT(Limits::epsilon()); PUT(Limits::denorm_min());
    PUT(Limits::round_error()); PUT(Limits::infinity().x); PUT(Limits::quiet_NaN().x); PUT(Limits::signaling_NaN().x);
    PUT(Limits::digits); PUT(Limits::max_digits10); PUT(Limits::min_exponent); PUT(Limits::max_exponent);
    PUT(at::opmath_type<T>(a)); PUT((at::acc_type<T, true>(a))); PUT((at::acc_type<float, false>(a)));
    *room = a;
    gpuAtomicAdd(room, b);
    PUT(*room);
}

__global__ void arithmetic(at::PackedTensorAccessor32<float, 2, at::RestrictPtrTraits> x, int* room, at::PackedTensorAccessor64<double, 2> y) {
    const int i = threadIdx.x;
    operate<at::Half>(x[i][0], x[i][1], (at::Half*)(room + i), y, i, 0);
    operate<at::BFloat16>(x[i][0], x[i][1], (at::BFloat16*)(room + i) + 1, y, i, y.size(1) / 2);
}
