"""asv's files, as a pure function of the records. They are written as plain JSON: asv's own writer is not atomic."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.history.records import safe_name
from harness.history.series import Point, milliseconds, points
from harness.results import Run

ENVIRONMENT = "harness"
MARK = "harness_format"  # in the entries of benchmarks.json that are ours
_STATISTICS = {"stats_ci_99_a": "low", "stats_ci_99_b": "high", "stats_q_25": "q25", "stats_q_75": "q75"}
_COLUMNS = ["result", "params", "version", "started_at", "duration", *_STATISTICS, "stats_number", "stats_repeat"]

_Grid = dict[tuple[str, str], Point]


def derive(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """The documents, by their paths below the results folder."""
    grids: dict[tuple[str, str], dict[str, _Grid]] = defaultdict(lambda: defaultdict(dict))
    everything: dict[str, _Grid] = defaultdict(dict)
    latest: dict[tuple[str, str], Run] = {}
    for point in points(runs):
        name = f"{safe_name(point.cell.suite)}.{safe_name(point.method)}"
        key = (safe_name(point.run.device.name), point.run.commit or "")
        grids[key][name][point.variant, point.case] = everything[name][point.variant, point.case] = point
        latest[key] = point.run
    documents = {}
    for (machine, commit), run in latest.items():
        documents[f"{machine}/machine.json"] = {"version": 1, "machine": machine}
        documents[f"{machine}/{commit[:8]}-{ENVIRONMENT}.json"] = _results(machine, run, grids[machine, commit])
    documents["benchmarks.json"] = {"version": 2} | {
        name: _benchmark(name, everything[name]) for name in sorted(everything)
    }
    return documents


def _natural(text: str) -> list[tuple[str, int]]:
    return [(words, int(digits or 0)) for words, digits in re.findall(r"(\D*)(\d{0,30})", text)]


def _axes(grid: _Grid) -> list[list[str]]:
    return [sorted({key[axis] for key in grid}, key=lambda text: (_natural(text), text)) for axis in (0, 1)]


def _version(grid: _Grid) -> str:
    return safe_name(next(iter(grid.values())).method)


def _benchmark(name: str, grid: _Grid) -> dict[str, Any]:
    return {
        "name": name,
        "param_names": ["variant", "case"],
        "params": _axes(grid),
        "type": "time",
        "unit": "seconds",
        "version": _version(grid),
        MARK: 1,
    }


def _results(machine: str, run: Run, grids: dict[str, _Grid]) -> dict[str, Any]:
    return {
        "version": 2,
        "commit_hash": run.commit,
        "date": milliseconds(run.commit_date or run.started),
        "env_name": ENVIRONMENT,
        "python": "",
        "requirements": {},
        # asv starts a new line for each distinct value in here, so the driver and the compiler stand outside.
        "params": {"machine": machine},
        "driver": run.device.driver,
        "compiler": run.device.compiler,
        "result_columns": _COLUMNS,
        "results": {name: _row(run, grids[name]) for name in sorted(grids)},
    }


def _row(run: Run, grid: _Grid) -> list[Any]:
    """To asv, NaN is a cell that was not run and null one that failed."""
    axes = _axes(grid)
    found = [grid.get((variant, case)) for variant, case in itertools.product(*axes)]
    timings = [point.cell.time if point else None for point in found]
    return [
        [(timing and timing.median) if point else math.nan for point, timing in zip(found, timings, strict=True)],
        axes,
        _version(grid),
        milliseconds(run.started),
        run.seconds,
        *([timing and getattr(timing, field) for timing in timings] for field in _STATISTICS.values()),
        [timing and 1 for timing in timings],
        [timing and timing.count for timing in timings],
    ]
