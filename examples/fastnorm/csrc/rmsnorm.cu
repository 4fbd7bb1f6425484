// RMS normalisation: y = weight * x / sqrt(mean(x * x) + eps), along each row. One block takes one row.
#include "rmsnorm.h"

constexpr int THREADS = 256;

__global__ void rmsnorm_kernel(const float* x, const float* weight, float* y, int cols, float eps) {
    __shared__ float sums[THREADS];
    size_t start = (size_t)blockIdx.x * cols;

    float sum = 0;
    for (int col = threadIdx.x; col < cols; col += THREADS) sum += x[start + col] * x[start + col];
    sums[threadIdx.x] = sum;
    __syncthreads();
    for (int step = THREADS / 2; step > 0; step /= 2) {
        if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
        __syncthreads();
    }

    float scale = rsqrtf(sums[0] / cols + eps);
    for (int col = threadIdx.x; col < cols; col += THREADS) y[start + col] = weight[col] * x[start + col] * scale;
}

void launch_rmsnorm(const float* x, const float* weight, float* y, int rows, int cols, float eps, cudaStream_t stream) {
    rmsnorm_kernel<<<rows, THREADS, 0, stream>>>(x, weight, y, cols, eps);
}
