"""The filter table of a discrete-continuous convolution on the sphere, and the forms of it that the kernels read."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, Any]

LINES = 4  # as in lines.cu
THREADS = 256
HEAVY = 600  # entries. A group with more is spread over three times as many blocks


def quadrature(Hi: int, Wi: int) -> NDArray[np.float64]:
    """Clenshaw-Curtis weights, times the width of a cell."""
    m = Hi - 1
    colatitude, j = np.pi * np.arange(Hi) / m, np.arange(1, m // 2 + 1)[:, None]
    series = (np.where(2 * j == m, 1, 2) * np.cos(2 * j * colatitude) / (4 * j**2 - 1)).sum(0)
    weights: NDArray[np.float64] = np.where(np.arange(Hi) % m == 0, 1, 2) / m * (1 - series) * 2 * np.pi / Wi
    return weights


def _filters(r: NDArray[Any], bearing: NDArray[Any], nr: int, nf: int, cutoff: float) -> NDArray[Any]:
    """[K, ...] values at distance r. nf is 0 for filters that are the same in every direction."""

    def hat(u: NDArray[Any]) -> Any:
        return np.maximum(0, 1 - np.abs(u))

    rings = r * (nr + 1) / (2 * cutoff)
    if nf == 0:
        return np.stack([hat(rings - k) for k in range((nr + 1) // 2)])
    angles = [(bearing - 2 * np.pi * sector / nf + np.pi) % (2 * np.pi) - np.pi for sector in range(nf)]
    outer = [hat(rings - ring) * hat(angle * nf / (2 * np.pi)) for ring in range(1, (nr + 1) // 2) for angle in angles]
    return np.stack([hat(rings), *outer])


@cache
def build(Hi: int, Wi: int, Ho: int, nr: int, nf: int, cutoff: float | None = None) -> Arrays:
    """The non-zero entries, sorted by (ker, row, col), each run normalised against the quadrature."""
    cutoff = cutoff or np.pi / (Ho - 1)
    quad, colatitudes, longitude = quadrature(Hi, Wi), np.pi * np.arange(Hi) / (Hi - 1), 2 * np.pi * np.arange(Wi) / Wi
    rows = []
    for ho in range(Ho):
        to, near = np.pi * ho / (Ho - 1), np.flatnonzero(np.abs(colatitudes - np.pi * ho / (Ho - 1)) <= cutoff)
        ti = colatitudes[near, None]
        r = np.arccos(np.clip(np.cos(to) * np.cos(ti) + np.sin(to) * np.sin(ti) * np.cos(longitude), -1, 1))
        east, north = (
            np.sin(ti) * np.sin(longitude),
            np.cos(to) * np.sin(ti) * np.cos(longitude) - np.sin(to) * np.cos(ti),
        )
        values = _filters(r, np.pi + np.arctan2(east, north), nr, nf, cutoff)
        values[values < 1e-9] = 0  # a point on the edge of a filter, which rounding may put on either side
        values /= 1e-9 + (values * quad[near, None]).sum((1, 2), keepdims=True)
        k, hi, wi = np.nonzero(values)
        rows.append((k, np.full(len(k), ho), near[hi] * Wi + wi, values[k, hi, wi]))
    ker, row, col, val = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.lexsort((col, row, ker))
    return {"quad": quad, "psi_ker": ker[order], "psi_row": row[order], "psi_col": col[order], "psi_val": val[order]}


def _starts(sorted_keys: NDArray[Any], count: int) -> NDArray[Any]:
    return np.searchsorted(sorted_keys, np.arange(count + 1))


def _lines(source: Any, target: Any, shift: Any, value: Any, target_starts: Any, Wo: int) -> Arrays:
    """The table as: line `target` += value * (line `source`, rotated by shift). lines.cu describes the arrays.

    A source line is named by its first element, and a target line by its index in `target_starts`, [groups, 4].
    """
    group, span = target // 4, source.max() + 1
    used, line = np.unique(group * span + source, return_inverse=True)
    first_line = _starts(used // span, len(target_starts))
    stage_start = np.concatenate([[0], np.cumsum(-(-np.diff(first_line) // LINES))])
    slot = LINES * stage_start[used // span] + np.arange(len(used)) - first_line[used // span]
    stage_lines = np.full(LINES * stage_start[-1], -1)
    stage_lines[slot] = used % span
    places, entry = np.unique(slot[line] * Wo + shift, return_inverse=True)
    values = np.zeros((len(places), 4))
    np.add.at(values, (entry, target % 4), value)
    entry_start = _starts(places // (LINES * Wo), stage_start[-1])
    work = np.diff(entry_start[stage_start])
    tasks = [
        (g, first, per_thread, 0)
        for g in np.argsort(-work, kind="stable")
        for per_thread in [1 if work[g] > HEAVY or Wo <= THREADS else 3]
        for first in range(0, Wo, per_thread * THREADS)
    ]
    entries = np.stack([places // Wo % LINES * Wo, places % Wo], axis=1)
    arrays = (tasks, target_starts, stage_start, stage_lines, entry_start, entries, values)
    names = ("tasks", "targets", "stage_start", "stage_lines", "entry_start", "entries", "values")
    counts = {"TASKS": len(tasks), "GROUPS": len(target_starts), "STAGES": stage_start[-1], "ENTRIES": len(places)}
    return dict(zip(names, arrays, strict=True)) | counts


def _in_fours(starts: NDArray[Any]) -> NDArray[Any]:
    """Pads the last axis with -1, which stands for no line."""
    padding = [(0, 0)] * (starts.ndim - 1) + [(0, -starts.shape[-1] % 4)]
    return np.pad(starts, padding, constant_values=-1).reshape(-1, 4)


def forms(table: Arrays, Hi: int, Wi: int, Ho: int, Wo: int, K: int, backward: bool) -> Arrays:
    """The table, with the indexes into it that the kernels and the reference need."""
    k, ho, (hi, wi), s = table["psi_ker"], table["psi_row"], np.divmod(table["psi_col"], Wi), Wi // Wo
    row_start = _starts(k * Ho + ho, K * Ho)
    psi_start = np.unique(row_start)
    first_hi = np.full(Ho, Hi - 1)
    np.minimum.at(first_hi, ho, hi)
    band = int((hi - first_hi[ho]).max()) + 1
    # As the kernels get them, so that the tuned table and the reference start from the same numbers.
    value = table["psi_val"].astype(np.float32).astype(np.float64) * table["quad"].astype(np.float32)[hi]
    if backward:
        targets = _in_fours((np.arange(Hi)[:, None] * Wi + np.arange(s)).ravel())
        lines = _lines((k * Ho + ho) * Wo, hi * s + wi % s, -(wi // s) % Wo, value, targets, Wo)
    else:
        targets = _in_fours((np.arange(K) * Ho + np.arange(Ho)[:, None]) * Wo)
        lines = _lines(hi * Wi + wi % s, ho * 4 * math.ceil(K / 4) + k, wi // s, value, targets, Wo)
    indexes = {"row_start": row_start, "psi_start": psi_start, "first_hi": np.minimum(first_hi, Hi - band)}
    return table | lines | indexes | {"Z": len(k), "RUNS": len(psi_start) - 1, "band": band}


@cache
def inputs(Hi: int, Wi: int, Ho: int, Wo: int, nr: int, nf: int, K: int, backward: bool, cutoff: float = 0) -> Arrays:
    return forms(build(Hi, Wi, Ho, nr, nf, cutoff), Hi, Wi, Ho, Wo, K, backward)
