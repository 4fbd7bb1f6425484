"""`gate --no-bench`: checking what bench cases a CPU can, and telling which of the unchecked cells matter."""

import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from harness.errors import HarnessError
from harness.gating.findings import GateFindings
from harness.pipeline.cell_runner import CellRunner
from harness.pipeline.context import RunContext
from harness.pipeline.findings import Findings
from harness.pipeline.prepare import PreparedCell, prepare_cell, unit_on
from harness.results import CellKey, CellResult, Reason, Run, Verdict, title
from harness.suite.cells import Cell
from harness.text import counted, listed

_MOST_BYTES = 2**25  # of the arrays of a bench cell that the CPU device tries
_MOST_SECONDS = 5.0  # for one run of its launches
_TOO_LARGE = (Reason.TIMEOUT, Reason.OUT_OF_MEMORY, Reason.UNSUPPORTED, Reason.REFERENCE_ERROR)


def with_small_bench_cases(findings: Findings, cells: Sequence[Cell], budget: float, context: RunContext) -> Findings:
    """The CPU device's findings, with those of the bench cells that it can check in a moment, smallest first."""
    runner, deadline, found = CellRunner(context), time.monotonic() + budget, dict(findings.cells)
    done = {key.variant_key for key, each in found.items() if each.reason and each.reason is not Reason.UNSUPPORTED}
    waiting = [cell for cell in cells if cell.key in findings.not_run and not (cell.check or cell.variant.expect)]
    try:
        small = {cell: brief for cell in waiting if (brief := if_small(cell, context))}
        context.bases.update(
            {brief.cell: context.bases[cell] for cell, brief in small.items() if cell in context.bases}
        )
        for prepared in sorted(small.values(), key=_size):
            key = prepared.cell.key
            if key.variant_key in done or time.monotonic() > deadline:
                continue
            context.listener.working(f"checking {prepared.cell}", len(found))
            runner.check_if_quick(prepared)
            if runner.found[prepared.cell].reason in _TOO_LARGE:
                done.add(key.variant_key)
            else:
                found[key] = runner.found[prepared.cell]
    except KeyboardInterrupt:
        findings = replace(findings, interrupted=True)
    seconds = (datetime.now(UTC) - context.started).total_seconds()
    return replace(findings, cells=found, not_run=findings.not_run.difference(found), seconds=seconds)


def if_small(cell: Cell, context: RunContext) -> PreparedCell | None:
    """One whose sizes only its inputs function can tell is not tried, as that function may itself be slow."""
    brief = replace(cell, variant=replace(cell.variant, timeout=min(cell.variant.timeout, _MOST_SECONDS)))
    prepared = prepare_cell(brief, context.machine.gpu)
    return prepared if prepared.plan and _size(prepared) <= _MOST_BYTES else None


def _size(prepared: PreparedCell) -> int:
    assert prepared.plan is not None
    return sum(buffer.nbytes for buffer in prepared.plan.buffers)


def as_untimed(run: Run, cells: Mapping[CellKey, Cell], findings: GateFindings) -> Run:
    """Every changed cell that did not run now keeps the gate from passing, or is left out with a warning.

    A bench cell is left out if a smaller case, which has changed too, has passed with the same kernels.
    """
    head = findings.head

    def code(key: CellKey) -> Hashable:
        try:
            return key.configuration_key, unit_on(cells[key], replace(head.gpu, real=True))
        except HarnessError:
            return key

    def has_passed(result: CellResult) -> bool:
        return result.was_checked or result.key in head.other_code

    changed = [each for each in run.cells if each.key in cells and each.verdict is not Verdict.IDENTICAL]
    waiting = {each.key for each in changed if each.reason is Reason.NOT_RUN and not has_passed(each)}
    checked = {code(each.key) for each in changed if has_passed(each)} if waiting else set()
    wrong = {each.key.variant_key for each in run.cells if each.blocks}
    results, too_large = [], []
    for result in run.cells:
        if result.key not in waiting or result.reason is not Reason.NOT_RUN:
            results.append(result)
        elif not cells[result.key].check and code(result.key) in checked:
            if not result.expect and result.key.variant_key not in wrong:  # of those, enough is known
                too_large.append(result)
        else:
            results.append(replace(result, reason=Reason.UNSUPPORTED, message=_why_not_run(cells[result.key], head)))
    warnings = run.warnings
    if too_large:
        names = listed((title(each.suite, each.variant, each.params, each.case) for each in too_large), "; ", most=3)
        warnings += (
            f"{counted(len(too_large), 'changed bench cell')} did not run, being too large for the CPU: {names}. "
            "Only smaller cases were checked.",
        )
    return replace(run, cells=tuple(results), warnings=warnings, not_run=len(too_large), no_bench=True)


def _why_not_run(cell: Cell, head: Findings) -> str:
    if cell.check or prepare_cell(cell, head.gpu).is_excluded:
        return "It has changed, and its where: excludes this device."
    return "It has changed, and is too large for the CPU. No check case shows that change, so add one that does."
