"""Which cells a record holds, without their numbers.

Most runs of a project share one outline. So what depends on all of history can be worked out from a few outlines, in
place of every record.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property

from harness.measure.timer import CONTENDED
from harness.results import Axes, CellResult, Outcome, Run, label

DEFAULT_METHOD = "cupti_cold"


@dataclass(frozen=True, eq=False)
class Slot:
    """One line of a record. Equal slots are one object, which makes them quick to look up."""

    suite: str
    variant: str
    params: str
    case: str
    workload: str | None
    method: str  # with the state of the L2 cache; empty if the cell has no point in the history
    is_timed: bool
    is_evidence: bool  # neither a planted fault nor a timing that another process spoilt
    ships: str | None  # its group, if it is what the suite ships
    was: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Outline:
    data: bytes

    @cached_property
    def digest(self) -> str:
        return digest(self.data)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(map(_slot, self.data.splitlines()))

    @cached_property
    def variants(self) -> set[tuple[str, str]]:
        return {(slot.suite, slot.variant) for slot in self.slots}

    @cached_property
    def methods(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys((slot.suite, slot.method) for slot in self.slots if slot.method))

    @cached_property
    def renamings(self) -> list[tuple[str, str, str]]:
        return list(dict.fromkeys((slot.suite, old, slot.variant) for slot in self.slots for old in slot.was))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def sorted_label(axes: Axes) -> str:
    return label(dict(sorted(axes.items())))


def method_of(cell: CellResult) -> str:
    return f"{cell.time.method}_{cell.time.l2}" if cell.time else ""


def outline_of(run: Run) -> Outline:
    usual = next(filter(None, map(method_of, reversed(run.cells))), DEFAULT_METHOD)
    return Outline(
        "".join(json.dumps(_fields(cell, usual), separators=(",", ":")) + "\n" for cell in run.cells).encode()
    )


def _fields(cell: CellResult, usual_method: str) -> tuple[object, ...]:
    is_evidence = not cell.expect and not (cell.time and CONTENDED in cell.time.disturbances)
    has_point = is_evidence and cell.bench and (cell.time or cell.outcome is Outcome.FAILED)
    return (
        *(cell.suite, cell.variant, sorted_label(cell.params), sorted_label(cell.case), cell.workload),
        (method_of(cell) or usual_method) if has_point else "",
        *(cell.time is not None, is_evidence, cell.group if cell.shipped else None, cell.was),
    )


@cache
def _slot(line: bytes) -> Slot:
    fields = json.loads(line)
    fields[-1] = tuple(fields[-1])
    return Slot(*fields)
