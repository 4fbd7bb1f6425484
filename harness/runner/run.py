"""`harness run`: from loaded suites to a Run."""

import contextlib
import itertools
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from harness import __version__
from harness.compiler.pool import Pool
from harness.errors import HarnessError
from harness.history.provenance import provenance
from harness.results import CellError, CellResult, Outcome, Reason, Run, TargetFit
from harness.runner.entries import Entry, make_entry, settle
from harness.runner.executor import Executor, failed
from harness.runner.fleet import Fleet
from harness.runner.machine import Machine, gpu_index, open_machine
from harness.runner.messages import OpenGpu, Task
from harness.runner.options import Listener, Options
from harness.runner.planted import judge_planted
from harness.runner.sanitize import Sanitizer
from harness.runner.supervisor import Supervisor
from harness.runner.weaknesses import weaknesses
from harness.settings import Settings
from harness.suite.cells import Cell, expand, select
from harness.suite.model import Function, Suite
from harness.suite.scope import Scope


def run_suites(suites: Sequence[Suite], options: Options, settings: Settings, listener: Listener) -> Run:
    """After Ctrl-C it returns what had finished, marked as interrupted."""
    started, clock = datetime.now(UTC), time.monotonic()
    every = [cell for suite in suites for cell in expand(suite, sweep=options.sweep)]
    if not options.bench:
        every = [replace(cell, bench=False) for cell in every if cell.check]
    if not every:
        raise HarnessError("--no-bench leaves nothing to run, as there are no check cases. Add some.")
    cells = select(every, options.select) if options.select else every
    if not cells:
        example = every[0].replay.partition(" -k ")[2]
        raise HarnessError(f'-k "{options.select}" selects none of the {len(every)} cells. One is: -k {example}')
    index = gpu_index(options.device)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True)))
        pool = stack.enter_context(contextlib.closing(Pool()))
        supervisor = stack.enter_context(contextlib.closing(Supervisor(listener.printed)))
        machine = open_machine(options, settings, supervisor, pool, scratch)
        if machine.host:
            stack.callback(machine.host.stop)
        on_gpu = machine.info.kind == "cuda"
        functions = _functions(cells)
        needs_torch = any("torch" in each.imports for each in functions) or any(cell.variant.call for cell in cells)
        supervisor.preload(("cupy",) * on_gpu + ("torch",) * needs_torch, spares=int(on_gpu))
        sanitizer = Sanitizer(OpenGpu(index or 0, options.timer), scratch) if options.sanitize else None

        existing = [entry for cell in cells if (entry := make_entry(cell, machine.gpu)).exists is not False]
        entries = [entry for entry in existing if on_gpu or entry.cell.check]
        not_run = sum(not entry.cell.variant.expect for entry in existing if not (on_gpu or entry.cell.check))
        executor = Executor(machine, pool, supervisor, listener)
        executor.compile_ahead(entries)
        fleet = Fleet(cells, machine, pool)
        entries = settle(entries, machine.gpu, executor.supply)
        if not entries and not not_run:
            raise HarnessError(f"where: leaves none of the {len(cells)} selected cells on {machine.gpu.name}.")
        shipped = _shipped(suites, entries, machine)
        files = {*(suite.path for suite in suites), *(function.path for function in functions)}
        origin = provenance(files, pool.files, settings.results, options.commit)
        listener.started(machine.info, len(entries))

        fits: dict[Cell, list[TargetFit]] = {}
        interrupted = False
        try:
            executor.run(entries)
            if sanitizer:
                listener.working("replaying under compute-sanitizer", len(entries))
                _sanitize(sanitizer, entries, executor, machine, pool)
            listener.working("compiling for the target GPUs", len(entries))
            fits = fleet.fits({cell: found.supplied for cell, found in executor.checked.items()})
        except KeyboardInterrupt:
            interrupted = True

    complete = not interrupted and len(cells) == len(every)
    # The tree must have been this commit's from the first cell to the last.
    changed = on_gpu and provenance(files, pool.files, settings.results, options.commit, strict=False) != origin
    results = _concluded(executor.results, fits, suites, shipped, [] if interrupted else cells, every)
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


