"""Which line of the history each stored cell belongs to."""

import itertools
from collections import defaultdict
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

    def __init__(self, history: Sequence[tuple[str, Outline]]) -> None:
        """`history` has the commit and the outline of each record, oldest first."""
        self._names = _current_names([outline for outline, _ in itertools.groupby(each for _, each in history)])
        self.former: set[Slot] = set()  # those whose workload has changed since
        self.lines: dict[Slot, list[Line]] = {}
        commits = _commits(history)
        measured_at: dict[tuple[str, str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for slot, mask in commits.items():
            for variant in self._variants(slot) if slot.workload and slot.is_evidence else ():
                measured_at[slot.suite, variant, slot.case][slot.workload or ""] |= mask
        for slot in commits:
            self.lines[slot] = []
            for number, variant in enumerate(self._variants(slot) if slot.is_evidence else ()):
                case, workloads = slot.case or "default", measured_at[slot.suite, variant, slot.case]
                # Two workloads that one commit has both of differ by GPU, and neither has replaced the other.
                if slot.workload and not workloads[slot.workload] & next(iter(workloads.values())):
                    case = f"{case} (former workload {slot.workload})"
                    self.former.update([slot] if number == 0 else [])
                self.lines[slot] += [Line(slot.suite, slot.method, variant, case)] if slot.method else []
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


def _commits(history: Sequence[tuple[str, Outline]]) -> dict[Slot, int]:
    """Every slot, newest first, with a bit set for each commit that has it."""
    bits: dict[str, int] = {}
    of_outline: dict[Outline, int] = defaultdict(int)
    for commit, outline in reversed(history):
        of_outline[outline] |= bits.setdefault(commit, 1 << len(bits))
    of_slot: dict[Slot, int] = defaultdict(int)
    for outline, mask in of_outline.items():
        for slot in outline.slots:
            of_slot[slot] |= mask
    return of_slot


def _current_names(history: Sequence[Outline]) -> dict[tuple[str, str], str]:
    """Follow `was`, through any number of renamings. A name that is taken into use again stands for itself."""
    names: dict[tuple[str, str], str] = {}
    for outline in history:
        for suite, old, new in outline.renamings:
            names |= {key: new for key, name in names.items() if (key[0], name) == (suite, old)} | {(suite, old): new}
        names = {key: name for key, name in names.items() if key not in outline.variants}
    return names
