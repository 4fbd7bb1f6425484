"""Which of the base's suites, variants and cells each of the head's is held against, whatever it is called now."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from harness.gating.changes.fingerprint import Equivalence
from harness.project.checkout import Checkout
from harness.suite.cells import Cell
from harness.suite.model import Base, Suite, Variant

SHIPPED = "what is shipped"

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class StandIn:
    """What is known of a cell of the base that is made for a case that only the head lists."""

    case: Hashable  # the head's, as in a CellKey
    former: Cell | None  # the base's own cell, if the head's case is that one's under other axes
    asks_the_same: bool  # false if a new axis has several values, as one of them may be another operation


@dataclass(frozen=True)
class Side:
    """One suite of the head or of the base, with its cells. It has no suite where only the other side has one."""

    suite: Suite | None
    cells: Sequence[Cell] = ()
    shipped: frozenset[Cell] = frozenset()
    stand_ins: Mapping[Cell, StandIn] = field(default_factory=dict)  # they are among the cells

    @property
    def listed(self) -> list[Cell]:
        """The cells that its suite has."""
        own = [cell for cell in self.cells if cell not in self.stand_ins]
        return list(dict.fromkeys([*own, *(each.former for each in self.stand_ins.values() if each.former)]))

    def case_of(self, cell: Cell) -> Hashable:
        return self.stand_ins[cell].case if cell in self.stand_ins else cell.key.case

    @property
    def variants(self) -> Sequence[Variant]:
        return self.suite.variants if self.suite else ()


@dataclass(frozen=True)
class VariantMatch:
    """Variants of the head, and those of the base that they stand in place of."""

    head: Sequence[Variant]
    base: Sequence[Variant]
    is_guess: bool = False


@dataclass(frozen=True)
class SuiteMatch:
    head: Side
    base: Side
    matches: Sequence[VariantMatch]


@dataclass(frozen=True)
class Pair:
    """The fastest of the head's cells is timed against the fastest of the base's. All are of one case."""

    head: tuple[Cell, ...]
    base: tuple[Cell, ...]
    note: str = ""


@dataclass
class Pairing:
    twins: dict[Cell, Cell] = field(default_factory=dict)  # for a cell of the head, the same cell of the base
    pairs: list[Pair] = field(default_factory=list)  # other than those of twins
    removed: list[Cell] = field(default_factory=list)
    opposite: dict[Cell, Cell] = field(default_factory=dict)  # for a cell of the base, the head's that is most like it
    stand_ins: dict[Cell, StandIn] = field(default_factory=dict)


class _Located(NamedTuple):
    suite: Suite
    place: Path  # within its checkout
    was_asked_for: bool


def match_suites(head: Checkout, base: Checkout) -> list[tuple[Suite | None, Suite | None]]:
    """Each of the head's suites with the base's, and then the base's that are gone."""
    ours = _located(head, head.suites, was_asked_for=True)
    theirs = _located(base, base.suites, was_asked_for=True) + _located(base, base.deleted_suites, was_asked_for=False)
    keys: tuple[Callable[[_Located], Hashable], ...] = (
        lambda each: each.suite.name,
        lambda each: each.place,
        lambda each: frozenset(map(kernels, each.suite.variants)),
        lambda each: frozenset(variant.name for variant in each.suite.variants),
        lambda each: frozenset(map(_operation, each.suite.variants)),
        lambda each: repr(each.suite.bench),
    )
    matches = {}
    for key in keys:
        for (new,), (old,) in _take_alike(ours, theirs, key, key, single=True):
            matches[new.suite.name] = old.suite
    removed = [(None, each.suite) for each in theirs if each.was_asked_for]
    return [*((suite, matches.get(suite.name)) for suite in head.suites), *removed]


def match_variants(head: Sequence[Variant], base: Sequence[Variant]) -> list[VariantMatch]:
    """By name or `was`; then by the kernels that they launch; then all that came to a group against all that left."""
    by_name = {(variant.name, bool(variant.expect)): variant for variant in base}
    matches, new = [], []
    for variant in head:
        keys = ((name, bool(variant.expect)) for name in (variant.name, *variant.was))
        if former := next((by_name[key] for key in keys if key in by_name), None):
            matches.append(VariantMatch([variant], [former]))
        else:
            new.append(variant)
    matched = {match.base[0].name for match in matches}
    old = [variant for variant in base if variant.name not in matched]
    renamed_groups = {match.base[0].group: match.head[0].group for match in matches}
    has_one_group = len({variant.group for variant in head}) == len({variant.group for variant in base}) == 1

    def launched(variant: Variant) -> Hashable:
        return kernels(variant), variant.expect

    def new_group(variant: Variant) -> str:
        return "" if has_one_group else variant.group

    def old_group(variant: Variant) -> str:
        return "" if has_one_group else renamed_groups.get(variant.group, variant.group)

    guesses = _take_alike(new, old, launched, launched, single=True)
    new = [variant for variant in new if not variant.expect]
    old = [variant for variant in old if not variant.expect]
    guesses += _take_alike(new, old, new_group, old_group, single=False)
    return matches + [VariantMatch(ours, theirs, is_guess=True) for ours, theirs in guesses]


