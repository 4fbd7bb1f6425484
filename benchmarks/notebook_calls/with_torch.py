import torch


def reference(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


def scale(x: torch.Tensor, y: torch.Tensor, launches: int) -> None:
    for _ in range(launches):
        torch.mul(x, 2, out=y)
