// Kernels, y = 2 x, that are written with torch's types.
#include <ATen/AccumulateType.h>
#include <ATen/core/TensorAccessor.h>
#include <ATen/cuda/Atomic.cuh>

template <class T> using Matrix = at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits>;

template <class scalar_t> __global__ void rows(const Matrix<scalar_t> x, Matrix<scalar_t> y, scalar_t gain) {
    const auto row = x[blockIdx.x];
    for (int i = threadIdx.x; i < y.size(1); i += C10_WARP_SIZE) y[blockIdx.x][i] = gain * row[i];
}

struct Job { int n; at::PackedTensorAccessor64<at::Half, 2> x; };
__global__ void adds(Job job, at::Half* y) {
    CUDA_KERNEL_ASSERT(job.x.stride(1) == 1);
    for (int i = threadIdx.x / 2; i < job.n; i += blockDim.x / 2) gpuAtomicAdd(y + i, at::acc_type<at::Half, true>(job.x.data()[i]));
}

#if defined(WITH_LAUNCHER)
void launch(at::Tensor x) { AT_DISPATCH_REDUCED_FLOATING_TYPES(x.scalar_type(), "rows", [&] { start(rows<scalar_t>, x); }); }
#endif
