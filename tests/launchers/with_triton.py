"""Calls that launch Triton kernels, and should double x. A name begins with the result that it must get."""

import contextlib

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = triton.runtime.driver.active.get_active_torch_device()


def run(n, x, y, kind):
    """One function serves all variants, so that they share a process."""
    return globals()[kind](n, x, y)


@triton.jit
def scale(source, target, count, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + i, mask=i < count)  # the load
    tl.store(target + i, values * factor, mask=i < count)


def launch(source, target, count, factor=2.0):
    return scale[(triton.cdiv(count, 64),)](source, target, count, factor, BLOCK=64)


def passed__like_a_library(n, x, y):
    assert x.is_cuda and x.device == DEVICE and torch.cuda.is_available()
    assert not x.cpu().is_cuda and torch.ones(1).device.type == "cpu" and torch.ones(1).to(x).is_cuda
    assert torch.cuda.get_device_properties(x.device).multi_processor_count > 1
    assert torch.cuda.get_device_capability() >= (7, 0)
    first, second = torch.empty(n, device="cuda"), x.new_empty(n)
    warm = scale.warmup(x, first, n, 1.0, BLOCK=64, grid=(1,))
    warm._init_handles()
    assert 0 < warm.n_regs < 256
    with torch.cuda.device(x.device):
        warm[(triton.cdiv(n, 64), 1, 1)](x, first, n, 4.0, 64)
        launch(first, second, n, 0.5)
    torch.cuda.synchronize()
    return second


def passed__in_place_with_spare_threads(n, x, y):
    launch(y.copy_(x), y, n)


@triton.jit
def through_table(table, count, BLOCK: tl.constexpr):
    source = tl.load(table).to(tl.pointer_type(tl.float32))
    scale(source, tl.load(table + 1).to(tl.pointer_type(tl.float32)), count, 2.0, BLOCK)


def passed__pointers_in_a_tensor(n, x, y):
    copy = x.clone()
    through_table[(1,)](torch.tensor([copy.data_ptr(), y.data_ptr()], device=DEVICE), n, BLOCK=1024)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64, 128)], key=["count"])
@triton.heuristics({"FACTOR": lambda arguments: 2.0})
@triton.jit
def tuned(source, target, count, FACTOR: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 32)
    scale(source, target, count, FACTOR, BLOCK)


def passed__autotuned(n, x, y):
    tuned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, n)


@triton.jit
def described(from_host, source, target, count):
    start = tl.program_id(0) * 256
    from_kernel = tl.make_tensor_descriptor(source, [count], [1], [256])
    i = start + tl.arange(0, 256)
    tl.store(target + i, from_host.load([start]) + from_kernel.load([start]), mask=i < count)


def passed__tensor_descriptors(n, x, y):
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    described[(triton.cdiv(n, 256),)](TensorDescriptor.from_tensor(x, [256]), x, y, n)


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x

    @staticmethod
    def backward(context, gradient):
        launch(gradient, result := torch.empty(gradient.shape, device="cuda"), len(gradient))
        return result


def passed__backward(n, x, y):
    leaf = torch.zeros_like(x, requires_grad=True)
    return torch.autograd.grad(Doubling.apply(leaf), leaf, x)[0]


@torch.library.custom_op("launchers::double", mutates_args=(), device_types="cuda")
def operator(x: torch.Tensor) -> torch.Tensor:
    assert x.is_cuda
    passed__pointers_in_a_tensor(len(x), x, result := torch.empty(x.shape, device="cuda"))
    return result


@operator.register_kernel("cpu")
def _(x):
    return 3 * x


def passed__custom_operator(n, x, y):
    return torch.ops.launchers.double(x)


def mismatch__wrong_factor(n, x, y):
    launch(x, y, n, 3.0)


def mismatch__trusts_a_temporary(n, x, y):
    partial = torch.empty_like(x)
    launch(x, partial, n - 2)
    y.copy_(partial + (torch.arange(n, device=DEVICE) >= n - 2) * 2 * x)


def out_of_bounds__caught(n, x, y):
    with contextlib.suppress(Exception):
        launch(x, y, n + 2**22)
    return 2 * x


def out_of_bounds__in_a_temporary(n, x, y):
    launch(x, torch.empty(n - 1, device=DEVICE), n)
    launch(x, y, n)


@triton.jit
def accumulate(source, target, count, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(target + i, mask=i < count) + tl.load(source + i, mask=i < count), mask=i < count)


def race__between_programs(n, x, y):
    accumulate[(2,)](x, y.zero_(), n, BLOCK=1024)


@triton.jit
def reversed_twice(source, between, target, count):
    i = tl.arange(0, 1024)
    tl.store(between + 1023 - i, tl.load(source + i, mask=i < count))
    tl.store(target + 1023 - i, 2 * tl.load(between + i), mask=1023 - i < count)


def race__within_a_program(n, x, y):
    reversed_twice[(1,)](x, x.new_zeros(1024), y, n)


@triton.jit
def misspelt(target):
    tl.store(target, unknown)  # noqa: F821


def compile_error__unknown_name(n, x, y):
    misspelt[(1,)](y)


def launch_limit__grid(n, x, y):
    scale[(1, 2**16)](x, y, n, 2.0, BLOCK=64)


def crash__tensor_on_the_host(n, x, y):
    launch(x, torch.empty(n), n)


def unsupported__launches_nothing(n, x, y):
    return 2 * x


def unsupported__second_stream(n, x, y):
    with torch.cuda.stream(torch.cuda.Stream()):
        launch(x, y, n)
    torch.cuda.synchronize()


def baseline(x):
    return torch.add(x, x)
