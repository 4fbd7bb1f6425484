"""Which line of the history each stored cell belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from harness.measure.timer import CONTENDED
from harness.results import Axes, CellResult, Outcome, Run, label


@dataclass(frozen=True)
class Point:
    run: Run
    cell: CellResult
    method: str  # with the state of the L2 cache
    variant: str
    case: str


def milliseconds(date: str) -> int:
    return round(1000 * datetime.fromisoformat(date).timestamp())


def _sorted_label(axes: Axes) -> str:
    return label(dict(sorted(axes.items())))


def points(runs: Sequence[Run]) -> Iterator[Point]:
    """Oldest first, so that a later run of a commit replaces an earlier one.

    All tuning axes fold into one label and all case axes into another, because asv drops a benchmark's history when it
    gains a parameter. Where a cell's workload has changed, the newest keeps the label and each older one is marked.
    """
    ordered = sorted(runs, key=lambda run: (milliseconds(run.commit_date or run.started), run.started, run.id))
    names = _current_names(ordered)
    cells = [
        (run, cell, variant, _sorted_label(cell.case) or "default")
        for run in ordered
        for cell in run.cells
        if cell.bench and not cell.expect and (cell.time or cell.outcome is Outcome.FAILED)
        if not (cell.time and CONTENDED in cell.time.disturbances)
        for name in [names.get((cell.suite, cell.variant), cell.variant)]
        for variant in [f"{name} {_sorted_label(cell.params)}".strip(), *[f"(shipped) {cell.group}"] * cell.shipped]
    ]
    newest = {(cell.suite, variant, case): cell.workload for _, cell, variant, case in cells if cell.workload}
    methods = {run.id: f"{cell.time.method}_{cell.time.l2}" for run, cell, _, _ in cells if cell.time}
    for run, cell, variant, case in cells:
        is_current = cell.workload in (None, newest.get((cell.suite, variant, case)))
        marked = case if is_current else f"{case} (former workload {cell.workload})"
        method = f"{cell.time.method}_{cell.time.l2}" if cell.time else methods.get(run.id, "cupti_cold")
        yield Point(run, cell, method, variant, marked)


def _current_names(runs: Sequence[Run]) -> dict[tuple[str, str], str]:
    """Follow `was`, through any number of renamings. A name that is taken into use again stands for itself."""
    names: dict[tuple[str, str], str] = {}
    for run in runs:
        in_use = {(cell.suite, cell.variant) for cell in run.cells}
        for suite, old, new in dict.fromkeys((cell.suite, old, cell.variant) for cell in run.cells for old in cell.was):
            names |= {key: new for key, name in names.items() if (key[0], name) == (suite, old)} | {(suite, old): new}
        names = {key: name for key, name in names.items() if key not in in_use}
    return names
