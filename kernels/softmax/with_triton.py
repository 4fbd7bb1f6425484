"""Softmax in Triton: one program holds a whole row, padded to a power of two."""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _row(x, y, cols, width: tl.constexpr):  # type: ignore[no-untyped-def]  # Triton reads annotations
    j = tl.arange(0, width)
    at = tl.program_id(0).to(tl.int64) * cols + j
    values = tl.load(x + at, mask=j < cols, other=-float("inf"))
    weights = tl.exp(values - tl.max(values, axis=0))
    tl.store(y + at, weights / tl.sum(weights, axis=0), mask=j < cols)


def softmax(x: torch.Tensor, y: torch.Tensor, rows: int, cols: int, warps: int) -> None:
    _row[(rows,)](x, y, cols, width=triton.next_power_of_2(cols), num_warps=warps)
