// Wrong kernels. Each should compute y = 2 x, and most of them appear to.
#define KERNEL(name) extern "C" __global__ void name(int n, const float* x, float* y)
__device__ int position() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ float never(float value) { return value == 12345.678f ? 1.f : 0.f; }

KERNEL(right) {
    if (position() < n) y[position()] = 2 * x[position()];
}

KERNEL(reads_before_start) {
    if (position() < n) y[position()] = 2 * x[position()] + never(x[position() - 1]);
}

KERNEL(uses_what_lies_past_the_end) {
    if (position() < n) y[position()] = 2 * x[position()] + 0 * x[position() + 1];
}

KERNEL(writes_before_start) {
    if (position() < n) y[position()] = 2 * x[position()];
    if (position() == 0) y[-1] = 0;
}

KERNEL(writes_far_away) {
    if (position() < n) y[position()] = 2 * x[position()];
    if (position() == 0) y[n + 3000000] = 0;
}

KERNEL(vector_write_without_tail) {
    int i = 4 * position();
    if (i < n) *(float4*)(y + i) = make_float4(2 * x[i], 2 * x[min(i + 1, n - 1)], 2 * x[min(i + 2, n - 1)], 2 * x[min(i + 3, n - 1)]);
}

KERNEL(vector_read_without_tail) {
    int i = 4 * position();
    if (i >= n) return;
    float4 v = *(const float4*)(x + i);
    y[i] = 2 * v.x;
    if (i + 1 < n) y[i + 1] = 2 * v.y;
    if (i + 2 < n) y[i + 2] = 2 * v.z;
    if (i + 3 < n) y[i + 3] = 2 * v.w;
}

KERNEL(null_pointer) {
    if (position() < n) y[position()] = 2 * x[position()];
    if (position() == 0) *(float*)(size_t)(n / 100000) = 1;
}

KERNEL(shared_overrun) {
    __shared__ float tile[64];
    tile[threadIdx.x] = position() < n ? x[position()] : 0;
    __syncthreads();
    if (position() < n) y[position()] = 2 * tile[threadIdx.x] + never(tile[threadIdx.x + 1]);
}

KERNEL(dynamic_shared_overrun) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = position() < n ? x[position()] : 0;
    __syncthreads();
    if (position() < n) y[position()] = 2 * tile[threadIdx.x];
}

KERNEL(misaligned_pair) {
    int i = position();
    if (i + 1 < n) y[i] = 2 * ((const float2*)(x + i))->x + never(((const float2*)(x + i))->y);
    else if (i < n) y[i] = 2 * x[i];
}

KERNEL(skips_tail) {
    if (position() < n / 64 * 64) y[position()] = 2 * x[position()];
}

KERNEL(accumulates) {
    if (position() < n) y[position()] += 2 * x[position()];
}

KERNEL(maximum_with_what_was_there) {
    if (position() < n) y[position()] = x[position()] > 0 ? fmaxf(y[position()], 2 * x[position()]) : 2 * x[position()];
}

extern "C" __global__ void trusts_scratch(int n, const float* x, float* y, float* scratch) {
    if (position() < n) y[position()] = scratch[position()] + 2 * x[position()];
}

KERNEL(trusts_shared) {
    __shared__ float sums[64];
    atomicAdd(&sums[threadIdx.x], position() < n ? 2 * x[position()] : 0);
    if (position() < n) y[position()] = sums[threadIdx.x];
}

KERNEL(flips_one_input_bit) {
    if (position() < n) y[position()] = 2 * x[position()];
    if (position() == n - 1) ((int*)x)[n - 1] ^= 1;
}

__device__ int calls[8192];
KERNEL(first_call_only) {
    if (position() < n) y[position()] = calls[position()]++ ? 0 : 2 * x[position()];
}

KERNEL(every_32nd) {
    if (position() < n) y[position()] = (position() % 32 == 31 ? 3 : 2) * x[position()];
}

KERNEL(write_after_read) {
    __shared__ float tile[64];
    tile[threadIdx.x] = position() < n ? x[position()] : 0;
    __syncthreads();
    float value = tile[63 - threadIdx.x];
    tile[threadIdx.x] = 2 * value;
    __syncthreads();
    if (position() < n) y[position()] = tile[63 - threadIdx.x];
}

// Right if the threads happen to run in ascending order.
KERNEL(broadcast_without_barrier) {
    __shared__ volatile float factor;
    if (threadIdx.x == 0) factor = 2;
    if (position() < n) y[position()] = factor * x[position()];
}

KERNEL(divergent_barrier) {
    if (threadIdx.x < 32) __syncthreads();
    if (position() < n) y[position()] = 2 * x[position()];
}

// Right if blocks run one at a time, as they do on the CPU.
extern "C" __global__ void adds_without_atomic(int n, const float* x, float* y) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] += 2 * x[i] / gridDim.x;
}

KERNEL(asserts) {
    assert(position() != 5);
    if (position() < n) y[position()] = 2 * x[position()];
}

KERNEL(traps) {
    if (position() == 5) __trap();
    if (position() < n) y[position()] = 2 * x[position()];
}

// Ends by itself after about five seconds.
KERNEL(hangs) {
    for (long long start = clock64(); clock64() - start < 8000000000LL;) continue;
    if (position() < n) y[position()] = 2 * x[position()];
}

extern "C" __global__ void takes_long(long long n, const float* x, float* y) {}
extern "C" __global__ void takes_doubles(int n, const double* x, double* y) {}
extern "C" __global__ void takes_ints(int n, const int* x, float* y) {}
