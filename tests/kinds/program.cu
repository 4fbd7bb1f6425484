// A whole program, as people write them. Its kernels give y = 2 x.
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>

#include <algorithm>
#include <cfloat>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

using namespace std;
using namespace std::chrono;
using Samples = std::vector<float>;

#define CHECK(call)                                      \
    do {                                                 \
        if ((call) != cudaSuccess) { puts("}"); exit(1); } \
    } while (0)
#define BOTH __host__ __device__

int n = 1 << 20;
static float *x, *y;
const char* names[] = {"a {", R"(b })"};
const std::string title = "twice";
const int block = 64;
enum Mode { quick, careful };

constexpr int halved(int value) { return value / 2; }

struct Timer {
    steady_clock::time_point start = steady_clock::now();
    double seconds() const { return duration<double>(steady_clock::now() - start).count(); }
};

struct Span {
    const float* data;
    int64_t size;
    explicit Span(const Samples& values) : data{values.data()}, size(values.size()) {}
    BOTH Span(const float* data, int64_t size) : data{data}, size{size} {}
    void print() const { printf("%ld\n", long(size)); }
    bool operator==(const Span& other) const;
    BOTH float operator()(int64_t i) const { return data[std::min(i, size - 1)]; }
};
bool Span::operator==(const Span& other) const { return std::equal(data, data + size, other.data); }

struct Doubling { static constexpr float factor = halved(4); };  // which only the suite and host code name

void warm_up() {
#define LATE 1.0f
#pragma omp parallel for
    for (int i = 0; i < 1'000; ++i) CHECK(cudaDeviceSynchronize());
}

namespace ops {
#if defined(NARROW)
template <class Rule> __global__ void twice(int n, const float* x, float* y) {
#else
template <class Rule, Mode = careful> __global__ void __launch_bounds__(block) twice(int n, const float* x, float* y) {
#endif
    uint32_t i = blockIdx.x * block + threadIdx.x;
    float value = fminf(fmaxf(Span(x, n)(i), -INFINITY), FLT_MAX) * LATE * std::sqrt(1.0f);
    if (i < uint(n) && value < std::numeric_limits<float>::max() && M_PI > 3) y[i] = Rule::factor * value;
}

template <class Rule> void launch(cudaStream_t stream = nullptr) { twice<Rule><<<n / block, block, 0, stream>>>(n, x, y); }
#define INSTANTIATE(Rule) template void launch<Rule>(cudaStream_t);
INSTANTIATE(Doubling)
}  // namespace ops

#if 0
it's not even C++ {
#endif

__constant__ float2 scale;
struct Job { int n; const float* x; float* y; };
static __global__ void scaled(Job job) {
    int i = blockIdx.x * block + threadIdx.x;
    if (i < job.n) job.y[i] = scale.y * job.x[i];
}

extern "C" {
void run() { ops::launch<Doubling>(); }
}

int main() {
    Timer timer;
    CHECK(cudaMalloc(&x, n * sizeof(float)));
    run();
    scaled<<<1, block>>>({0, x, y});
    printf("%s: %f\n", title.c_str(), timer.seconds());
}