def _functions(cells: Sequence[Cell]) -> set[Function]:
    variants = {id(cell.variant): cell.variant for cell in cells}.values()
    return {function for each in variants for function in (each.reference, each.inputs, each.call) if function}


def _shipped(suites: Sequence[Suite], entries: Sequence[Entry], machine: Machine) -> set[Cell]:
    ships = {suite.name: suite.ship for suite in suites}
    return {
        cell
        for cell in (entry.cell for entry in entries)
        for ship in ships[cell.suite]
        if ship.variant == cell.variant.name and ship.params.items() <= cell.params.items()
        if ship.where is None or Scope(cell, machine.gpu).value(ship.where)
    }


def _sanitize(sanitizer: Sanitizer, entries: Sequence[Entry], executor: Executor, machine: Machine, pool: Pool) -> None:
    """Bench cells are slow under a sanitizer, so they go only if they failed or their variant has no other cell."""
    assert machine.nvrtc is not None
    results = executor.results
    has_small = {id(entry.cell.variant) for entry in entries if entry.cell.check}
    never = (Reason.COMPILE_ERROR, Reason.SIGNATURE, Reason.TIMEOUT)
    chosen = [
        (entry.cell, pool.compile(machine.nvrtc, replace(unit, options=(*unit.options, "-lineinfo")), machine.gpu.cc))
        for entry in entries
        if (unit := entry.unit) and (result := results.get(entry.cell))
        if result.outcome is not Outcome.SKIPPED and result.reason not in never
        if entry.cell.check or result.reason or id(entry.cell.variant) not in has_small
    ]
    tasks = [Task(number, executor.lightened(cell), built.result(), {}) for number, (cell, built) in enumerate(chosen)]
    suspects = {task.number for task in tasks if results[chosen[task.number][0]].reason}
    groups = [[task for task in tasks if task.number not in suspects], *([tasks[number]] for number in suspects)]
    for task, error in sanitizer.findings(groups):
        cell = chosen[task.number][0]
        if reason := results[cell].reason:
            vague = (
                reason in (Reason.MISMATCH, Reason.UNSTABLE, Reason.CRASH) and error.reason.outcome is Outcome.FAILED
            )
            kept = reason if reason in cell.variant.expect or not vague else error.reason
            error = CellError(kept, f"{results[cell].message}\n{error}")
        results[cell] = failed(results[cell], error)


def _concluded(
    results: dict[Cell, CellResult],
    fits: dict[Cell, list[TargetFit]],
    suites: Sequence[Suite],
    shipped: set[Cell],
    finished: Sequence[Cell],
    every: Sequence[Cell],
) -> list[CellResult]:
    """Add what is known only of the run as a whole."""
    baselines = {suite.name: suite.baselines for suite in suites}
    planted: dict[int, list[Cell]] = {}
    for cell, result in results.items():
        broken = [fit for fit in fits.get(cell, ()) if fit.reason is Reason.COMPILE_ERROR]
        if broken and result.outcome is not Outcome.FAILED:
            names = ", ".join(fit.target for fit in broken)
            message = (
                f"For {names}: {broken[0].message}\nIf it is not meant for those, exclude them with where: on gpu.cc."
            )
            result = failed(result, CellError(Reason.COMPILE_ERROR, message))
        results[cell] = replace(result, baseline=cell.variant.name in baselines[cell.suite], shipped=cell in shipped)
        if cell.variant.expect:
            planted.setdefault(id(cell.variant), []).append(cell)
    ran, exist = (Counter(id(cell.variant) for cell in each) for each in (finished, every))
    for key, cells in planted.items():
        judged = judge_planted([results[cell] for cell in cells], complete=ran[key] == exist[key])
        results.update(zip(cells, judged, strict=True))
    return [replace(result, replay=cell.replay) if result.reason else result for cell, result in results.items()]
