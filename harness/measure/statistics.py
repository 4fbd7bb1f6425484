"""A median and how well it is known."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from harness.results import Timing

RESOLUTION = 32e-9  # one tick of the GPU's timer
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


def smooth_median(ordered: Sequence[float]) -> float:
    """The median if each sample is spread over the tick that it stands for.

    The plain median of a 2 us kernel jumps by a whole tick, which is 1.6%, from one run to the next.
    """
    middle = quantile(ordered, 0.5)
    below, above = bisect_left(ordered, middle - 1.5 * RESOLUTION), bisect_right(ordered, middle + 1.5 * RESOLUTION)
    low, high, near = middle - RESOLUTION / 2, middle + RESOLUTION / 2, ordered[below:above]
    for _ in range(16):
        excess = below + sum(min(1, max(0, (middle - each) / RESOLUTION + 0.5)) for each in near) - len(ordered) / 2
        if abs(excess) < 1e-6:
            break
        low, high = (low, middle) if excess > 0 else (middle, high)
        middle = (low + high) / 2
    return middle


def summarise(samples: Sequence[float], method: str, l2: str, disturbances: Sequence[str]) -> Timing:
    ordered = sorted(samples)
    median = round(smooth_median(ordered), 12)
    low, high = median_interval(ordered)
    # The smoothed median may lie a little outside the samples' own bounds, which then widen to hold it.
    return Timing(
        median=median,
        method=method,
        l2=l2,
        low=min(median, round(low, 12)),
        high=max(median, round(high, 12)),
        q25=min(median, round(quantile(ordered, 0.25), 12)),
        q75=max(median, round(quantile(ordered, 0.75), 12)),
        count=len(samples),
        disturbances=tuple(sorted(disturbances)),
        samples=tuple(round(sample, 12) for sample in samples),
    )


def pooled(timings: Sequence[Timing]) -> Timing:
    """One timing from the samples of several."""
    samples = [sample for timing in timings for sample in timing.samples]
    disturbances = {cause for timing in timings for cause in timing.disturbances}
    whole = summarise(samples, timings[0].method, timings[0].l2, list(disturbances))
    return replace(whole, overhead=timings[0].overhead)
