"""The base's bar: the cells that hold a changed kernel to what the base's suite and settings asked of it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.errors import HarnessError
from harness.gating.changes.change_set import ChangeSet
from harness.gating.changes.fingerprint import Equivalence
from harness.gating.changes.targets import TargetChange
from harness.gating.pairing.crossing import completions, demanded_values, demands, on_case
from harness.gating.pairing.lending import code_file
from harness.gating.pairing.pairs import Pair, Side, SuiteMatch, kernels
from harness.gating.pairing.supplied import under_suite_of
from harness.gating.pairing.yardsticks import asks_the_same, sharing_functions
from harness.gpus import Gpu
from harness.results import Axes, CellError, grouped
from harness.suite.axes import distinct
from harness.suite.cells import Cell
from harness.suite.document import Node
from harness.suite.expr import Expr
from harness.suite.functions import read_function
from harness.suite.model import Variant


@dataclass(frozen=True, eq=False)
class Hurdle:
    """One configuration of the head, and one cell of the base whose demands it must meet."""

    own: Cell  # that configuration in the base's case, as the head's suite would have it
    base: Cell
    cells: tuple[Cell, ...]  # one for each value that the head's new axes may take. One of them must pass.
    error: CellError | None = None  # why there are none
    is_new: bool = False  # the base lacks this configuration
    is_same: bool = False  # its code has not changed, and it is here to be timed with the other tunings
    is_dropped: bool = False  # the head's suite lacks this variant, and so its code may be gone
    unasked: frozenset[str] = frozenset()  # the GPUs on which only the base asks for it
    against: Cell | None = None  # `base` on the data of those cells, for `reference: base`


@dataclass
class Bar:
    hurdles: list[Hurdle] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)  # for the bench cases that the head's suite does not time
    base_checks: list[Cell] = field(default_factory=list)  # which show whether the base is fit to be timed


def find_bar(changes: ChangeSet, equivalence: Equivalence, targets: TargetChange) -> Bar:
    """For the cells that `changes` answers for. It is empty where the code is the same, or the head asks as much."""
    finder = _Finder(changes, equivalence, targets)
    for suites in changes.suites:
        if suites.base.suite and suites.base.suite.name not in equivalence.base.checkout.lent:
            finder.add_suite(suites)
    return finder.bar


class _Finder:
    def __init__(self, changes: ChangeSet, equivalence: Equivalence, targets: TargetChange) -> None:
        self.bar = Bar()
        self._changes, self._equivalence, self._targets = changes, equivalence, targets
        self._wanted, self._removed = set(changes.cells), set(changes.removed)
        own = equivalence.gpus[0]  # a GPU's run includes the CPU device, and the CPU device lists what needs a GPU
        self._gpus = tuple(dict.fromkeys((*equivalence.gpus, replace(own, real=not own.real))))

    def add_suite(self, suites: SuiteMatch) -> None:
        head, base = suites.head, suites.base
        ours = {cells[0].variant.name: cells for cells in grouped(head.cells, lambda cell: cell.variant.name)}
        theirs = {cells[0].variant.name: cells for cells in grouped(base.listed, lambda cell: cell.variant.name)}
        self.bar.base_checks += [cell for cells in theirs.values() for cell in cells if cell.check]
        held: set[str] = set()
        for variant, former in _successions(suites):
            held.update(each.name for each in former)
            cells, old = ours.get(variant.name, []), [cell for each in former for cell in theirs.get(each.name, ())]
            if self._is_untouched(cells, old, base):
                continue
            at_case = _by_base_case(cells, base)
            axes = {name for params in variant.configurations for name in params}
            fixed = {cell: demanded_values(cell, axes, self._gpus[0]) if axes else {} for cell in old}
            keys = {cell: (cell.key.case, tuple(values.items())) for cell, values in fixed.items()}
            for case in grouped(old, keys.__getitem__):
                self._add_case(head, variant, at_case.get(case[0].key.case, []), case, fixed[case[0]])
        for name, cells in theirs.items():
            if name not in held and not cells[0].variant.expect and self._removed.intersection(cells):
                self._add_dropped(cells, head)

    def _is_untouched(self, ours: Sequence[Cell], theirs: Sequence[Cell], base: Side) -> bool:
        if base.stand_ins or self._removed.intersection(theirs):
            return False
        return all(cell in self._changes.identical for cell in ours if cell in self._wanted)

    def _tunings(self, variant: Variant, ours: list[Cell], theirs: list[Cell], fixed: Axes) -> list[Axes]:
        """The configurations to hold. If the head has none with the `fixed` values, each is given those."""
        every = variant.swept if self._changes.is_swept else variant.configurations
        asked = every if self._removed.intersection(theirs) else [cell.params for cell in ours if cell in self._wanted]
        if any(_agrees(params, fixed) for params in every):
            return distinct(params for params in asked if _agrees(params, fixed))
        return distinct({name: fixed.get(name, value) for name, value in params.items()} for params in asked)

    def _add_case(self, head: Side, variant: Variant, ours: list[Cell], theirs: list[Cell], fixed: Axes) -> None:
        """`theirs` are the base's cells of one case, and `ours` those of the head's variant that stand for them.

        The tuning values that are `fixed` are part of what the base asks, and so count as part of the case.
        """
        assert head.suite is not None
        tunings = self._tunings(variant, ours, theirs, fixed)
        ours = [cell for cell in ours if _agrees(cell.params, fixed)]
        cases, gpu = head.suite.check + head.suite.bench, self._gpus[0]
        hurdles, is_changed, is_timed = [], False, True
        for params in tunings:
            standing = [cell for cell in ours if cell.params == params]
            base = self._former(params, standing, theirs)
            like = base or next((cell for cell in theirs if ours and self._asks_the_same(ours[0], cell)), theirs[0])
            code = Cell(head.suite.name, head.suite.path, variant, params, like.case, bench=False, check=like.check)
            options = [replace(code, case=case) for case in completions(code, cases, like, gpu)]
            asked = self._asked_on(options[0], base, ours, theirs)
            unasked = {gpu for gpu in asked if gpu in self._targets.left or not self._exists(standing, gpu)}
            is_met = not unasked and any(self._covers(cell, like) for cell in standing)
            if not asked or (is_met and (self._is_timed(standing, like) or not like.bench)):
                continue
            is_same = base is not None and any(self._same_work(each, base) for each in options)
            is_changed |= not is_same
            is_timed &= self._is_timed(standing, like)
            hurdle = self._hurdle(options, cases, like, self._where(asked, variant))
            names = frozenset(gpu.name for gpu in unasked if gpu.real)
            hurdles.append(replace(hurdle, is_new=base is None, is_same=is_same, unasked=names))
        if not is_changed:
            return
        if is_timed or variant.expect or not (theirs[0].bench and theirs[0].variant.gate):
            self.bar.hurdles += [hurdle for hurdle in hurdles if not hurdle.is_same]
        elif any(hurdle.is_new for hurdle in hurdles):
            self._add_timed(hurdles, theirs, "the best of its tunings")
        else:
            for hurdle in (hurdle for hurdle in hurdles if not hurdle.is_same):
                self._add_timed([hurdle], [hurdle.base], "")

    def _add_timed(self, hurdles: Sequence[Hurdle], theirs: Sequence[Cell], note: str) -> None:
        """Where a new axis leaves a choice, the head's own cases are timed, and these are only checked."""
        if all(len(each.cells) == 1 and each.cells[0].case == hurdles[0].cells[0].case for each in hurdles):
            hurdles = [replace(each, cells=(replace(each.cells[0], bench=True),)) for each in hurdles]
            note = "; ".join(filter(None, ("under the base's suite", note)))
            self.bar.pairs.append(Pair(tuple(each.cells[0] for each in hurdles), tuple(theirs), note))
        self.bar.hurdles += hurdles

    def _add_dropped(self, theirs: list[Cell], head: Side) -> None:
        """A variant that has left the suite, while its code has stayed in a file that the head still uses."""
        old = theirs[0].variant
        if any(kernels(each) == kernels(old) and _is_tuning(each, old) for each in head.variants):
            return
        if (variant := _on_files_of_head(old, self._equivalence)) is None:
            return
        for base in filter(self._removed.__contains__, theirs):
            code = replace(base, variant=variant, bench=False)
            if not self._same_work(code, base):
                self.bar.hurdles.append(Hurdle(code, base, (code,), is_dropped=True))

    def _hurdle(self, options: Sequence[Cell], cases: Sequence[Axes], base: Cell, where: Expr | None) -> Hurdle:
        asking, cells, errors = sharing_functions(base, options[0], self._equivalence), {}, []
        for code in options:
            try:
                cell = under_suite_of(code, asking, self._equivalence, self._gpus, where)
                cell = on_case(cell, _without_old_names(cell.case, cases))
                cells[cell.key] = cell
            except CellError as error:
                errors.append(error)
        against = replace(asking, variant=replace(asking.variant, known=base.variant.known))
        return Hurdle(options[0], base, tuple(cells.values()), None if cells else errors[0], against=against)

    def _former(self, params: Axes, standing: Sequence[Cell], theirs: Sequence[Cell]) -> Cell | None:
        """The base's cell with this configuration, whose axes may have had other names."""
        twins = self._changes.pairing.twins
        known = [(twins[cell].variant.name, twins[cell].params) for cell in standing if cell in twins]
        by_twin = (cell for cell in theirs if (cell.variant.name, cell.params) in known)
        return next(by_twin, None) or next((cell for cell in theirs if cell.params == params), None)

    def _asked_on(self, code: Cell, base: Cell | None, ours: Sequence[Cell], theirs: Sequence[Cell]) -> list[Gpu]:
        """A new configuration may leave a case or a GPU to the variant's others, if there is one to take it."""
        asked = []
        for gpu in self._gpus:
            if all(self._equivalence.base.prepared(cell, gpu).is_excluded for cell in ([base] if base else theirs)):
                continue
            others = ours or [replace(code, params=params) for params in code.variant.configurations]
            if base or self._exists([code], gpu) or not self._exists(others, gpu):
                asked.append(gpu)
        return asked

    def _exists(self, cells: Sequence[Cell], gpu: Gpu) -> bool:
        for cell in cells:
            with contextlib.suppress(HarnessError):  # the head's suite was not written for this case
                if cell.variant.where is None or not self._equivalence.head.prepared(cell, gpu).is_excluded:
                    return True
        return False

    def _where(self, asked: Sequence[Gpu], variant: Variant) -> Expr | None:
        """A condition that holds on just these GPUs. The base's own may use names that the head has changed."""
        if len(asked) == len(self._gpus):
            return None
        models = [(gpu.cc, gpu.sm_count, gpu.real) for gpu in asked]
        if self._targets.emulated in asked:
            models.append((*models[asked.index(self._targets.emulated)][:2], True))
        return Expr(f"(gpu.cc, gpu.sm_count, gpu.real) in {models}", variant.place)

    def _asks_the_same(self, cell: Cell, base: Cell) -> bool:
        return asks_the_same(cell, base, self._equivalence)

    def _covers(self, cell: Cell, base: Cell) -> bool:
        return (cell.check or not base.check) and self._asks_the_same(cell, base)

    def _is_timed(self, standing: Sequence[Cell], base: Cell) -> bool:
        """Whether the head's own suite times this, on the base's data."""
        gpu, same = self._gpus[0], self._equivalence.same_function
        return any(
            cell.bench
            and self._exists([cell], gpu)
            and demands(cell, gpu).data == demands(base, gpu).data
            and same(cell.variant.inputs, base.variant.inputs)
            for cell in standing
        )

    def _same_work(self, code: Cell, base: Cell) -> bool:
        try:
            return self._equivalence.same_work(code, replace(base, case=code.case))
        except HarnessError:
            return False


