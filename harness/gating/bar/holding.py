"""Running the cells of the base's bar, and saying what they show."""

import contextlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from harness.gating.accepting import change_remedy
from harness.gating.bar.hurdles import Bar, Hurdle
from harness.gating.bar.inherited import check_base, fails_alike, failure, misfits
from harness.gating.bar.known import Former, Judgement, judge_known
from harness.gating.changes.targets import TargetChange
from harness.gating.findings import GateFindings, Held, Usage
from harness.gating.pairing.crossing import on_case
from harness.gating.pairing.pairs import Pair
from harness.gating.timing.side_by_side import Measured, Yardsticks, followed_by, side_by_side
from harness.gating.untimed import with_small_bench_cases
from harness.gating.verdicts import Verdicts
from harness.pipeline.context import Bases, RunContext, open_context
from harness.pipeline.findings import CellFindings, Findings
from harness.pipeline.finish import cell_result
from harness.project.checkout import Checkout
from harness.results import NO_ANSWER, CellError, CellKey, CellResult, Change, Reason, Verdict, grouped, label
from harness.settings import Settings
from harness.suite.cells import Cell
from harness.text import listed

_GONE = (Reason.COMPILE_ERROR, Reason.SIGNATURE)  # what a dropped variant gets if its kernel was deleted or rewritten


@contextlib.contextmanager
def _as_the_base_has_it(targets: TargetChange, settings: Settings | None, context: RunContext) -> Iterator[RunContext]:
    """The context, with the base's targets, and emulating the base's GPU."""
    machine = context.machine
    former = (*(gpu for gpu in machine.targets if gpu not in targets.added), *targets.dropped)
    if settings and targets.emulated:
        with open_context(replace(context.options, device="cpu"), settings, context.listener) as other:
            yield other
    else:
        yield replace(context, machine=replace(machine, targets=former))
        context.take_counts()


def hold(
    bar: Bar,
    thresholds: Mapping[Pair, float],
    targets: TargetChange,
    checkout: Checkout,
    budget: float,
    false_alarms: float,
    context: RunContext,
    *,
    is_timed: bool,
    tried: Collection[CellKey],
) -> tuple[Held, Findings]:
    """`checkout` is the base. Of the findings, only what `followed_by` takes has a meaning.

    A gate that `is_timed` has no answer without a GPU anyway, so it need not say what it leaves to one.
    `tried` are the changed cells that have run under the head's suite.
    """
    yardsticks, reword = Yardsticks(), checkout.with_commit_paths
    timed = {cell: pair.head[0] for pair in bar.pairs for cell in pair.base}
    by_configuration = {cell.key.configuration_key: like for cell, like in timed.items()}
    for cell in bar.base_checks:
        if like := by_configuration.get(cell.key.configuration_key):
            yardsticks.runs_as[cell] = replace(cell, suite=like.suite, path=like.path, bench=False)
    for cell, like in timed.items():
        yardsticks.runs_as[cell] = replace(on_case(cell, like.case), suite=like.suite, path=like.path)
    ours = [cell for hurdle in bar.hurdles for cell in hurdle.cells]
    with _as_the_base_has_it(targets, checkout.settings, context) as former:
        former.bases.update({cell: Bases((each.against or each.base,)) for each in bar.hurdles for cell in each.cells})
        measured = side_by_side(ours, thresholds, yardsticks, budget, false_alarms, former, strict=False)
        head, is_cpu_alone = measured.head, not (is_timed or former.machine.can_time)
        if is_cpu_alone and not head.interrupted:
            head = with_small_bench_cases(head, ours, budget, former)
        missed = {hurdle: error for hurdle in bar.hurdles if (error := _shortfall(hurdle, head))}
        if head.interrupted:
            return Held(), head
        faulty = [
            each for each in bar.hurdles if each not in missed and any(head.known(cell.key) for cell in each.cells)
        ]
        known = {hurdle.base: hurdle.own.variant.known for hurdle in (*missed, *faulty)}
        theirs = [replace(cell, variant=replace(cell.variant, known=reasons)) for cell, reasons in known.items()]
        if is_cpu_alone:  # the head has run in these cases, though they may be bench cases
            ran = {each.base.key for each in bar.hurdles if any(cell.key in head.cells for cell in each.cells)}
            theirs = [replace(cell, check=cell.check or cell.key in ran) for cell in theirs]
        base = check_base(theirs, former) if theirs else head
    if base.interrupted:
        return Held(), base
    results, excused = list(_slower(bar, measured)), []
    gaps: dict[Hashable, str] = {}
    for hurdle, error in missed.items():
        key = hurdle.cells[0].key if hurdle.cells else hurdle.own.key
        if _has_no_bar(hurdle, error, bar, head, base):
            continue
        if fails_alike(error.reason, key, head, hurdle.base.key, base):
            excused.append((hurdle, error))
        elif error.reason is Reason.SIGNATURE or error.reason in NO_ANSWER:
            gaps.setdefault(hurdle.own.key.variant_key, _gap(hurdle.own, reword(error.message)))
        else:
            cell = hurdle.cells[0] if hurdle.cells else hurdle.own
            results.append(broken(cell, hurdle.base.bench, CellError(error.reason, reword(error.message))))
    notices = list(_base_fails_too(excused))
    for hurdle in faulty:
        judged = _judge_known(hurdle, head, base)
        if judged.error:
            error = CellError(judged.error.reason, reword(judged.error.message))
            results.append(broken(hurdle.cells[0], hurdle.base.bench, error, advice=False))
        elif judged.gap:
            gaps.setdefault(hurdle.own.key.variant_key, reword(judged.gap))
        elif judged.notice:
            notices.append(judged.notice)
    for hurdle in () if is_timed else filter(partial(_needs_a_gpu, findings=head), bar.hurdles):
        gaps.setdefault(hurdle.own.key.variant_key, _gap(hurdle.own, "That needs a GPU."))
    held = Held(tuple(results), tuple(gaps.values()), tuple(dict.fromkeys(notices)))
    if is_cpu_alone:
        held = _with_too_large(held, bar, head, tried)
    return held, followed_by(head, base) if theirs else head


