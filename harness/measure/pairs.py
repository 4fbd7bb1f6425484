"""Sampling jobs that are to be compared: side by side in every round, so that drift touches them alike."""

import time
from collections.abc import Callable, Sequence

from harness.measure.schedule import BATCH_SECONDS, Sampler, Series
from harness.measure.timer import CONTENDED, Job, Timer
from harness.results import Timing

FEWEST_ROUNDS, MOST_ROUNDS = 6, 30
_SECONDS = 0.004  # of a job's own time. More processes tell more than more samples in one


def measure_pairs(
    groups: Sequence[Sequence[Job]],
    timer: Timer,
    before_batch: Callable[[], None] = lambda: None,
    pause: Callable[[float], None] = time.sleep,
) -> list[Timing]:
    """The jobs of a group get equally many samples, in the order of their rounds."""
    sampler = Sampler(timer, before_batch, pause)
    seconds, _ = sampler.warm_up([job for group in groups for job in group])
    series = {job: Series() for group in groups for job in group}
    longest = {tuple(group): max(seconds[job] + job.overhead for job in group) for group in groups}
    left = {group: max(FEWEST_ROUNDS, min(MOST_ROUNDS, int(_SECONDS / each))) for group, each in longest.items()}
    while unfinished := [group for group, count in left.items() if count]:
        fitting = int(BATCH_SECONDS / sum(seconds[job] for group in unfinished for job in group))
        count = max(1, min(fitting, *(left[group] for group in unfinished)))
        sampler.rounds(series, count, unfinished)
        left |= {group: left[group] - count for group in unfinished}
        if all(CONTENDED in each.disturbances for each in series.values()):
            break
    return [each.timing(timer) for each in series.values()]
