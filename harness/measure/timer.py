"""What the sampling schedule needs of a timer."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

# What may disturb a timing. These words are stored with it.
CONTENDED = "another process used the GPU"
THROTTLED = "the GPU was throttled"
HOST_GAPS = "the host's gaps between launches are included"
OTHER_GPU = "some of the work ran on another GPU"
UNSTEADY = "the times did not settle during warm-up"
VARYING_WORK = "the number of launches varied between samples"


@dataclass(frozen=True)
class TimerOptions:
    method: str = "cupti"
    l2: str = "cold"


@dataclass(frozen=True, eq=False)
class Job:
    launch: Callable[[], object]
    restores: tuple[tuple[int, int, int], ...]  # target, source and size of each in-place argument
    launches: int | None  # not known for a call
    overhead: float = 0.0  # about how many seconds the restoring takes


@dataclass(frozen=True)
class Batch:
    readings: tuple[tuple[float, int], ...]  # seconds, and the number of activity records that they cover
    disturbances: tuple[str, ...] = ()
    unblocked: frozenset[Job] = frozenset()


class Timer(Protocol):
    method: str
    l2: str
    overhead: float  # the seconds of each sample that are not the work's

    def ready(self, jobs: Sequence[Job]) -> AbstractContextManager[None]:
        """Within this, `sample` takes these jobs."""

    def sample(self, jobs: Sequence[Job]) -> Batch:
        """One sample of each entry, in this order."""

    def warnings(self, own_processes: int) -> Iterable[str]:
        """What the user should know of the timings that it takes now. So many of this command's have the GPU open."""
