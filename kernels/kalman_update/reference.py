"""One step of a decoupled extended Kalman filter, in place. It is the reference and the torch variant alike."""

import itertools
from functools import cache

import torch
from structure import group_sizes
from torch import Tensor


@cache
def _runs(networks: str, level: str) -> list[tuple[int, int]]:
    """(count, size) of each run of equal groups, which one batched product serves."""
    return [(len(list(run)), size) for size, run in itertools.groupby(group_sizes(networks, level))]


def step(
    P: Tensor, w: Tensor, H: Tensor, xi: Tensor, rho: float, lam: float, q: float, networks: str, level: str
) -> dict[str, Tensor]:
    runs, m = _runs(networks, level), len(H)
    weights, covariances = ([count * size**power for count, size in runs] for power in (1, 2))
    blocks = [
        block.view(count, size, size) for block, (count, size) in zip(torch.split(P, covariances), runs, strict=True)
    ]

    def by_group(rows: Tensor) -> list[Tensor]:
        return [piece.unflatten(0, run) for piece, run in zip(torch.split(rows, weights), runs, strict=True)]

    X = H.new_empty(len(w), m)
    for block, H_g, X_g in zip(blocks, by_group(H.T), by_group(X), strict=True):
        torch.bmm(block, H_g, out=X_g)
    A = H @ X
    A.diagonal().add_(rho)
    K = X @ torch.linalg.inv_ex(A).inverse
    for block, K_g, X_g in zip(blocks, by_group(K), by_group(X), strict=True):
        block.baddbmm_(K_g, X_g.mT, beta=1 / lam, alpha=-1 / lam).diagonal(dim1=1, dim2=2).add_(q)
    return {"P": P, "w": w.addmv_(K, xi)}


def step_in_old_order(
    P: Tensor,
    w: Tensor,
    H: Tensor,
    xi: Tensor,
    rho: float,
    lam: float,
    q: float,
    old_index: Tensor,
    networks: str,
    level: str,
) -> dict[str, Tensor]:
    grouped = step(P, w.index_select(0, old_index), H.index_select(1, old_index), xi, rho, lam, q, networks, level)
    return {"P": P, "w": w.index_copy_(0, old_index.long(), grouped["w"])}
