"""Which line of the history each stored cell belongs to."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from harness.history.outline import Outline, Slot, digest


class Line(NamedTuple):
    suite: str
    method: str
    variant: str
    case: str


class Series:
    """All tuning axes fold into one label and all case axes into another, because asv drops a benchmark's history when
    it gains a parameter. Where a cell's workload has changed, the newest keeps the label and each older one is marked.
    """

    def __init__(self, history: Sequence[Outline]) -> None:
        """`history` has the outline of each record, oldest first."""
        self._names = _current_names([outline for outline, _ in itertools.groupby(history)])
        outlines = list(dict.fromkeys(reversed(history)))
        slots = dict.fromkeys(itertools.chain.from_iterable(reversed(outline.slots) for outline in outlines))
        newest: dict[tuple[str, str, str], str] = {}
        self.lines: dict[Slot, list[Line]] = {}
        for slot in slots:
            self.lines[slot] = []
            for variant in self._variants(slot) if slot.method else ():
                case = slot.case or "default"
                if slot.workload and newest.setdefault((slot.suite, variant, case), slot.workload) != slot.workload:
                    case = f"{case} (former workload {slot.workload})"
                self.lines[slot].append(Line(slot.suite, slot.method, variant, case))
        self._texts = {slot: repr(list(map(tuple, lines))) for slot, lines in self.lines.items()}
        self._digests: dict[Outline, str] = {}

    def name(self, suite: str, variant: str) -> str:
        """What the variant is called now."""
        return self._names.get((suite, variant), variant)

    def digest(self, outline: Outline) -> str:
        """It changes when a later run moves any of these cells to another line."""
        if outline not in self._digests:
            self._digests[outline] = digest("".join(map(self._texts.__getitem__, outline.slots)).encode())
        return self._digests[outline]

    def _variants(self, slot: Slot) -> list[str]:
        own = f"{self.name(slot.suite, slot.variant)} {slot.params}".strip()
        return [own] if slot.ships is None else [own, f"(shipped) {slot.ships}"]


def _current_names(history: Sequence[Outline]) -> dict[tuple[str, str], str]:
    """Follow `was`, through any number of renamings. A name that is taken into use again stands for itself."""
    names: dict[tuple[str, str], str] = {}
    for outline in history:
        for suite, old, new in outline.renamings:
            names |= {key: new for key, name in names.items() if (key[0], name) == (suite, old)} | {(suite, old): new}
        names = {key: name for key, name in names.items() if key not in outline.variants}
    return names
