// Kernels, y = 2 x, with defaults or arrays in their structs, and with overloads.
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < (n))

struct Gain { float value = 4; };
struct Halving {
    float value;
    __host__ __device__ constexpr Halving() : value(0.5f) {}
};
struct Vector {
    float x, y;
    __host__ __device__ Vector() {}
};
struct Base { bool periodic = true; };
struct Defaults : Base { int n; Gain gains[2]; Halving half; float offset; };
__global__ void defaults(Defaults d, const float* x, float* y) {
    EACH(i, d.n) y[i] = d.periodic * d.gains[1].value * d.half.value * x[i] + d.offset;
}

struct Built {
    int n;
    float gain;
    Vector shift;
    Built() : gain(2) {}
};
__global__ void built(Built b, const float* x, float* y) { EACH(i, b.n) y[i] = b.gain * x[i] + b.shift.y; }

struct Table { int n; float cells[7][143]; };
__global__ void table(Table t, float* y) { EACH(i, t.n) y[i] = 2 * t.cells[i / 143][i % 143]; }

namespace ops {
__global__ void twice(int n, const float* x, float* y);
__global__ void twice(int n, const int* x, float* y) { EACH(i, n) y[i] = x[i]; }
__global__ void twice(int n, const float* x, float* y) { EACH(i, n) y[i] = 2 * x[i]; }
__global__ void twice(int n, const void* x, float* y) { EACH(i, n) y[i] = 0; }
__global__ void twice(Built b, float* y, int step = 1) { EACH(i, b.n) y[i * step] = b.gain; }
__global__ void twice(int n, float gain, const float* x, float* y) { EACH(i, n) y[i] = gain * x[i]; }
__global__ void twice(int n, double gain, const float* x, float* y) { EACH(i, n) y[i] = -x[i]; }
#if defined(NEVER)
__global__ void twice(Undeclared u) {}
#endif
}
template <class T> __global__ void scale(int n, const T* x, T* y) { EACH(i, n) y[i] = 2 * x[i]; }
template <class T> __global__ void scale(int n, T gain, const T* x, T* y) { EACH(i, n) y[i] = gain * x[i]; }
template <int GAIN> __global__ void scale(int n, const float* x, float* y) { EACH(i, n) y[i] = GAIN * x[i]; }
