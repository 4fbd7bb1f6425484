"""What checking a right cell found. The parent process reads these, so nothing heavy is imported here."""

from dataclasses import dataclass

from harness.results import Accuracy, KnownFault, Value


@dataclass(frozen=True)
class Audit:
    """Whether one case could tell a lazy kernel from a right one, by one output."""

    output: str
    lazy: str  # what a kernel that does nothing useful would leave
    lazy_passes: bool
    lazy_is_exact: bool  # then the inputs are at fault, and not the tolerance
    reference_dtype: str | None  # if the reference returned less than float64
    terms: float | None  # in one element, if so many that a dropped one would pass


@dataclass(frozen=True)
class Checked:
    workload: str
    accuracy: Accuracy
    repeatable: bool
    audits: tuple[Audit, ...]
    early_exit: str | None
    supplied: dict[str, Value]
    untried: str | None = None
    checksums: tuple[int, ...] = ()  # of the bits of the first launch's outputs
    known: tuple[KnownFault, ...] = ()  # that the check went past
