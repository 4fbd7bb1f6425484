"""Where the wrong elements of an array lie, in a few words."""

import numpy as np
from numpy.typing import NDArray


def element(name: str, flat: int, shape: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(str(index) for index in np.unravel_index(flat, shape))}]"


def describe(name: str, wrong: NDArray[np.bool_]) -> str:
    """Such as "3 of 4099 elements, all at the end (y[4096:4099])"."""
    count = np.count_nonzero(wrong)
    if count == wrong.size:
        return f"all {wrong.size} elements" if wrong.size > 1 else "its one element"
    if count > 0.99 * wrong.size:
        return f"{count} of {wrong.size} elements, all over it"
    pattern = _along_an_axis(name, wrong) or _in_memory(name, np.flatnonzero(wrong), wrong.shape)
    return f"{count} of {wrong.size} elements, {pattern}"


def _along_an_axis(name: str, wrong: NDArray[np.bool_]) -> str | None:
    if sum(length > 1 for length in wrong.shape) < 2:
        return None
    slices = []
    for axis, length in enumerate(wrong.shape):
        hit = np.flatnonzero(wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)))
        step = _step(hit)
        if hit.size == 1 and length > 1:
            slices.append(str(hit[0]))
        elif step and hit.size < length:
            slices.append(f"{hit[0]}:{hit[-1] + 1}" + (f":{step}" if step > 1 else ""))
        else:
            slices.append(":")
    if set(slices) == {":"}:
        return None
    kinds = {(False, True): "row", (True, False): "column"}
    kind = kinds.get((slices[0] == ":", slices[-1] == ":")) if wrong.ndim == 2 else None
    region = f"{name}[{', '.join(slices)}]"
    if kind is None:
        return f"all within {region}"
    return f"all in one {kind} ({region})" if any(map(str.isdigit, slices)) else f"all in the {kind}s {region}"


def _step(indices: NDArray[np.intp]) -> int:
    """The distance between them if they are evenly spaced, and otherwise 0."""
    gaps = np.diff(indices)
    return int(gaps[0]) if gaps.size and (gaps == gaps[0]).all() and (gaps[0] == 1 or gaps.size > 1) else 0


def _in_memory(name: str, where: NDArray[np.intp], shape: tuple[int, ...]) -> str:
    first, last, size = int(where[0]), int(where[-1]), int(np.prod(shape))
    flat = name if len(shape) == 1 else f"{name}.flat"
    step = _step(where)
    if step > 1:
        return f"every {_ordinal(step)} element ({flat}[{first}:{last + 1}:{step}])"
    if where.size > 0.9 * (last + 1 - first) and last + 1 - first < size:
        side = "at the end" if last == size - 1 else "at the start" if first == 0 else "in one run"
        return (
            f"all {side} ({flat}[{first}:{last + 1}])" if where.size > 1 else f"{side} ({element(name, first, shape)})"
        )
    if where.size > 4 and (period := int(np.gcd.reduce(np.diff(where)))) > 1:
        return f"all at indices that are {first % period} modulo {period}"
    return f"scattered from {element(name, first, shape)} to {element(name, last, shape)}"


def _ordinal(number: int) -> str:
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
