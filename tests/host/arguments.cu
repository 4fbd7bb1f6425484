// A launcher of y = 2 * x that takes its arguments in every way. It is right only if all of them arrive.
#include <cuda_fp16.h>

#include <cassert>
#include <cstdint>

__global__ void scale(int n, float factor, const float* x, float* y) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = factor * x[i];
}

namespace ops {

enum class Mode { plain, fast };

struct Shape { int64_t sizes[2]; };
struct Problem { int repeats = 7; Shape shape; const float* x; dim3 tile; };

template <class T, int block>
void twice(Problem& problem, T* y, const void* null, __half half, Mode mode, bool flag, dim3 grid, const int* list,
           const Shape* shape, cudaStream_t stream, float factor = 2) {
    assert(problem.repeats == 7 && problem.shape.sizes[0] == 3 && problem.tile.y == 5 && problem.tile.z == 1);
    assert(!null && float(half) == 1.5f && mode == Mode::fast && flag && grid.y == 2 && grid.z == 1);
    assert(list[2] == 30 && shape->sizes[1] == 9);
    scale<<<1, block, 0, stream>>>(problem.shape.sizes[1], factor, problem.x, y);
}

void overloaded(size_t n, const double* x, double* y) { assert(false); }
void overloaded(size_t n, const float* x) { assert(false); }
void overloaded(size_t n, const float* x, float* y) { scale<<<1, 32>>>(n, 2, x, y); }

template <class T> void deduced(int n, const T* x, T* y) { overloaded(n, x, y); }
void deduced(int n, const void* x, void* y) { assert(false); }

void of_doubles(int n, const double* x, float* y) {}

}  // namespace ops
