"""Adam with one second moment for each row. One function is both the float64 reference and the torch variant."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def lookups(rng: np.random.Generator, R: int, n: int, D: int, idle: int = 0) -> dict[str, Any]:
    """Distinct rows in any order. The first `idle` of them have no gradient, and must still change."""
    rows = {"rows": rng.choice(R, n, replace=False)}
    return rows | {"grad": rng.normal(size=(n, D)) * (np.arange(n) >= idle)[:, None]} if idle else rows


def adam(
    weights: Tensor,
    m1: Tensor,
    m2: Tensor,
    rows: Tensor,
    grad: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    step: int,
) -> dict[str, Tensor]:
    index = rows.long()
    second = torch.lerp(grad.square().mean(1), m2.index_select(0, index), beta2)
    first = torch.lerp(grad, m1.index_select(0, index), beta1)
    denominator = (second / (1 - beta2**step)).sqrt_().add_(eps).unsqueeze(1)
    decayed = weights.index_select(0, index).to(grad.dtype).mul_(1 - lr * weight_decay)
    updated = decayed.addcdiv_(first, denominator, value=-lr / (1 - beta1**step))
    return {
        "weights": weights.index_copy_(0, index, updated.to(weights.dtype)),
        "m1": m1.index_copy_(0, index, first),
        "m2": m2.index_copy_(0, index, second),
    }
