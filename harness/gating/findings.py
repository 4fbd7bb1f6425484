"""What a gate observed on one device, or on one share of a fleet. Verdicts come later, once the shares are merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.gating.reach.lacking import Lacking
from harness.pipeline.findings import CellFindings, Findings, merge
from harness.reads import Reads
from harness.results import CellKey, CellResult, Outcome, Reason, Resources
from harness.verdict.decision import Decision


@dataclass(frozen=True)
class Usage:
    """What a cell's kernels take of the GPU. The compiler tells this, so it is known of cells that did not run."""

    resources: Resources | None = None
    occupancy: float | None = None
    fits: bool | None = None  # whether this GPU can launch them


@dataclass(frozen=True)
class BaseCell:
    key: CellKey  # in the base's findings, where suites go by the head's names
    configuration: str
    usage: Usage
    checked_as: str | None = None  # the suite in the keys of its check cases, if that is not the one in its own
    is_call: bool = False


@dataclass(frozen=True)
class CellChange:
    """How a cell of the head differs from the base."""

    twin: BaseCell | None = None  # None if it is new
    is_identical: bool = False
    needs_check: bool = True
    usage: Usage = Usage()
    lacks_base: bool = False  # the base has its suite, which could not be built or loaded
    reads: Reads = frozenset()  # of its Python, if that alone was run
    base_fails_too: bool = False  # for the same reason
    is_lent_code: bool = False  # the base was given the head's variant or its file, and may lack what that runs
    has_faulty_base: bool = False  # the base's suite does not load, and its code cannot be put under the head's
    launched: frozenset[str] | None = None  # all the kernels that its launcher launches, if they are known


@dataclass(frozen=True)
class PairFindings:
    head: tuple[CellKey, ...]
    base: tuple[BaseCell, ...]
    note: str
    threshold: float
    decision: Decision | None  # None if it was not timed to the end


@dataclass(frozen=True)
class Held:
    """What holding the head to the base's suites and settings has found. Cells that passed are not listed."""

    results: tuple[CellResult, ...] = ()
    gaps: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class GateFindings:
    head: Findings
    base: Findings
    changes: Mapping[CellKey, CellChange]
    pairs: tuple[PairFindings, ...]
    removed: tuple[CellResult, ...]
    notices: tuple[str, ...]
    reached: frozenset[str]  # as in `Reads`
    lacking: frozenset[Lacking]
    held: Held = Held()
    called: frozenset[str] = frozenset()  # as in `Reads`


def merge_gates(parts: Sequence[GateFindings]) -> GateFindings:
    """A case is in one share only, and so are the removed cells. So the order of the parts does not matter."""
    in_order = sorted(part.notices for part in parts)
    return GateFindings(
        head=merge([part.head for part in parts]),
        base=merge([part.base for part in parts]),
        changes={key: change for part in parts for key, change in part.changes.items()},
        pairs=tuple(pair for part in parts for pair in part.pairs),
        removed=tuple(cell for part in parts for cell in part.removed),
        notices=tuple(dict.fromkeys(notice for notices in in_order for notice in notices)),
        reached=frozenset(name for part in parts for name in part.reached),
        called=frozenset(name for part in parts for name in part.called),
        lacking=frozenset(each for part in parts for each in part.lacking),
        held=Held(
            results=tuple(sorted((each for part in parts for each in part.held.results), key=repr)),
            gaps=tuple(sorted({gap for part in parts for gap in part.held.gaps})),
            notices=tuple(sorted({notice for part in parts for notice in part.held.notices})),
        ),
    )


def disqualifies(found: CellFindings, *, of_base: bool) -> bool:
    """Whether this keeps the cell's configuration out of every comparison, in the other cases too.

    A case that the base's code does not even take, such as another data type, says nothing of those that it does.
    """
    if of_base and found.reason in (Reason.COMPILE_ERROR, Reason.SIGNATURE):
        return False
    return found.outcome is Outcome.FAILED or (of_base and found.reason is Reason.REFERENCE_ERROR)
