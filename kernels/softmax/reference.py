"""Softmax along each row. As the reference this gets float64, and as a variant the data's own type."""

import torch


def softmax(x: torch.Tensor) -> torch.Tensor:
    return torch.softmax(x, dim=1)
