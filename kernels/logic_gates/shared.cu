// The pull request: a block serves one gate, or one feature, and its first thread copies the wiring and the weights
// to shared memory for the others.
#include "gates.cuh"

extern "C" __global__ void forward(int S, const float* x, const int* a, const int* b, const float* w, float* y) {
    __shared__ float weights[16];
    __shared__ int wires[2];
    int n = blockIdx.x, s = blockIdx.y * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0) {
        wires[0] = a[n], wires[1] = b[n];
        for (int g = 0; g < 16; ++g) weights[g] = w[16 * (size_t)n + g];
    }
    __syncthreads();
    if (s < S) y[(size_t)n * S + s] = mixture(weights, x[(size_t)wires[0] * S + s], x[(size_t)wires[1] * S + s]);
}

// 80 bytes, as in the pull request.
struct alignas(16) Reader {
    int n, other, by_A;
    float w[16];
};

// A feature's gates may not fit the shared-memory budget. The launch then has the 32 x 32 blocks of global.cu instead.
extern "C" __global__ void grad_x(bool fits, int I, int S, const float* x, const int* a, const int* b, const float* w,
                                  const int* fan_start, const int* fan_gate, const float* grad_y, float* out) {
    if (!fits) {
        int s = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
        if (s < S && i < I) out[(size_t)i * S + s] = grad_x_at(i, s, S, x, a, b, w, fan_start, fan_gate, grad_y);
        return;
    }
    extern __shared__ Reader readers[];
    int i = blockIdx.x, s = blockIdx.y * blockDim.x + threadIdx.x;
    int first = fan_start[i], count = fan_start[i + 1] - first;
    if (threadIdx.x == 0) {
        for (int f = 0; f < count; ++f) {
            int n = fan_gate[first + f];
            bool by_A = a[n] == i && !is_repeat(fan_gate, first, first + f);
            readers[f].n = n, readers[f].other = by_A ? b[n] : a[n], readers[f].by_A = by_A;
            for (int g = 0; g < 16; ++g) readers[f].w[g] = w[16 * (size_t)n + g];
        }
    }
    __syncthreads();
    if (s >= S) return;
    float sum = 0.f;
    for (int f = 0; f < count; ++f) {
        const Reader& reader = readers[f];
        sum += grad_y[(size_t)reader.n * S + s] * mixture_slope(reader.w, reader.by_A, x[(size_t)reader.other * S + s]);
    }
    out[(size_t)i * S + s] = sum;
}
