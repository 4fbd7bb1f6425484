#pragma once
#include <cuda_runtime.h>

void launch_rmsnorm(const float* x, const float* weight, float* y, int rows, int cols, float eps, cudaStream_t stream);
