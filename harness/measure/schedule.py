"""Sampling several jobs together: shuffled rounds, a warm-up, and stopping when each median is known well enough."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import TypeVar

from harness.measure.statistics import RESOLUTION, median_interval, summarise
from harness.measure.timer import HOST_GAPS, UNSTEADY, VARYING_WORK, Job, Timer
from harness.results import Timing

PRECISION = 0.005  # half the width of the median's interval, over the median
ROUNDS_PER_BATCH = 10
BATCH_SECONDS = 0.05
FEWEST, USUAL, MOST = 5, 20, 300  # samples; only a job that has used up its budget stops below the usual number
FEW_TICKS, USUAL_IF_FEW_TICKS = 300, 100  # a short kernel's samples are coarse, and cheap
BUDGET_SECONDS = 0.1  # of a job's own time
SETTLED = 0.02
WARM_UP_ROUNDS = 3
WARM_UP_BATCHES = 12
# In a sweep, only the fastest few need the full precision. For the rest it is enough to know them as well as a tie.
SWEEP, LEADERS, LOOSE_PRECISION = 16, 3, 0.02
RETRIES = 4
RETRY_PAUSE = 0.05

_Item = TypeVar("_Item")


class NothingMeasuredError(Exception):
    """The timer saw no work, or lost its records."""


@dataclass
class Series:
    overhead: float = 0.0
    samples: list[float] = field(default_factory=list)
    counts: set[int] = field(default_factory=set)
    disturbances: set[str] = field(default_factory=set)

    def is_done(self, precision: float, budget: float) -> bool:
        count = len(self.samples)
        if count >= MOST or (count >= FEWEST and sum(self.samples) > budget):
            return True
        if count < USUAL or (count < USUAL_IF_FEW_TICKS and self.samples[0] < FEW_TICKS * RESOLUTION):
            return False
        if sum(self.samples) + count * self.overhead > budget:
            return True
        low, high = median_interval(sorted(self.samples))
        return (high - low) / 2 <= max(precision * median(self.samples), 1.001 * RESOLUTION)

    def timing(self, timer: Timer) -> Timing:
        disturbances = list(self.disturbances)
        if len(self.counts) > 1:
            disturbances.append(VARYING_WORK)
        return replace(summarise(self.samples, timer.method, timer.l2, disturbances), overhead=timer.overhead)


class Sampler:
    def __init__(self, timer: Timer, before_batch: Callable[[], None], pause: Callable[[float], None]) -> None:
        self.timer, self.before_batch, self.pause = timer, before_batch, pause
        self.random = random.Random()
        self.retries = RETRIES

    def _shuffled(self, items: Sequence[_Item]) -> list[_Item]:
        return self.random.sample(items, len(items))

    def rounds(self, series: dict[Job, Series], count: int, groups: Sequence[Sequence[Job]] = ()) -> None:
        """Add `count` samples to each job of `groups`, whose members stay side by side, or else to every job.

        A disturbed batch is taken again while retries last, and is then marked.
        """
        groups = groups or [list(series)]
        order = [job for _ in range(count) for group in self._shuffled(groups) for job in self._shuffled(group)]
        while True:
            self.before_batch()
            batch = self.timer.sample(order)
            complete = len(batch.readings) == len(order) and all(records for _, records in batch.readings)
            if (complete and not batch.disturbances) or not self.retries:
                break
            self.retries -= 1
            self.pause(RETRY_PAUSE)
        if not complete:
            raise NothingMeasuredError
        for job, (seconds, records) in zip(order, batch.readings, strict=True):
            series[job].samples.append(seconds)
            series[job].counts.add(records)
            series[job].disturbances.update(batch.disturbances)
            if job in batch.unblocked:
                series[job].disturbances.add(HOST_GAPS)

    def _medians(self, jobs: Sequence[Job], count: int) -> dict[Job, float]:
        series = {job: Series() for job in jobs}
        self.rounds(series, count)
        return {job: max(median(each.samples), RESOLUTION) for job, each in series.items()}

    def warm_up(self, jobs: Sequence[Job]) -> tuple[dict[Job, float], bool]:
        """Sample until two batches in a row agree. Returns about how long each job takes, and whether they agreed."""
        last = self._medians(jobs, 1)
        for _ in range(WARM_UP_BATCHES):
            before = sum(last.values())
            now = self._medians(jobs, _fitting(before, WARM_UP_ROUNDS))
            after = sum(now.values())
            if abs(after - before) <= SETTLED * after + 4 * RESOLUTION * len(jobs):
                return now, True
            last = now
        return last, False


def _fitting(round_seconds: float, most: int) -> int:
    return max(1, min(most, int(BATCH_SECONDS / max(round_seconds, RESOLUTION))))


def measure(
    jobs: Sequence[Job],
    timer: Timer,
    before_batch: Callable[[], None] = lambda: None,
    pause: Callable[[float], None] = time.sleep,
    budget: float = BUDGET_SECONDS,
) -> list[Timing]:
    sampler = Sampler(timer, before_batch, pause)
    seconds, settled = sampler.warm_up(jobs)
    series = {job: Series(job.overhead, disturbances=set() if settled else {UNSTEADY}) for job in jobs}
    unfinished, taken = series, 0
    while unfinished:
        count = _fitting(sum(seconds[job] for job in unfinished), max(ROUNDS_PER_BATCH, taken // 3))
        count = min(count, MOST - taken)
        sampler.rounds(unfinished, count)
        taken += count
        seconds |= {job: median(each.samples) for job, each in unfinished.items()}
        leaders = sorted(jobs, key=seconds.__getitem__)[: LEADERS if len(jobs) > SWEEP else None]
        unfinished = {
            job: each
            for job, each in unfinished.items()
            if not each.is_done(PRECISION if job in leaders else LOOSE_PRECISION, budget)
        }
    return [each.timing(timer) for each in series.values()]
