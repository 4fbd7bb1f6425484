"""The cells that a request excuses: `--accept` lets them be slower, and `--accept-change` lifts the base's bar.

An expression may name cells of either side, as a case or an axis may be the base's alone.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.errors import HarnessError
from harness.gating.bar.hurdles import Bar
from harness.options import Options
from harness.project.checkout import Checkout
from harness.results import CellKey, CellResult, Verdict
from harness.suite.cells import Cell, expand, matching
from harness.text import listed

_EXCUSABLE = (Verdict.SLOWER, Verdict.INCONCLUSIVE)


def selected(
    expression: str, flag: str, head: Sequence[Cell | CellResult], base: Checkout, options: Options
) -> set[CellKey]:
    """Among these cells of the head, and all of the base's."""
    cells = list(head)
    for suite in base.suites + base.deleted_suites:
        with contextlib.suppress(HarnessError):  # the gate reports that suite as faulty
            cells += expand(suite, sweep=options.sweep)
    return {cell.key for cell in matching(cells, expression, flag)}


def accepted_changes(
    expression: str | None, bar: Bar, every: Sequence[Cell], base: Checkout, options: Options
) -> tuple[Bar, set[Cell]]:
    """What is left of the bar, and the head's cells that are held to their own suite alone."""
    if not expression:
        return bar, set()
    keys = selected(expression, "--accept-change", [*every, *(each.own for each in bar.hurdles)], base, options)
    hurdles = [each for each in bar.hurdles if each.own.key not in keys and each.base.key not in keys]
    left = {cell for each in hurdles for cell in each.cells}
    pairs = [pair for pair in bar.pairs if left.issuperset(pair.head)]
    return replace(bar, hurdles=hurdles, pairs=pairs), {cell for cell in every if cell.key in keys}


def change_remedy(cell: Cell) -> str:
    return f"Accept-Change: suite == {cell.suite!r} and variant == {cell.variant.name!r}"


def change_notices(expression: str | None, every: Sequence[Cell], base: Checkout, options: Options) -> Iterator[str]:
    if expression:
        keys = selected(expression, "--accept-change", every, base, options)
        names = listed(sorted(f"{key.suite}/{key.variant}" for key in keys))
        yield f'--accept-change "{expression}" holds cells of {names} to the head\'s suite alone.'


def with_accepted(
    results: Sequence[CellResult], expression: str | None, every: Sequence[Cell], base: Checkout, options: Options
) -> list[CellResult]:
    keys = selected(expression, "--accept", [*every, *results], base, options) if expression else set()
    return [
        replace(each, accepted=True) if each.verdict in _EXCUSABLE and each.key in keys else each for each in results
    ]
