"""Inputs of the sum layer."""

from typing import Any

import numpy as np
import reference
import torch


def circuit(rng: np.random.Generator, NB: int, CB: int, E: int, K: int, Kc: int) -> dict[str, Any]:
    """E distinct edge blocks in any order, at least one for each node block, with weights that sum to 1 per node."""
    first = np.arange(NB) * CB + rng.integers(CB, size=NB)
    others = rng.permutation(np.setdiff1d(np.arange(NB * CB), first))[: E - NB]
    edge_node, edge_child = np.divmod(rng.permutation(np.concatenate([first, others])), CB)
    theta = rng.random((E, K, Kc)) + 0.01
    totals = np.zeros((NB, K))
    np.add.at(totals, edge_node, theta.sum(2))
    return {"edge_node": edge_node, "edge_child": edge_child, "theta": theta / totals[edge_node, :, None]}


def _spiked(rng: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """With -inf and -1e4 strewn in, and a first sample that is -inf throughout."""
    values = np.where(rng.random(values.shape) < 0.3, rng.choice([-np.inf, -1e4], values.shape), values)
    values[..., 0] = -np.inf
    return values


def layer(
    rng: np.random.Generator, T: int, TF: int, NB: int, CB: int, E: int, K: int, Kc: int, R: int, B: int, data: str
) -> dict[str, Any]:
    """With `data` = "random" every float array is left to its `init`, which draws it on the GPU.

    Otherwise log_s1 and the saved logarithms are the true ones of x, U and V. "tiny" puts x near -300, and
    "extreme" adds -inf and -1e4 to that.
    """
    arrays = circuit(rng, NB, CB, E, K, Kc)
    if data == "random":
        return arrays
    x = rng.normal(-3 if data == "exact" else -300, 1, (T, CB * Kc, B))
    U, V = (rng.normal(-1, 1, (T, E, size, R, B))[:TF] for size in (Kc, K))
    if data == "extreme":
        x, U, V = (_spiked(rng, values) for values in (x, U, V))
    return with_logarithms(arrays | {"x": x, "U": U, "V": V}, NB)


def with_logarithms(arrays: dict[str, Any], NB: int) -> dict[str, Any]:
    names = ("theta", "x", "U", "V", "edge_node", "edge_child")
    theta, x, U, V, edge_node, edge_child = (torch.from_numpy(arrays[name]) for name in names)
    log_s1 = reference.ordinary_layer(theta, x, edge_node, edge_child, NB)
    logs = reference.saved(x, U, V, log_s1, edge_node, edge_child)
    return arrays | {"log_s1": log_s1} | {name: log.expand(len(x), *log.shape[1:]) for name, log in logs.items()}


def gated_layer(
    rng: np.random.Generator, NB: int, CB: int, E: int, K: int, Kc: int, B: int, data: str = "random"
) -> dict[str, Any]:
    extreme = {"x": _spiked(rng, rng.normal(-300, 1, (CB * Kc, B)))} if data == "extreme" else {}
    return circuit(rng, NB, CB, E, K, Kc) | extreme
