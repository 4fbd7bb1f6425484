"""Taking cells of the head through the pipeline, with the base's cells that they are timed against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.gating.findings import BaseCell, PairFindings, Usage
from harness.gating.pairing.pairs import Pair
from harness.gating.timing.paired import PairedTiming
from harness.pipeline.context import RunContext
from harness.pipeline.execute import execute
from harness.pipeline.findings import CellFindings, Findings
from harness.pipeline.prepare import PreparedCell, prepare
from harness.results import CellError, CellKey
from harness.suite.cells import Cell
from harness.verdict.decision import Decision


@dataclass
class Yardsticks:
    """The base's cells as they are run. Those that are not timed show whether the base is fit to be compared with."""

    runs_as: dict[Cell, Cell] = field(default_factory=dict)
    unfit: dict[Cell, CellError] = field(default_factory=dict)  # those among them that cannot run, and why
    checked_as: dict[Cell, str] = field(default_factory=dict)  # see BaseCell.checked_as

    def base_cell(self, cell: Cell, usage: Usage) -> BaseCell:
        return BaseCell(
            self.key(cell), cell.configuration, usage, self.checked_as.get(cell), cell.variant.call is not None
        )

    def key(self, cell: Cell) -> CellKey:
        """In the base's findings."""
        return self.runs_as.get(cell, cell).key


@dataclass(frozen=True)
class Measured:
    head: Findings
    base: Findings
    decisions: Mapping[Pair, Decision]
    thresholds: Mapping[Pair, float]
    yardsticks: Yardsticks

    def pair_findings(self, pair: Pair, usage: Callable[[Cell], Usage]) -> PairFindings:
        return PairFindings(
            head=tuple(cell.key for cell in pair.head),
            base=tuple(self.yardsticks.base_cell(cell, usage(cell)) for cell in pair.base),
            note=pair.note,
            threshold=self.thresholds[pair],
            decision=self.decisions.get(pair),
        )


def side_by_side(
    ours: Sequence[Cell],
    thresholds: Mapping[Pair, float],
    yardsticks: Yardsticks,
    budget: float,
    false_alarms: float,
    context: RunContext,
    *,
    only_here: bool = False,
    strict: bool = True,
    also_compiled: Sequence[PreparedCell] = (),
) -> Measured:
    """Check `ours`, and time the pairs that `thresholds` has. `only_here` and `strict` are those of `prepare`."""
    runs_as = yardsticks.runs_as if context.machine.can_time else {}
    theirs = [each for cell, each in runs_as.items() if cell not in yardsticks.unfit]
    timed = {pair: replace(pair, base=tuple(runs_as[cell] for cell in pair.base)) for pair in thresholds if runs_as}
    context.preload([*ours, *theirs])
    prepared = prepare(ours, context, only_here=only_here, strict=strict)
    sides = [
        replace(
            prepared,
            targets=[*prepared.targets, *also_compiled],
            elsewhere=[*prepared.elsewhere, *(each.cell for each in also_compiled)],
        ),
        prepare(theirs, context, only_here=True, strict=False),
    ]
    timing = PairedTiming({timed[pair]: thresholds[pair] for pair in timed}, theirs, budget, false_alarms)
    head, base = execute(sides, context, timing)
    unfit = {yardsticks.key(cell): CellFindings().with_error(error) for cell, error in yardsticks.unfit.items()}
    decisions = {pair: timing.decisions[timed[pair]] for pair in timed if timed[pair] in timing.decisions}
    return Measured(head, replace(base, cells={**base.cells, **unfit}), decisions, thresholds, yardsticks)


def followed_by(first: Findings, later: Findings) -> Findings:
    """The findings of `first`, with the time that `later` took, its gaps, and whether it was interrupted."""
    return replace(
        first,
        seconds=later.seconds,
        gaps=tuple(dict.fromkeys((*first.gaps, *later.gaps))),
        compiled=first.compiled + later.compiled,
        cached=first.cached + later.cached,
        interrupted=first.interrupted or later.interrupted,
    )
