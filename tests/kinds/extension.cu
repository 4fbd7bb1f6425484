// A torch extension. Its kernel gives y = 2 x.
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
#include <cuda.h>

#include <type_traits>

namespace py = pybind11;
using torch::Tensor;
using namespace at;

namespace {
template <typename scalar_t> __global__ void twice(int64_t n, const scalar_t* __restrict__ x, scalar_t* __restrict__ y) {
    static_assert(std::is_floating_point<scalar_t>::value && CUDA_VERSION >= 11000, "floats");
    int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (i < n) y[i] = __half2float(__float2half(2)) * x[i];
}
}  // namespace

Tensor forward(const Tensor& x) {
    auto y = torch::empty_like(x);
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "twice", ([&] {
        twice<scalar_t><<<(x.numel() + 63) / 64, 64>>>(x.numel(), x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>());
    }));
    return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward); }
