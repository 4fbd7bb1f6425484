// A kernel whose time can be set finely. Each block waits for a chain of dependent multiply-adds, and then sums a row.
// There is one block for each SM, so every further step delays the whole kernel by the same few nanoseconds.

extern "C" __global__ void probe(int steps, int words, float half, const int4* __restrict__ x, int* y) {
    __shared__ int total;
    if (threadIdx.x == 0) {
        float chain = 0;
#pragma unroll 1
        for (int step = 0; step < steps; ++step) chain = chain * half + 1;
        total = chain < 1.99f;  // it has settled at 2, but the compiler cannot know
    }
    __syncthreads();
    int sum = 0;
    for (int i = threadIdx.x; i < words / 4; i += blockDim.x) {
        int4 four = x[blockIdx.x * (words / 4) + i];
        sum += four.x + four.y + four.z + four.w;
    }
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) atomicAdd(&total, sum);
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = total;
}
