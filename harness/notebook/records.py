"""What `bench` and `compare` return. Each shows itself as sentences, in a terminal and in a notebook alike."""

from dataclasses import dataclass
from typing import Literal

from harness.results import Timing, Verdict
from harness.text import format_seconds

Values = Literal["identical", "close", "different", "unknown"]


@dataclass(frozen=True, repr=False)
class Measurement(Timing):
    """The time of one function, in seconds."""

    gpu: str = ""
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([f"{_time(self)} on {_setting(self)}", *_cautions(self)])


@dataclass(frozen=True, repr=False)
class Comparison:
    """`ratio` is the time of g over that of f. `low` and `high` bound it at 90%."""

    verdict: Verdict  # of g: slower, faster, unchanged or inconclusive
    ratio: float | None  # None if too few series were undisturbed
    low: float | None
    high: float | None
    threshold: float
    cause: str  # why it is inconclusive
    values: Values  # how what g returned compares with what f returned
    difference: str  # a sentence on that
    f: Measurement
    g: Measurement

    def __repr__(self) -> str:
        headline = {
            Verdict.SLOWER: "g is slower than f",
            Verdict.FASTER: "g is faster than f",
            Verdict.UNCHANGED: f"g is within {100 * self.threshold:g}% of f",
        }.get(self.verdict, f"g against f is inconclusive ({self.cause})")
        if self.ratio and self.low and self.high:
            headline += f": {self.ratio:.3f} times its time (90% interval {self.low:.3f} to {self.high:.3f})"
        return "\n".join(
            [
                f"{headline}.",
                f"  f: {_time(self.f)}",
                f"  g: {_time(self.g)}",
                f"  on {_setting(self.f)}",
                self.difference,
                *dict.fromkeys([*_cautions(self.f), *_cautions(self.g)]),
            ]
        )


def _time(time: Measurement) -> str:
    spread = (time.q75 - time.q25) / 2 / time.median if time.median else 0
    return (
        f"{format_seconds(time.median)}{'*' if time.disturbances else ''} (spread {spread:.1%}, {time.count} samples)"
    )


def _setting(time: Measurement) -> str:
    return f"{time.gpu} ({time.method}, {time.l2} L2)"


def _cautions(time: Measurement) -> list[str]:
    return [*(f"* Disturbed: {cause}." for cause in time.disturbances), *(f"Warning: {each}" for each in time.warnings)]