def _with_too_large(held: Held, bar: Bar, head: Findings, tried: Collection[CellKey]) -> Held:
    """A bench case of the base that is beyond the CPU is left out only if a smaller case has tried the change."""
    has_run = {key.configuration_key for key in (*tried, *head.cells, *head.other_code)}
    changed = (each for each in bar.hurdles if each.cells and not (each.is_same or each.is_dropped))
    left = [each for each in changed if all(not cell.check and cell.key in head.not_run for cell in each.cells)]
    gaps, notices = [], []
    for same in grouped(left, lambda each: each.own.key.variant_key):
        cell, cases = same[0].own, listed(dict.fromkeys(label(each.base.case) for each in same), "; ", most=3)
        if all(each.own.key.configuration_key in has_run for each in same):
            name = f"{cell.suite}: {cell.variant.name}"
            notices.append(f"{name} was not held to the base's suite at {cases}, which is too large for the CPU.")
        else:
            gaps.append(_gap(cell, f"The change shows only at {cases}, which is too large for the CPU."))
    return replace(held, gaps=(*held.gaps, *gaps), notices=(*held.notices, *notices))


def _judge_known(hurdle: Hurdle, head: Findings, base: Findings) -> Judgement:
    """The best news of the hurdle's cells that have passed."""
    former = Former(hurdle.base.key, hurdle.base.variant.known)
    passed = (cell for cell in hurdle.cells if not _error(cell.key, hurdle, head))
    judged = (judge_known(cell, head, former, base) for cell in passed)
    return min(judged, key=lambda each: (bool(each.error), bool(each.gap)))


def _needs_a_gpu(hurdle: Hurdle, findings: Findings) -> bool:
    """Whether it is a check case that the CPU device could not execute."""
    keys = [cell.key for cell in hurdle.cells if cell.check and cell.key not in findings.other_code]
    skipped = [key for key in keys if findings.cells.get(key, CellFindings()).reason is Reason.UNSUPPORTED]
    left = findings.not_run.intersection(keys).union(skipped)
    return not findings.device.is_gpu and bool(left) and len(left) == len(hurdle.cells)


