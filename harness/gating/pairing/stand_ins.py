"""Cells for the base in the cases that only the head lists, so that a new axis or another size hides no slowdown."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from harness.errors import HarnessError
from harness.gating.changes.fingerprint import Equivalence
from harness.gating.pairing.crossing import completions, sizes
from harness.gating.pairing.pairs import Side, StandIn, VariantMatch
from harness.gpus import Gpu
from harness.pipeline.select import is_shipped
from harness.results import Axes, grouped
from harness.suite.cells import Cell


def with_stand_ins(head: Side, base: Side, matches: Sequence[VariantMatch], equivalence: Equivalence) -> Side:
    if not (head.suite and base.suite):
        return base
    ours, theirs = head.suite.check + head.suite.bench, base.suite.check + base.suite.bench
    listed, kept = set(map(_key, theirs)), set(map(_key, ours))
    new_cases = grouped((cell for cell in head.cells if cell.key.case not in listed), lambda cell: cell.key.case)
    if not new_cases:
        return base
    old_axes = {name for case in theirs for name in case}
    new_values = {item for case in ours for item in case.items() if item[0] not in old_axes}
    has_new_choice = len(new_values) > len({name for name, _ in new_values})
    gpu, stand_ins = equivalence.gpus[0], {}
    for cells in grouped(base.cells, lambda cell: cell.variant.name):
        successors = {ours.name for match in matches if cells[0].variant in match.base for ours in match.head}
        dropped = grouped((cell for cell in cells if cell.key.case not in kept), lambda cell: cell.key.case)
        former_cases = [(same, sizes(same[0], gpu)) for same in dropped]
        configurations = [same[0] for same in grouped(cells, lambda cell: cell.key.params)]
        for case in new_cases:
            like = next((cell for cell in case if cell.variant.name in successors), case[0])
            former = {cell.key.params: cell for cell in _former(like, former_cases, gpu)}
            for cell in configurations:
                old = former.get(cell.key.params)
                if cell.variant.expect and not old:
                    continue
                axes = old.case | like.case if old else completions(cell, theirs, like, gpu)[0]
                is_checked = bool(old and old.check) and not has_new_choice
                stand_in = replace(cell, case=axes, bench=old.bench if old else like.bench, check=is_checked)
                if _can_be_planned(stand_in, equivalence):
                    stand_ins[stand_in] = StandIn(like.key.case, old, asks_the_same=not has_new_choice)
    # A stand-in that is checked takes over from the cell that it stands for.
    renamed = {each.former for cell, each in stand_ins.items() if cell.check}
    shipped = {cell for cell in stand_ins if _is_shipped(base, cell, gpu)}
    cells = [*(cell for cell in base.cells if cell not in renamed), *stand_ins]
    return Side(base.suite, cells, (base.shipped - renamed) | shipped, stand_ins)


def _key(case: Axes) -> Hashable:
    return tuple(sorted(case.items()))


def _former(cell: Cell, dropped: Sequence[tuple[list[Cell], Hashable]], gpu: Gpu) -> list[Cell]:
    """The base's cells of the case that has become this cell's: it has the same sizes, and no axis says otherwise."""
    own, alike = sizes(cell, gpu) if dropped else None, []
    for cells, found in dropped:
        case = cells[0].case
        shared = case.keys() & cell.case.keys()
        if found == own and all(case[name] == cell.case[name] for name in shared) and (own or shared):
            alike.append(cells)
    return max(alike, key=lambda cells: len({*cells[0].case.values()} & {*cell.case.values()}), default=[])


def _can_be_planned(cell: Cell, equivalence: Equivalence) -> bool:
    try:
        excluded = [equivalence.base.prepared(cell, gpu).is_excluded for gpu in equivalence.gpus]
    except HarnessError:
        return False
    return not all(excluded)


def _is_shipped(base: Side, cell: Cell, gpu: Gpu) -> bool:
    assert base.suite is not None
    try:
        return is_shipped(base.suite, cell, gpu)
    except HarnessError:
        return False