def _without_old_names(case: Axes, cases: Sequence[Axes]) -> Axes:
    """As the head's `cases` would spell it, if each axis that they lack has only been renamed."""
    kept = {name: value for name, value in case.items() if any(name in each for each in cases)}
    return kept if all(value in kept.values() for value in case.values()) else case


def _agrees(params: Axes, fixed: Axes) -> bool:
    return all(params.get(name, value) == value for name, value in fixed.items())


def _successions(suites: SuiteMatch) -> Iterator[tuple[Variant, Sequence[Variant]]]:
    """Each variant of the head with those of the base that it succeeds. Calling one a planted fault changes nothing."""
    matched = {old.name for match in suites.matches for old in match.base}
    for match in suites.matches:
        yield from ((variant, match.base) for variant in match.head if not variant.expect)
    unmatched = [old for old in suites.base.variants if old.name not in matched and not old.expect]
    for variant in (variant for variant in suites.head.variants if variant.expect):
        if former := [old for old in unmatched if old.name in (variant.name, *variant.was)]:
            yield variant, former


def _by_base_case(cells: Sequence[Cell], base: Side) -> dict[object, list[Cell]]:
    """The head's cells, under each case of the base that theirs stands for."""
    former = {each.case: each.former.key.case for each in base.stand_ins.values() if each.former}
    groups = grouped(cells, lambda cell: former.get(cell.key.case, cell.key.case))
    return {former.get(same[0].key.case, same[0].key.case): same for same in groups}


def _is_tuning(ours: Variant, theirs: Variant) -> bool:
    """Whether a variant that launches the same kernels differs in no more than how it launches them."""
    names = [(each.entry_points, len(each.steps)) for each in (ours, theirs)]
    return not ours.expect and ours.group == theirs.group and names[0] == names[1]


def _on_files_of_head(old: Variant, equivalence: Equivalence) -> Variant | None:
    head, base = equivalence.head.checkout, equivalence.base.checkout
    for variant in (variant for suite in head.suites for variant in suite.variants):
        if code_file(variant, head) != code_file(old, base):
            continue
        if not (variant.call and old.call):
            return replace(old, source=variant.source, include=variant.include, place=variant.place)
        if old.call.returns:  # an operator or a backward pass, whose parameters come from the suite
            return replace(old, call=replace(old.call, path=variant.call.path, tree=variant.call.tree))
        with contextlib.suppress(HarnessError):  # the function is gone
            node = Node(variant.call.place, "call", f"{variant.call.path.name}:{old.call.name}")
            return replace(old, call=read_function(node, variant.call.path.parent, variant.call.tree))
    return None
