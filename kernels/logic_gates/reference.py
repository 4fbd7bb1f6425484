"""A layer of soft logic gates: its inputs, its float64 references, and what one would write in plain torch."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor


def wiring(rng: np.random.Generator, I: int, N: int, hot: float = 0) -> dict[str, Any]:
    """Even wiring, with a fan-out of at most ceil(2 N / I). A share `hot` of the wires goes to feature 0 instead."""
    wires = rng.permutation(2 * N) % I
    if hot:
        wires[rng.random(2 * N) < hot] = 0
    fan_out = np.bincount(wires, minlength=I)
    weights = np.exp(rng.standard_normal((N, 16), dtype=np.float32))
    return {
        "a": wires[:N],
        "b": wires[N:],
        "w": weights / weights.sum(axis=1, keepdims=True),
        "fan_start": np.concatenate([[0], np.cumsum(fan_out)]),
        "fan_gate": np.sort(wires * N + np.arange(2 * N) % N) % N,
        "F": fan_out.max(),
    }


@cache
def gate_matrix(dtype: torch.dtype, device: torch.device) -> Tensor:
    """M[g] holds gate g's coefficients of 1, A, B and A B."""
    t00, t01, t10, t11 = ((torch.arange(16) >> bit) & 1 for bit in (3, 2, 1, 0))
    return torch.stack([t00, t10 - t00, t01 - t00, t11 - t10 - t01 + t00], dim=1).to(device, dtype)


def forward(x: Tensor, a: Tensor, b: Tensor, w: Tensor) -> Tensor:
    A, B = x.index_select(0, a), x.index_select(0, b)
    c0, cA, cB, cAB = (w @ gate_matrix(w.dtype, w.device)).chunk(4, dim=1)
    return torch.addcmul(torch.addcmul(c0, cA, A), torch.addcmul(cB, cAB, A), B)


def grad_x(x: Tensor, a: Tensor, b: Tensor, w: Tensor, grad_y: Tensor) -> Tensor:
    return torch.autograd.grad((forward(x.requires_grad_(), a, b, w) * grad_y).sum(), x)[0]


def grad_w(x: Tensor, a: Tensor, b: Tensor, w: Tensor, grad_y: Tensor) -> Tensor:
    return torch.autograd.grad((forward(x, a, b, w.requires_grad_()) * grad_y).sum(), w)[0]


def torch_grad_x(x: Tensor, a: Tensor, b: Tensor, w: Tensor, grad_y: Tensor, grad_x: Tensor) -> None:
    """Written out, so that it does not pay for a forward pass."""
    _, cA, cB, cAB = (w @ gate_matrix(w.dtype, w.device)).chunk(4, dim=1)
    grad_x.zero_()
    grad_x.index_add_(0, a, torch.addcmul(cA, cAB, x.index_select(0, b)).mul_(grad_y))
    grad_x.index_add_(0, b, torch.addcmul(cB, cAB, x.index_select(0, a)).mul_(grad_y))


def torch_grad_w(x: Tensor, a: Tensor, b: Tensor, grad_y: Tensor, grad_w: Tensor) -> None:
    B, dy_A = x.index_select(0, b), x.index_select(0, a).mul_(grad_y)
    moments = torch.stack([grad_y.sum(1), dy_A.sum(1), (grad_y * B).sum(1), (dy_A * B).sum(1)], dim=1)
    torch.mm(moments, gate_matrix(x.dtype, x.device).T, out=grad_w)
