// Sums and other rounding-sensitive kernels, right and wrong. One thread serves a row.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float as_half(float x) { return __half2float(__float2half(x)); }
__device__ float as_tf32(float x) { return __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1fffu); }

enum How { FORWARD, BACKWARD, KAHAN, BY_SIGN, DROPS_LAST, TF32, HALF_OPERANDS, HALF_ACCUMULATOR };

template <int HOW, typename T, typename Out>
__global__ void dot(int n, const T* a, const T* b, Out* y) {
    a += blockIdx.x * n, b += blockIdx.x * n;
    float sum = 0, lost = 0;
    for (int pass = 0; pass < (HOW == BY_SIGN ? 2 : 1); ++pass) {
        for (int k = 0; k < n - (HOW == DROPS_LAST); ++k) {
            float p = a[HOW == BACKWARD ? n - 1 - k : k], q = b[HOW == BACKWARD ? n - 1 - k : k];
            if (HOW == TF32) p = as_tf32(p), q = as_tf32(q);
            if (HOW == HALF_OPERANDS) p = as_half(p), q = as_half(q);
            if (HOW == BY_SIGN && (p * q > 0) != pass) continue;
            float term = p * q - lost, next = sum + term;
            if (HOW == KAHAN) lost = (next - sum) - term;
            sum = HOW == HALF_ACCUMULATOR ? as_half(next) : next;
        }
    }
    y[blockIdx.x] = sum;
}

template <typename Sum>
__global__ void dot64(int n, const double* a, const double* b, double* y) {
    Sum sum = 0;
    for (int k = 0; k < n; ++k) sum += a[blockIdx.x * n + k] * b[blockIdx.x * n + k];
    y[blockIdx.x] = sum;
}

template <bool STABLE>
__global__ void variance(int n, const float* a, float* y) {
    a += blockIdx.x * n;
    float mean = 0, squares = 0;
    for (int k = 0; k < n; ++k) mean += a[k];
    mean /= n;
    for (int k = 0; k < n; ++k) squares += STABLE ? (a[k] - mean) * (a[k] - mean) : a[k] * a[k];
    y[blockIdx.x] = STABLE ? squares / n : squares / n - mean * mean;
}

template <bool STABLE>
__global__ void log_sum_exp(int n, const float* a, float* y) {
    a += blockIdx.x * n;
    float top = STABLE ? a[0] : 0, sum = 0;
    for (int k = 0; STABLE && k < n; ++k) top = fmaxf(top, a[k]);
    for (int k = 0; k < n; ++k) sum += __expf(a[k] - top);
    y[blockIdx.x] = top + logf(sum);
}

// Row r sums the first 1 + n / (r + 1)^3 of its terms: one long row among many short ones.
extern "C" __global__ void ragged_sum(int n, const float* a, float* y) {
    int r = blockIdx.x, length = min(n, 1 + n / ((r + 1) * (r + 1) * (r + 1)));
    float sum = 0;
    for (int k = 0; k < length; ++k) sum += a[r * n + k];
    y[r] = sum;
}
