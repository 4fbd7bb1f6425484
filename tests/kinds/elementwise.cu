// y = EXPRESSION of v = x[i].
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T>
__global__ void apply(int n, const T* x, T* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T v = x[i];
    y[i] = EXPRESSION;
}
