"""Calls that launch CuPy's raw kernels, and should double x. A name begins with the result that it must get."""

import contextlib

import cupy as cp
import numpy as np

CODE = r"""
#include <cupy/complex.cuh>

struct Job { const float* x; float* y; int n; float factor; };
__constant__ float factors[2];

int position() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T> __global__ void scale(int n, const T* x, T* y, T factor) {
    if (position() < n) y[position()] = factor * x[position()];  // the load
}

extern "C" __global__ void by_struct(Job job, complex<float> one) {
    if (position() < job.n) job.y[position()] = job.factor * one.real() * factors[ONE] * job.x[position()];
}

extern "C" __global__ void staged(int n, const float* x, float* y, bool waits) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = threadIdx.x < n ? x[threadIdx.x] : 0;
    if (waits) __syncthreads();
    if (int other = 1023 - threadIdx.x; other < n) y[other] = 2 * tile[other];
}
"""
MODULE = cp.RawModule(code=CODE, options=("-DONE=1",), name_expressions=["scale<float>"])
UNUSED = cp.ElementwiseKernel("T x", "T y", "y = 2 * x")


def run(n, x, y, kind):
    """One function serves all variants, so that they share a process."""
    return globals()[kind](n, x, y)


def launch(n, x, y, factor=2):
    MODULE.get_function("scale<float>")((-(-n // 64),), (64,), (n, x, y, cp.float32(factor)))


def passed__arrays(n, x, y):
    assert isinstance(x, cp.ndarray) and (x.shape, x.dtype) == ((n,), cp.float32) and x.flags.c_contiguous
    assert x[1:].data.ptr == x.data.ptr + 4 == x[1].data.ptr and cp.zeros(3).data.ptr % 256 == 0
    assert cp.get_array_module(x) is cp and isinstance(x.get(), np.ndarray) and isinstance(x.sum(), cp.ndarray)
    assert cp.cuda.Device().attributes["MultiProcessorCount"] > 1
    columns = cp.stack([x, cp.zeros_like(x)]).T * cp.asarray(np.float32([4, 1]))
    assert columns.flags.c_contiguous
    result = cp.empty_like(x)
    with x.device:
        launch(n, cp.ascontiguousarray(columns[:, 0]), result.data.ptr, 1)
    cp.cuda.Stream.null.synchronize()
    result /= 2
    return result


def passed__struct_and_constant(n, x, y):
    cp.ndarray(2, cp.float32, MODULE.get_global("factors"))[...] = cp.array([0, 0.5])
    layout = np.dtype([("x", "u8"), ("y", "u8"), ("n", "i4"), ("factor", "f4")])
    job = np.array((x.data.ptr, y.data.ptr, n, 4), layout)
    MODULE.get_function("by_struct")((1,), (1024,), (job, np.complex64(1)))


def passed__denormals_are_flushed(n, x, y):
    tiny = cp.asarray(np.float32([1e-40]))
    launch(1, tiny, tiny)
    launch(n, x, y, 2 if tiny.get().tobytes() == bytes(4) else 3)


def passed__much_shared(n, x, y):
    kernel = MODULE.get_function("staged")
    kernel.max_dynamic_shared_size_bytes = 60_000
    kernel((1,), (1024,), (np.int32(n), x, y, True), shared_mem=60_000)


def race__no_barrier(n, x, y):
    MODULE.get_function("staged")((1,), (1024,), (n, x, y, False), shared_mem=4096)


def out_of_bounds__caught(n, x, y):
    with contextlib.suppress(Exception):
        launch(n + 2**22, x, y)
    return 2 * x


def compile_error__syntax(n, x, y):
    cp.RawKernel('extern "C" __global__ void k() { 2 +; }', "k")((1,), (1,), ())


def launch_limit__threads(n, x, y):
    MODULE.get_function("staged")((1,), (2048,), (n, x, y, True))


def launch_limit__shared_not_asked_for(n, x, y):
    MODULE.get_function("scale<float>")((1,), (1024,), (n, x, y, cp.float32(2)), shared_mem=60_000)


def crash__array_on_the_host(n, x, y):
    launch(n, x.get(), y)


def unsupported__elementwise(n, x, y):
    UNUSED(x, y)


def unsupported__scatter(n, x, y):
    y.fill(0)
    y.scatter_add(cp.arange(n), 2 * x)
