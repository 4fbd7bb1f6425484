// A kernel is a template, so that only the one that is launched is compiled.
#define KERNEL(name) template <int> __global__ void name(const float* x, float* y, int* flags, float* spare)
#define I (blockIdx.x * 64 + threadIdx.x)
#define T threadIdx.x
