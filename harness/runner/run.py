"""`harness run`: from loaded suites to a Run."""

import itertools
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from harness import __version__
from harness.errors import HarnessError
from harness.history.provenance import provenance
from harness.results import Run, TargetFit
from harness.runner.batch import Batch
from harness.runner.conclusions import concluded, shipped_cells
from harness.runner.options import Listener, Options
from harness.runner.weaknesses import weaknesses
from harness.runner.workshop import functions_of, open_workshop
from harness.settings import Settings
from harness.suite.cells import Cell, expand, select
from harness.suite.model import Suite


def run_suites(suites: Sequence[Suite], options: Options, settings: Settings, listener: Listener) -> Run:
    """After Ctrl-C it returns what had finished, marked as interrupted."""
    started, clock = datetime.now(UTC), time.monotonic()
    cells, every = chosen_cells(suites, options)
    with open_workshop(options, settings, listener) as workshop:
        machine, pool, executor, on_gpu = workshop.machine, workshop.pool, workshop.executor, workshop.on_gpu
        workshop.preload(cells)
        batch = Batch(cells, workshop, options)
        entries, not_run = batch.entries, batch.not_run
        if not entries and not not_run:
            raise HarnessError(f"where: leaves none of the {len(cells)} selected cells on {machine.gpu.name}.")
        shipped = shipped_cells(suites, entries, machine)
        files = {*(suite.path for suite in suites), *(function.path for function in functions_of(cells))}
        origin = provenance(files, pool.files, settings.results, options.commit)
        listener.started(machine.info, len(entries))

        fits: dict[Cell, list[TargetFit]] = {}
        interrupted = False
        try:
            fits = batch.run(listener)
        except KeyboardInterrupt:
            interrupted = True

    complete = not interrupted and len(cells) == len(every)
    # The tree must have been this commit's from the first cell to the last.
    changed = on_gpu and provenance(files, pool.files, settings.results, options.commit, strict=False) != origin
    results = concluded(executor.results, fits, suites, shipped, [] if interrupted else cells, every)
    warnings = (*machine.warnings, *executor.warnings, *weaknesses(executor.checked, all_cases=complete))
    return Run(
        id=f"{started:%Y%m%dT%H%M%S}-{secrets.token_hex(4)}",
        version=__version__,
        started=started.isoformat(timespec="milliseconds"),
        seconds=round(time.monotonic() - clock, 3),
        commit=origin.commit,
        commit_date=origin.date,
        dirty=origin.dirty or changed,
        device=machine.info,
        cells=tuple(results),
        targets=tuple(itertools.chain.from_iterable(fits.values())),
        warnings=tuple(dict.fromkeys(warnings)),
        not_run=not_run,
        compiled=pool.compiled,
        cached=pool.cached,
        interrupted=interrupted,
        libraries=executor.libraries,
    )


def chosen_cells(suites: Sequence[Suite], options: Options) -> tuple[list[Cell], list[Cell]]:
    """Those that -k selects, and those that it selects among."""
    every = [cell for suite in suites for cell in expand(suite, sweep=options.sweep)]
    if not options.bench:
        every = [replace(cell, bench=False) for cell in every if cell.check]
    if not every:
        raise HarnessError("--no-bench leaves nothing to run, as there are no check cases. Add some.")
    cells = select(every, options.select) if options.select else every
    if not cells:
        example = every[0].replay.partition(" -k ")[2]
        raise HarnessError(f'-k "{options.select}" selects none of the {len(every)} cells. One is: -k {example}')
    return cells, every