def pair_cells(
    head: Side, base: Side, matches: Sequence[VariantMatch], equivalence: Equivalence, pairing: Pairing
) -> None:
    """Adds the cells of one suite to `pairing`."""
    head_cells, base_cells = _by_variant_and_case(head), _by_variant_and_case(base)
    both_ship = bool(head.suite and head.suite.ship and base.suite and base.suite.ship)
    replaced: set[Cell] = set()
    for match in matches:
        for case in dict.fromkeys(case for variant in match.head for case in head_cells[variant.name]):
            ours = [cell for variant in match.head for cell in head_cells[variant.name].get(case, ())]
            theirs = [cell for variant in match.base for cell in base_cells[variant.name].get(case, ())]
            twins = _twins(ours, theirs, match, equivalence)
            pairing.twins |= twins
            pairing.opposite |= dict.fromkeys(theirs, ours[0]) | {twin: cell for cell, twin in twins.items()}
            replaced.update(twins.values())
            if set(theirs) - set(twins.values()) and (match.is_guess or not both_ship):
                is_one_variant = len(match.head) == len(match.base) == 1
                note = "the best of its tunings" if is_one_variant else "the best of its variants"
                pairing.pairs.append(Pair(tuple(ours), tuple(theirs), note))
                if len(twins) < len(ours):
                    replaced.update(theirs)
    replaced |= {each.former for cell, each in base.stand_ins.items() if each.former and cell in replaced}
    pairing.removed += [cell for cell in base.listed if cell not in replaced]
    pairing.stand_ins |= base.stand_ins
    pairing.pairs += _shipped_pairs(head, base, matches, pairing.twins)


def _located(checkout: Checkout, suites: Sequence[Suite], *, was_asked_for: bool) -> list[_Located]:
    located = []
    for suite in suites:
        path, tree = suite.path.resolve(), suite.variants[0].reference.tree
        root = tree.root if tree else checkout.root
        place = path.relative_to(root) if path.is_relative_to(root) else path
        located.append(_Located(suite, place, was_asked_for))
    return located


def _operation(variant: Variant) -> Hashable:
    """What its reference is called. `base` is no name of one operation, so its inputs must tell."""
    return variant.reference.optional if isinstance(variant.reference, Base) else variant.reference.name


def kernels(variant: Variant) -> tuple[str, ...]:
    if variant.call:
        return (variant.call.name,)
    return tuple(name.partition("<")[0] for name in variant.entry_points)


def _take_alike(
    head: list[_Item],
    base: list[_Item],
    head_key: Callable[[_Item], Hashable],
    base_key: Callable[[_Item], Hashable],
    *,
    single: bool,
) -> list[tuple[list[_Item], list[_Item]]]:
    """Remove from both lists, and return, the items that have a key in common. With `single`, only one against one."""
    found = []
    for key in dict.fromkeys(map(head_key, head)):
        ours = [item for item in head if head_key(item) == key]
        theirs = [item for item in base if base_key(item) == key]
        if theirs and (len(ours) == len(theirs) == 1 or not single):
            found.append((ours, theirs))
            head[:] = [item for item in head if head_key(item) != key]
            base[:] = [item for item in base if base_key(item) != key]
    return found


def _by_variant_and_case(side: Side) -> dict[str, dict[Hashable, list[Cell]]]:
    table: dict[str, dict[Hashable, list[Cell]]] = {variant.name: {} for variant in side.variants}
    for cell in side.cells:
        table[cell.variant.name].setdefault(side.case_of(cell), []).append(cell)
    return table


def _twins(ours: list[Cell], theirs: list[Cell], match: VariantMatch, equivalence: Equivalence) -> dict[Cell, Cell]:
    if len(ours) == len(theirs) == 1:
        return {ours[0]: theirs[0]}
    twins = {}
    if len(match.head) == len(match.base) == 1:
        by_tuning = {cell.key.params: cell for cell in theirs}
        twins = {cell: by_tuning[cell.key.params] for cell in ours if cell.key.params in by_tuning}
    taken = set(twins.values())
    free = [cell for cell in theirs if cell not in taken]
    for cell in ours:  # an axis may have been renamed, or added with its former value
        if cell not in twins and (same := next((each for each in free if equivalence.same_work(cell, each)), None)):
            twins[cell] = same
            free.remove(same)
    if len(match.head) == len(match.base) == 1:  # the same, where the code has changed too
        shared = set.intersection(*(set(cell.params) for cell in ours + theirs))
        keys: tuple[Callable[[Cell], Hashable], ...] = (
            lambda cell: tuple(item for item in cell.key.params if item[0] in shared),
            lambda cell: tuple(cell.params.values()),
        )
        left = [cell for cell in ours if cell not in twins]
        for key in keys:
            twins |= {new: old for (new,), (old,) in _take_alike(left, free, key, key, single=True) if key(new)}
    return twins


def _shipped_pairs(head: Side, base: Side, matches: Sequence[VariantMatch], twins: dict[Cell, Cell]) -> list[Pair]:
    """What the head ships against what the base does, in each case and group."""
    renamed_groups = {old.group: match.head[0].group for match in matches for old in match.base}
    ours: dict[Hashable, dict[str, list[Cell]]] = defaultdict(dict)
    theirs: dict[Hashable, dict[str, list[Cell]]] = defaultdict(dict)
    for cell in head.cells:
        if cell in head.shipped:
            ours[cell.key.case].setdefault(cell.variant.group, []).append(cell)
    for cell in base.cells:
        if cell in base.shipped:
            group = renamed_groups.get(cell.variant.group, cell.variant.group)
            theirs[base.case_of(cell)].setdefault(group, []).append(cell)
    pairs = []
    for case, new in ours.items():
        old = theirs[case]
        pairs += [Pair(tuple(new[group]), tuple(old[group]), SHIPPED) for group in new if group in old]
        # Groups that only one side ships meet each other, as when a less precise variant is now shipped.
        only_new = [cell for group in new if group not in old for cell in new[group]]
        only_old = [cell for group in old if group not in new for cell in old[group]]
        pairs.append(Pair(tuple(only_new), tuple(only_old), SHIPPED))
    return [pair for pair in pairs if pair.head and not set(pair.base) <= {twins.get(cell) for cell in pair.head}]
