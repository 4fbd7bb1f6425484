"""The two ways to read how long a sample took."""

from collections.abc import Callable
from typing import Protocol

from cupy.cuda import runtime

from harness.compiler.nvrtc import Nvrtc
from harness.device.cuda.cupti import Activity, Cupti

Reading = tuple[float, int]  # seconds, and how many pieces of work they cover


class Clock(Protocol):
    method: str

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def measure(self, launch: Callable[[], object]) -> None:
        """Queue one sample. A harness_flush has just been queued."""

    def read(self) -> list[Reading]:
        """The samples since the last call, in order. The GPU must be idle."""


class CuptiClock:
    """Measures from the first start to the last end of the work that a sample issued, on whatever stream."""

    method = "cupti"

    def __init__(self) -> None:
        self._cupti = Cupti(Nvrtc().release)
        self.start, self.stop = self._cupti.start, self._cupti.stop

    def measure(self, launch: Callable[[], object]) -> None:
        launch()

    def read(self) -> list[Reading]:
        samples: list[list[Activity]] = []
        current: list[Activity] = []
        for activity in self._cupti.take():
            if activity.name == b"harness_flush":
                samples.append(current := [])
            elif activity.name in (b"harness_restore", b"harness_block", b"harness_skip"):
                current = []
            else:
                current.append(activity)
        return [_reading(sample) for sample in samples]


def _reading(sample: list[Activity]) -> Reading:
    """A sample with no record, or with one that CUPTI could not complete, covers no work."""
    if not sample or not all(0 < item.start <= item.end for item in sample):
        return 0.0, 0
    return 1e-9 * (max(item.end for item in sample) - min(item.start for item in sample)), len(sample)


class EventClock:
    """Measures between two events on the default stream, which reads about 3 us more than CUPTI."""

    method = "events"

    def __init__(self) -> None:
        self._events: list[tuple[int, int]] = []
        self._used = 0

    def start(self) -> None:
        self._used = 0

    stop = start

    def measure(self, launch: Callable[[], object]) -> None:
        if self._used == len(self._events):
            self._events.append((runtime.eventCreate(), runtime.eventCreate()))
        before, after = self._events[self._used]
        self._used += 1
        runtime.eventRecord(before, 0)
        launch()
        runtime.eventRecord(after, 0)

    def read(self) -> list[Reading]:
        pairs, self._used = self._events[: self._used], 0
        return [(1e-3 * runtime.eventElapsedTime(*pair), 1) for pair in pairs]
