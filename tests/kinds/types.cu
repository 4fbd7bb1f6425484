// y[i] = 2 x[i] + offset in any type, and whether x[i] is positive.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__global__ void affine(int n, T offset, const T* x, T* y, bool* positive) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = x[i] + x[i] + offset, positive[i] = x[i] > T(0);
}
