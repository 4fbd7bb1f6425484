"""The host's side of the filter: groups, weight order, tiles, the schedule of its scalars, and a state to start from.

Networks are written as their layer widths, inputs first: "27x25x25x1+30x25x25x1" is two of them.
"""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np


def _layers(networks: str) -> list[list[tuple[int, int]]]:
    return [list(itertools.pairwise(map(int, network.split("x")))) for network in networks.split("+")]


@cache
def group_sizes(networks: str, level: str) -> tuple[int, ...]:
    nets = _layers(networks)
    layers = [(i + 1) * o for net in nets for i, o in net]
    sizes = {
        "global": [sum(layers)],
        "element": [sum((i + 1) * o for i, o in net) for net in nets],
        "layer": layers,
        "node": [i + 1 for net in nets for i, o in net for _ in range(o)],
        "full": [1] * sum(layers),
    }
    return tuple(sizes[level])


def old_index(networks: str) -> np.ndarray:
    """The old position of the weight at each neuron-grouped position. A layer's old order is the transpose."""
    layers = [layer for net in _layers(networks) for layer in net]
    firsts = itertools.accumulate(((i + 1) * o for i, o in layers), initial=0)
    pieces = [
        first + np.arange((i + 1) * o).reshape(i + 1, o).T.ravel()
        for first, (i, o) in zip(firsts, layers, strict=False)
    ]
    return np.concatenate(pieces)


@cache
def tables(networks: str, level: str, DEEP: int) -> dict[str, Any]:
    sizes = np.array(group_sizes(networks, level))
    start, offset = (np.concatenate([[0], np.cumsum(counts)]) for counts in (sizes, sizes**2))

    def tiles(height: int, width: int) -> list[tuple[int, ...]]:
        return [
            (start[g], size, offset[g], row << 16 | column)
            for g, size in enumerate(sizes)
            for row in range(0, size, height)
            for column in range(0, size, width)
        ]

    wide, square = tiles(DEEP, 256), tiles(64, 64)  # as in tiled.cu
    arrays = {"start": start, "offset": offset, "old_index": old_index(networks), "wide": wide, "square": square}
    return arrays | {"n": start[-1], "G": len(sizes), "Q": offset[-1], "WIDE": len(wide), "SQUARE": len(square)}


def state(rng: np.random.Generator, networks: str, level: str, DEEP: int) -> dict[str, Any]:
    """P as it is a few steps after Id / 0.01: symmetric, positive definite, and with every element in use."""
    blocks = []
    for size, run in itertools.groupby(group_sizes(networks, level)):
        learnt = rng.normal(size=(len(list(run)), size, 2))
        learnt *= 6 / np.linalg.norm(learnt, axis=1, keepdims=True)
        first, second = (learnt[:, :, None, k] * learnt[:, None, :, k] for k in range(2))
        first += second
        first.reshape(len(learnt), -1)[:, :: size + 1] -= 100
        blocks.append(-first.ravel())
    return tables(networks, level, DEEP) | {"P": np.concatenate(blocks)}


def schedule(
    *,
    q0: float,
    qtau: float,
    qmin: float,
    eta0: float,
    etatau: float,
    etamax: float,
    lambda0: float,
    nu: float,
    fading: bool,
) -> Iterator[dict[str, float]]:
    """rho, lam and q for each step in turn. They advance once a step, whatever the number of groups."""
    q, eta, lam = q0, eta0, lambda0
    while True:
        eta *= math.exp(etatau) if eta < etamax else 1
        yield {"rho": lam, "lam": lam, "q": q} if fading else {"rho": 1 / eta, "lam": 1.0, "q": q}
        lam = nu * lam + 1 - nu
        q *= math.exp(-qtau) if q > qmin else 1
