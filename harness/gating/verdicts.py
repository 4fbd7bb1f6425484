"""Each cell's verdict, with its evidence, from the merged findings of a gate. It is pure."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from harness.gating.findings import BaseCell, CellChange, GateFindings, PairFindings, disqualifies
from harness.pipeline.findings import CellFindings
from harness.results import NO_ANSWER, THE_BASE, CellKey, CellResult, Change, Outcome, Reason, Verdict, label
from harness.suite.cells import Cell

_NO_GPU = "there is no GPU to time it on"
_NO_LONGER_FITS = "the base runs on this GPU, and the head cannot"
_REMEDY = "To go ahead without that, give --accept or an Accept-Slowdown: line"


class Verdicts:
    def __init__(
        self, findings: GateFindings, cells: Sequence[Cell], faulty: Collection[str] = (), *, is_timed: bool = True
    ) -> None:
        """`cells` are the head's, in the order of their suites. The base's version of a `faulty` one does not load."""
        self._faulty, self._is_timed = faulty, is_timed
        self._findings, self._head, self._base = findings, findings.head.cells, findings.base.cells
        self._on_gpu = findings.head.device.is_gpu
        self._paired = {key for pair in findings.pairs for key in pair.head}

        # For each configuration that is wrong somewhere, one cell that shows it.
        self._wrong_in_head: dict[Hashable, Cell] = {}
        for cell in cells:
            if cell.key in self._head and disqualifies(self._head[cell.key], of_base=False):
                self._wrong_in_head.setdefault(cell.key.configuration_key, cell)
        self._wrong_in_base: dict[Hashable, CellKey] = {}
        for key in sorted(self._base, key=repr):
            if disqualifies(self._base[key], of_base=True):
                self._wrong_in_base.setdefault(key.configuration_key, key)

        # A pair's verdict goes to the fastest of its head's cells.
        self._won: dict[CellKey, list[PairFindings]] = defaultdict(list)
        for pair in findings.pairs:
            self._won[min(pair.head, key=lambda key: _speed(self._head.get(key)))].append(pair)

    def given(self, cell: Cell, result: CellResult) -> CellResult:
        """The result with its verdict. A cell that has won several pairs takes the worst of theirs."""
        change = self._findings.changes.get(cell.key, CellChange())
        twin = change.twin
        if result.outcome is Outcome.FAILED and change.base_fails_too:
            result = replace(result, message=f"{result.message}\nThe base fails here too, for the same reason.")
            return self._with_verdict(cell, result, twin, Verdict.BROKEN, "the base fails here too")
        if result.outcome is Outcome.FAILED:
            return self._with_verdict(cell, result, twin, Verdict.BROKEN)
        if cell.key in self._paired and (wrong := self._wrong_in_head.get(cell.key.configuration_key)):
            return self._with_verdict(cell, result, twin, Verdict.BROKEN, f"it fails at {label(wrong.case)}")
        if self._on_gpu and twin and twin.usage.fits and change.usage.fits is False and not cell.variant.expect:
            return self._with_verdict(cell, result, twin, Verdict.BROKEN, _NO_LONGER_FITS)
        if result.reason in NO_ANSWER:
            return self._with_verdict(cell, result, twin, Verdict.INCONCLUSIVE, "it could not be checked")
        if pairs := self._won.get(cell.key):
            return min((self._of_pair(cell, result, pair) for pair in pairs), key=lambda each: each.urgency)
        if change.lacks_base:
            return self._with_verdict(cell, result, None, Verdict.INCONCLUSIVE, "the base does not build or load")
        if not (self._is_timed or change.is_identical):
            return self._untimed(cell, result, twin)
        is_guarded = self._is_timed and cell.bench and cell.variant.gate and not cell.variant.expect
        if change.has_faulty_base and is_guarded and self._on_gpu:
            note = f"the base does not load, so it was not timed. {_REMEDY}"
            return self._with_verdict(cell, result, None, Verdict.INCONCLUSIVE, note)
        if twin is None:
            return self._with_verdict(cell, result, None, Verdict.ADDED)
        if change.is_identical:
            evidence = None if twin.configuration == cell.configuration else Change(against=twin.configuration)
            return replace(result, verdict=Verdict.IDENTICAL, change=evidence, time=None)
        if not self._on_gpu:
            return self._with_verdict(cell, result, twin, Verdict.INCONCLUSIVE, _NO_GPU)
        if result.outcome is Outcome.SKIPPED and not cell.variant.expect:
            return self._with_verdict(cell, result, twin, Verdict.INCONCLUSIVE, "it did not run on this GPU")
        return self._with_verdict(cell, result, twin, Verdict.CHECKED)

    def _untimed(self, cell: Cell, result: CellResult, twin: BaseCell | None) -> CellResult:
        if result.was_checked:
            return self._with_verdict(cell, result, twin, Verdict.CHECKED if twin else Verdict.ADDED)
        if cell.key in self._findings.head.other_code:
            return self._with_verdict(cell, result, twin, Verdict.CHECKED, "for other targets, on the CPU device")
        return self._with_verdict(cell, result, twin, Verdict.INCONCLUSIVE, "it was not checked")

    def _of_pair(self, cell: Cell, result: CellResult, pair: PairFindings) -> CellResult:
        right = [each for each in pair.base if self._is_right_in_base(each)]
        rival = min(right or pair.base, key=lambda each: _speed(self._base.get(each.key)))
        if not self._on_gpu and self._may_be_new(cell):
            return self._with_verdict(cell, result, None, Verdict.ADDED)
        if not self._on_gpu:
            return self._with_verdict(cell, result, rival, Verdict.INCONCLUSIVE, _NO_GPU)
        if right and result.reason is Reason.UNSUPPORTED:
            return self._with_verdict(cell, result, rival, Verdict.BROKEN, _NO_LONGER_FITS)
        if right and pair.decision:
            return self._timed(cell, result, rival, pair)

        key = self._where_wrong(rival) or rival.key
        former = self._base.get(key, CellFindings())
        cause = former.message.partition("\n")[0]
        if key not in self._base and result.reason is None and not self._findings.base.interrupted:
            verdict, note = Verdict.ADDED, "the base's where: excludes this GPU"
        elif ended_by := self._head.get(cell.key, CellFindings()).ended_by:
            verdict, note = Verdict.CHECKED, f"its known {ended_by} keeps it from being timed"
        elif former.ended_by and result.reason is None:
            verdict, note = Verdict.ADDED, f"the base is no yardstick (its known {former.ended_by})"
        elif former.reason is None:
            verdict, note = Verdict.INCONCLUSIVE, "it was not timed"
        elif result.reason or former.reason in (Reason.OUT_OF_MEMORY, Reason.HARNESS_ERROR):
            verdict, note = Verdict.INCONCLUSIVE, f"it was not timed (the base: {former.reason})"
        elif self._does_not_load(cell, former):
            verdict = Verdict.INCONCLUSIVE
            note = f"the base does not load, so it was not timed: {cause.rstrip('.')}. {_REMEDY}"
        elif rival.is_call and former.reason is Reason.CRASH and not self._may_be_beyond(cell, rival):
            verdict = Verdict.INCONCLUSIVE
            note = f"the base's call fails, so it was not timed: {cause.rstrip('.')}. {_REMEDY}"
        else:
            verdict = Verdict.ADDED
            note = f"the base is no yardstick ({former.reason} at {label(dict(key.case))}): {cause}"
        return self._with_verdict(cell, result, rival, verdict, note)

    def _does_not_load(self, cell: Cell, former: CellFindings) -> bool:
        """Then it is unknown how fast the base is. A base that is wrong, or lacks the code, has no speed to keep."""
        if former.reason is Reason.SIGNATURE:
            return cell.suite in self._faulty
        return former.reason is Reason.REFERENCE_ERROR or (former.does_not_load and not self._may_be_new(cell))

    def _may_be_beyond(self, cell: Cell, rival: BaseCell) -> bool:
        """Whether the base's call may fail just because the head asks something new of it, such as a data type."""
        is_new_case = rival.checked_as and self._findings.changes.get(cell.key, CellChange()).twin is None
        passed = {(key.suite, key.variant) for key, found in self._base.items() if found.reason is None}
        return self._may_be_new(cell) or bool(is_new_case and (rival.checked_as, rival.key.variant) in passed)

    def _may_be_new(self, cell: Cell) -> bool:
        return self._findings.changes.get(cell.key, CellChange()).is_lent_code

    def _where_wrong(self, cell: BaseCell) -> CellKey | None:
        keys = cell.key, replace(cell.key, suite=cell.checked_as or cell.key.suite)
        return next(filter(None, (self._wrong_in_base.get(key.configuration_key) for key in keys)), None)

    def _is_right_in_base(self, cell: BaseCell) -> bool:
        has_passed = cell.key in self._base and self._base[cell.key].reason is None
        return has_passed and self._where_wrong(cell) is None

    def _timed(self, cell: Cell, result: CellResult, rival: BaseCell, pair: PairFindings) -> CellResult:
        assert pair.decision is not None
        decision, base_time = pair.decision, self._base[rival.key].time
        note = "; ".join(filter(None, (pair.note, decision.cause)))
        judged = self._with_verdict(cell, result, rival, decision.verdict, note)
        evidence = replace(
            judged.change or Change(),
            threshold=pair.threshold,
            low=decision.low,
            high=decision.high,
            processes=decision.processes,
            base_median=base_time.median if base_time else None,
        )
        return replace(judged, ratio=decision.ratio, change=evidence, time=result.time)

    def _with_verdict(
        self, cell: Cell, result: CellResult, rival: BaseCell | None, verdict: Verdict, note: str = ""
    ) -> CellResult:
        usage = self._findings.changes.get(cell.key, CellChange()).usage
        evidence = Change(note, place=str(cell.variant.place), occupancy=usage.occupancy)
        if result.held_to == THE_BASE and (own := self._head[cell.key].checked):
            evidence = replace(evidence, base_repeatable=own.was_repeatable)
        if rival:
            checked = self._base.get(rival.key, CellFindings()).checked
            evidence = replace(
                evidence,
                against="" if rival.configuration == cell.configuration else rival.configuration,
                base_resources=rival.usage.resources,
                base_occupancy=rival.usage.occupancy,
                base_error=checked.accuracy if checked else None,
            )
        resources = result.resources or usage.resources
        return replace(result, verdict=verdict, change=evidence, resources=resources, time=None)


def with_held(results: Sequence[CellResult], held: Sequence[CellResult]) -> list[CellResult]:
    """What the base's suite has shown of a cell takes the place of the cell's own result, if it is worse news."""
    worst: dict[CellKey, CellResult] = {}
    for result in held:
        worst[result.key] = min(worst.get(result.key, result), result, key=lambda each: each.urgency)
    merged = [min(each, worst.pop(each.key, each), key=lambda result: result.urgency) for each in results]
    return [*merged, *worst.values()]


def _speed(found: CellFindings | None) -> tuple[bool, float]:
    """A sorting key: the right cells first, and of those the fastest."""
    if found is None or found.reason:
        return True, float("inf")
    return False, found.time.median if found.time else float("inf")
