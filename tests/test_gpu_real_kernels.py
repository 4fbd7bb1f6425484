"""What real kernels and calls need of the timer, and of a large GPU."""

import pytest
from support import TIMED_SUITE, run, write_suite

pytestmark = pytest.mark.gpu

KERNELS = """\
#include <cooperative_groups.h>
#define TWICE(name, first) \\
    __global__ void name(int n, const float* x, float* y) { \\
        first; \\
        for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = factor * x[i]; \\
    }
__constant__ float factor = 2;
TWICE(twice, )
TWICE(together, cooperative_groups::this_grid().sync())
__device__ int before, tickets[5];
// Traps unless the variable is restored for every launch.
TWICE(counts, if (threadIdx.x == 0 && atomicAdd(&tickets[0], 1) >= gridDim.x + before) __trap())
"""
VARIANTS = """\
  constant: {launch: {<<: *launch, globals: {factor: 2}}}
  cooperative: {launch: {<<: *launch, kernel: together, grid: gpu.sm_count, cooperative: true}}
  cluster: {where: gpu.cc >= 90 and n > 100, launch: {<<: *launch, cluster: 2}}
  counts:
    reference: reference.py:counted
    args: {tickets: {dtype: int32, shape: 5, role: inout, init: zeros}}
    launch: {<<: *launch, kernel: counts, grid: 8, globals: {tickets: tickets}}
  call: {call: "reference.py:twice"}
  slow: {call: "reference.py:slow"}
  aside: {call: "streams.py:aside"}
  forked: {call: "streams.py:forked"}
"""
REFERENCE = """\
import torch


def twice(x):
    return 2 * x


def counted(x):
    return {"y": 2 * x, "tickets": [8, 0, 0, 0, 0]}


def slow(x, y):
    torch.cuda._sleep(200_000)
    torch.mul(x, 2, out=y)
"""
STREAMS = """\
import torch
from reference import slow

side = torch.cuda.Stream()


def aside(x, y):
    with torch.cuda.stream(side):
        slow(x, y)


def forked(x, y):
    torch.mul(x, 2, out=torch.empty_like(y))
    aside(x, y)
"""
HUGE = """\
source: kernel.cu
reference: reference.py:flipped
cases:
  check: {n: 2**31 + 1001}
args:
  x: {dtype: uint8, shape: n}
  y: {dtype: uint8, shape: n, role: out}
variants:
  whole: {launch: &launch {kernel: flip, grid: 4096, block: 256, args: [n, x, y]}}
  short: {launch: {<<: *launch, args: [2**31, x, y]}}
"""
FLIP = """\
__global__ void flip(size_t n, const unsigned char* x, unsigned char* y) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] ^ 1;
}
"""


@pytest.mark.parametrize("timer", ["cupti", "events"])
def test_special_launches_and_side_streams_are_timed_whole(tmp_path, timer):
    suite = write_suite(tmp_path, TIMED_SUITE + VARIANTS, KERNELS, REFERENCE)
    (tmp_path / "streams.py").write_text(STREAMS)
    finished = run(suite, "--timer", timer, "-k", "n > 100", device="cuda")
    assert finished.results() == {"passed"}, finished.output
    times = {cell["variant"]: cell["time"]["median"] for cell in finished.cells}
    assert times["constant"] < 1.2 * times["plain"]  # setting a variable is not timed
    assert times["slow"] > 5 * times["call"]
    for variant in ("aside", "forked"):
        assert 0.9 * times["slow"] < times[variant] < 1.5 * times["slow"]


def test_an_array_of_more_than_two_billion_elements_is_checked_to_its_end(tmp_path):
    finished = run(
        write_suite(tmp_path, HUGE, FLIP, "import torch\ndef flipped(x):\n    return x ^ 1\n"), device="cuda"
    )
    if "out_of_memory" in finished.results():
        pytest.skip("needs about 50 GB of GPU memory")
    assert [cell["reason"] for cell in finished.cells] == [None, "unwritten"], finished.output
    assert "at the end (y[2147483648:2147484649])" in finished.cells[1]["message"]


def test_the_example_times_cuda_triton_and_torch():
    pytest.importorskip("triton")
    finished = run("softmax", device="cuda")
    assert finished.results() == {"passed"}, finished.output
    assert {cell["variant"] for cell in finished.cells if cell["time"]} == {"cuda", "triton", "torch"}