def _shortfall(hurdle: Hurdle, findings: Findings) -> CellError | None:
    """Why none of a hurdle's cells has passed."""
    errors = [_error(cell.key, hurdle, findings) for cell in hurdle.cells]
    if not all(errors):
        return None
    error = errors[0] if errors else hurdle.error
    is_gone = error and hurdle.is_dropped and (error.reason in _GONE or error.while_loading)
    return None if is_gone else error


def _error(key: CellKey, hurdle: Hurdle, findings: Findings) -> CellError | None:
    """What the CPU device cannot execute is left to a GPU."""
    if error := failure(key, findings):
        return error
    found = findings.cells.get(key, CellFindings())
    if found.reason and (found.reason in NO_ANSWER or findings.device.is_gpu):
        return CellError(found.reason, found.message)
    unfit = (fit for fit in findings.fits.get(key, ()) if fit.reason and fit.target in hurdle.unasked)
    return next((CellError(Reason.UNSUPPORTED, fit.message) for fit in unfit), None)


def _has_no_bar(hurdle: Hurdle, error: CellError, bar: Bar, head: Findings, base: Findings) -> bool:
    """A launch need not fit where the base's did not, nor where a new configuration leaves the case to another."""
    if error.reason not in (Reason.UNSUPPORTED, Reason.LAUNCH_LIMIT):
        return False
    key, theirs = hurdle.cells[0].key, hurdle.base.key
    if hurdle.is_new:
        same = (each for each in bar.hurdles if each.own.key.variant_key == key.variant_key)
        if any(each.base.case == hurdle.base.case and not _shortfall(each, head) for each in same):
            return True
    if head.cells.get(key, CellFindings()).reason and (head.device.is_gpu or error.reason is Reason.LAUNCH_LIMIT):
        return base.cells.get(theirs, CellFindings()).reason is Reason.UNSUPPORTED
    return misfits(key, head, Reason.UNSUPPORTED) & hurdle.unasked <= misfits(theirs, base, Reason.UNSUPPORTED)


def _slower(bar: Bar, measured: Measured) -> Iterator[CellResult]:
    """The timed cells that are slower, or may be."""
    if not measured.head.device.is_gpu:
        return
    pairs = tuple(measured.pair_findings(pair, lambda _: Usage()) for pair in bar.pairs if pair in measured.decisions)
    cells = [cell for pair in bar.pairs if pair in measured.decisions for cell in pair.head]
    verdicts = Verdicts(GateFindings(measured.head, measured.base, {}, pairs, (), (), frozenset(), frozenset()), cells)
    for cell in cells:
        if (found := measured.head.cells.get(cell.key)) and found.reason is None:
            result = verdicts.given(cell, cell_result(cell, found))
            if result.verdict is Verdict.SLOWER or result.is_doubtful:
                yield result


def broken(cell: Cell, is_bench: bool, error: CellError, *, advice: bool = True) -> CellResult:
    message = f"Under the base's suite and settings: {error.message}"
    if advice:
        message += "\nIf the kernel is meant to do something else, or less, "
        message += f"give --accept-change or the line  {change_remedy(cell)}"
    reason = Reason.LAUNCH_LIMIT if error.reason is Reason.UNSUPPORTED else error.reason
    change = Change("under the base's suite", place=str(cell.variant.place))
    result = cell_result(cell, CellFindings(reason, message))
    return replace(result, bench=is_bench, expect=(), verdict=Verdict.BROKEN, change=change)


def _gap(cell: Cell, cause: str) -> str:
    return (
        f"{cell.suite}/{cell.variant.name} has changed, and cannot be held to the base's suite. {cause}\n"
        f"To hold it to the head's suite alone, give --accept-change or the line  {change_remedy(cell)}"
    )


def _base_fails_too(excused: Sequence[tuple[Hurdle, CellError]]) -> Iterator[str]:
    for same in grouped(excused, lambda item: (item[0].own.key.variant_key, item[1].reason)):
        cell, reason = same[0][0].own, same[0][1].reason
        cases = listed([label(hurdle.base.case) or "its one case" for hurdle, _ in same], "; ")
        yield (
            f"{cell.suite}: {cell.variant.name} does not pass the base's suite at {cases} ({reason}). "
            "The base fails there too, so that is not held against the change."
        )
