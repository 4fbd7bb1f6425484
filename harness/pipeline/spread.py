"""Checking several suites at once on the CPU device, where there is no timing to disturb."""

import os
from collections.abc import Callable, Sequence

from harness.pipeline.cell_runner import CellRunner
from harness.pipeline.context import RunContext
from harness.pipeline.prepare import PreparedCell
from harness.pipeline.together import work_together
from harness.results import NO_ANSWER, Reason, grouped

LEAST_CELLS = 100  # fewer are done before more workers would pay
_MOST_AT_ONCE = 4  # a case may take a quarter of the memory
_MAY_BE_CROWDED_OUT = (Reason.TIMEOUT, Reason.CRASH, *NO_ANSWER)

Check = Callable[[Sequence[PreparedCell], CellRunner], None]


def check_side_by_side(cells: Sequence[PreparedCell], runner: CellRunner, check: Check) -> Sequence[PreparedCell]:
    """Returns the cells that are left to check alone: all of a small run, and suites that others may have slowed."""
    context, suites = runner.context, grouped(cells, lambda each: each.cell.path)
    at_once = min(len(suites), len(os.sched_getaffinity(0)), _MOST_AT_ONCE)
    is_built = any((tree := each.cell.variant.reference.tree) and tree.prefix for each in cells)
    if context.machine.info.kind != "cpu" or len(cells) < LEAST_CELLS or at_once < 2 or is_built:
        return cells

    shared = runner.found

    def work(suite: Sequence[PreparedCell], fresh: RunContext) -> None:
        own = CellRunner(fresh)
        own.found = shared
        check(suite, own)

    def keep_findings() -> None:
        runner.found = dict(shared)  # without the cells that will fail because their workers are ended

    work_together(work, [(suite, None) for suite in suites], context, at_once, keep_findings)
    crowded = (suite for suite in suites if any(_may_be_crowded_out(each, runner) for each in suite))
    return [each for suite in crowded for each in suite]


def _may_be_crowded_out(prepared: PreparedCell, runner: CellRunner) -> bool:
    found = runner.found.get(prepared.cell)
    return found is not None and (found.reason or found.ended_by) in _MAY_BE_CROWDED_OUT
