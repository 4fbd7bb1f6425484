// A planted fault: choosing the derivative by a[n] == i alone counts d/dA twice, and d/dB never, when a[n] == b[n].
#include "gates.cuh"

extern "C" __global__ void grad_x(int I, int S, const float* x, const int* a, const int* b, const float* w,
                                  const int* fan_start, const int* fan_gate, const float* grad_y, float* out) {
    int s = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
    if (s >= S || i >= I) return;
    float sum = 0.f;
    for (int p = fan_start[i]; p < fan_start[i + 1]; ++p) {
        int n = fan_gate[p];
        bool by_A = a[n] == i;
        sum += grad_y[n * S + s] * mixture_slope(w + 16 * n, by_A, x[(by_A ? b[n] : a[n]) * S + s]);
    }
    out[i * S + s] = sum;
}
