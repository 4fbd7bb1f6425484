import torch
import triton
import triton.language as tl


@triton.jit
def _twice(x, y):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + offsets, 2 * tl.load(x + offsets))


def scale(x: torch.Tensor, y: torch.Tensor, launches: int) -> None:
    """The length is a multiple of 1024."""
    for _ in range(launches):
        _twice[(x.numel() // 1024,)](x, y)
