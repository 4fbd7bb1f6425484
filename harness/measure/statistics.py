"""A median and how well it is known."""

import math
from collections.abc import Sequence

from harness.results import Timing

_Z_99 = 2.576


def quantile(ordered: Sequence[float], fraction: float) -> float:
    position = fraction * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def median_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """The 99% interval of the median from order statistics, which assumes no distribution.

    Below eight samples no such interval exists, and this is their range.
    """
    count = len(ordered)
    outside = max(0, math.floor((count + 1 - _Z_99 * math.sqrt(count)) / 2) - 1)
    return ordered[outside], ordered[count - 1 - outside]


def summarise(samples: Sequence[float], method: str, l2: str, disturbances: Sequence[str]) -> Timing:
    ordered = sorted(samples)
    q25, median, q75 = (round(quantile(ordered, fraction), 12) for fraction in (0.25, 0.5, 0.75))
    low, high = (round(bound, 12) for bound in median_interval(ordered))
    raw = tuple(round(sample, 12) for sample in samples)
    return Timing(median, method, l2, low, high, q25, q75, len(samples), tuple(sorted(disturbances)), raw)
