// Kernels, y = 2 x, that get their values through structs, vectors and device variables.
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < (n))

struct Strided { const float* __restrict__ data; long long step; };
struct Job {
    bool negate;
    double factors[2];
    Strided in, spare[2];
    short length;
    float* out;
};
__global__ void by_struct(const Job job) {
    EACH(i, job.length) job.out[i] = (job.negate ? -1 : 1) * job.factors[1] * job.spare[1].step * job.in.data[i * job.in.step];
}
__global__ void by_vector(char pad, float2 line, dim3 size, const float* x, float* y) { EACH(i, size.y) y[i] = line.y * x[i] + line.x; }

__constant__ float weights[4];
namespace settings { static __constant__ Job job; }
__device__ float factor;
__device__ const float fixed = 2;
__device__ float* target;
__device__ char odd;  // so that what follows is not aligned for vectors
__device__ float result[1001];
__device__ int next;

__global__ void from_constant(int n, const float* x, float* y) { EACH(i, n) y[i] = 2 * weights[3] * x[i]; }
__global__ void from_struct() { EACH(i, settings::job.length) settings::job.out[i] = settings::job.factors[0] * settings::job.in.data[i]; }
__global__ void from_scalars(int n, const float* x) { EACH(i, n) target[i] = factor * x[i]; }
__global__ void to_variable(int n, const float* x) { EACH(i, n) result[i] = 2 * x[i] + odd; }
__global__ void from_queue(int n, const float* x, float* y) {
    for (int i; (i = atomicAdd(&next, 1)) < n;) y[i] = 2 * x[i];
}

__global__ void strided(int n, int step, const float* x, float* y) { EACH(i, n) y[i * step] = 2 * x[i * step]; }
__global__ void writes_a_gap(int n, int step, const float* x, float* y) { EACH(i, n) y[i * step] = 2 * x[i * step], y[1] = 0; }
__global__ void pairs(int n, const float2* x, float* y) { EACH(i, n / 2) { float2 v = x[i]; y[2 * i] = 2 * v.x, y[2 * i + 1] = 2 * v.y; } }
