"""Step 1: the cells that a command asks for."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness import gpus
from harness.errors import HarnessError
from harness.options import Options
from harness.project.definition import Definitions
from harness.project.suite_files import suite_files
from harness.results import CellKey
from harness.suite.cells import Cell, expand, matching
from harness.suite.model import Suite
from harness.suite.scope import Scope


@dataclass(frozen=True)
class Selection:
    """`where` has not been applied to these cells, because it depends on the GPU."""

    suites: Sequence[Suite]
    cells: Sequence[Cell]  # those that were asked for
    every: Sequence[Cell]  # all that the suites have
    files: Mapping[str, str] = field(default_factory=dict)  # as a Run's `suite_files`
    lacks_bench_cases: bool = False  # --no-bench has taken them out of `every`

    @property
    def is_whole(self) -> bool:
        return len(self.cells) == len(self.every)

    @cached_property
    def _suites(self) -> dict[str, Suite]:
        return {suite.name: suite for suite in self.suites}

    @property
    def asked_suites(self) -> list[Suite]:
        """Those with a cell that was asked for."""
        return [self._suites[name] for name in dict.fromkeys(cell.suite for cell in self.cells)]

    def suite_of(self, cell: Cell) -> Suite:
        return self._suites[cell.suite]

    def definitions(self) -> dict[Hashable, str]:
        """The hash of each selected variant whose files can be read, by its `variant_key`. It reads those files."""
        definitions = Definitions()
        cells = {cell.key.variant_key: cell for cell in self.cells}
        return {key: found.digest for key, cell in cells.items() if (found := definitions.of(cell.variant))}


def select(suites: Sequence[Suite], options: Options, only: Collection[CellKey] | None = None) -> Selection:
    """`only` narrows the selection further than -k does."""
    every = [cell for suite in suites for cell in expand(suite, sweep=options.sweep)]
    if not options.bench:
        every = [replace(cell, bench=False) for cell in every if cell.check]
    if not every:
        raise HarnessError("--no-bench leaves nothing to run, as there are no check cases. Add some.")
    cells = matching(every, options.select) if options.select else every
    if not cells:
        example = every[0].replay.partition(" -k ")[2]
        raise HarnessError(f'-k "{options.select}" selects none of the {len(every)} cells. One is: -k {example}')
    cells = cells if only is None else [cell for cell in cells if cell.key in only]
    selection = Selection(suites, cells, every, suite_files(suites), not options.bench)
    _require_valid_ship(selection)
    return selection


def is_shipped(suite: Suite, cell: Cell, gpu: gpus.Gpu) -> bool:
    return any(
        ship.where is None or Scope(cell, gpu).value(ship.where)
        for ship in suite.ship
        if ship.variant == cell.variant.name and ship.params.items() <= cell.params.items()
    )


def _require_valid_ship(selection: Selection) -> None:
    """`ship` is needed only in the last step. A slip in its `where` is reported now, so that it costs no run."""
    gpu = gpus.table()["H100"]
    for cell in selection.cells:
        suite = selection.suite_of(cell)
        if not any(ship.where for ship in suite.ship):
            continue
        try:
            exists = Scope(cell, gpu).exists()
        except HarnessError:  # it needs the inputs function, or `prepare` will report it
            continue
        if exists:
            is_shipped(suite, cell, gpu)
