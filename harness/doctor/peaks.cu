// The ceilings of the roofline, as a kernel can reach them.

extern "C" __global__ void copy(const uint4* __restrict__ x, uint4* __restrict__ y) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    y[i] = x[i];
}

// Eight independent chains of multiply-adds, all of which settle at 2 b.
template <typename T>
__global__ void multiply_add(int steps, T half, T b, T* y) {
    T chains[8];
    for (int k = 0; k < 8; ++k) chains[k] = threadIdx.x + k;
#pragma unroll 64
    for (int step = 0; step < steps; ++step)
#pragma unroll
        for (int k = 0; k < 8; ++k) chains[k] = chains[k] * half + b;
    T sum = 0;
    for (int k = 0; k < 8; ++k) sum += chains[k];
    y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
