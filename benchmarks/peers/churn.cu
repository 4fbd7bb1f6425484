// Adds to each element a number from a linear congruential generator, so that `rounds` sets the kernel's length.
// The multiplier is an argument, or the compiler would merge the rounds. `shift` changes which block takes which
// elements and not the result: it gives any number of different launches of one binary.
extern "C" __global__ void churn(int n, int rounds, int multiplier, int shift, const float* x, float* y) {
    unsigned i = (blockIdx.x + shift) % gridDim.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned state = i;
#pragma unroll 16
    for (int round = 0; round < rounds; ++round) state = state * multiplier + 1;
    y[i] = x[i] + (state >> 16);
}
