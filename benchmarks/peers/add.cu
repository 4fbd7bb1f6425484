// A vector addition with two compile-time choices: BLOCK threads a block, and ITEMS elements a thread.
extern "C" __global__ void add(int n, const float* a, const float* b, float* c) {
    int first = blockIdx.x * BLOCK * ITEMS + threadIdx.x;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        int i = first + item * BLOCK;
        if (i < n) c[i] = a[i] + b[i];
    }
}
