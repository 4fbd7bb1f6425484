from typing import Any

import cupy

_SOURCE = """
extern "C" __global__ void twice(const float4* x, float4* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 v = x[i];
    y[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}
"""
_twice = cupy.RawKernel(_SOURCE, "twice")


def scale(x: Any, y: Any, launches: int) -> None:
    """The length is a multiple of 1024."""
    for _ in range(launches):
        _twice((x.size // 1024,), (256,), (x, y))
