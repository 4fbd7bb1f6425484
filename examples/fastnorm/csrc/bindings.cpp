#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

#include "rmsnorm.h"

torch::Tensor rmsnorm(torch::Tensor x, torch::Tensor weight, double eps) {
    TORCH_CHECK(x.is_cuda() && x.is_contiguous() && x.dim() == 2, "x must be a contiguous matrix on the GPU");
    const int rows = x.size(0), cols = x.size(1);
    TORCH_CHECK(weight.is_cuda() && weight.is_contiguous() && weight.numel() == cols, "weight must fit a row of x");
    auto y = torch::empty_like(x);
    launch_rmsnorm(x.data_ptr<float>(), weight.data_ptr<float>(), y.data_ptr<float>(), rows, cols, eps,
                   c10::cuda::getCurrentCUDAStream());
    return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("rmsnorm", &rmsnorm, "RMS normalisation of each row"); }
