"""The rates, from the kept runs. It needs no GPU."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

Row = dict[str, Any]
# The kernels that are meant to take 5, 30 or 100 us come out a little to either side.
_BANDS = {"2 to 5 us": (0, 4.8), "5 to 30 us": (4.8, 29), "30 to 100 us": (29, 97), "100 us to 1 ms": (97, 2000)}


class Cell(NamedTuple):
    microseconds: float
    reads_memory: bool
    planted: float
    verdict: str
    ratio: float | None
    processes: int


def read(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def _cells(rows: Sequence[Row]) -> list[Cell]:
    return [Cell(*cell) for row in rows for cell in row["cells"]]


def _curve(cells: Sequence[Cell]) -> Iterator[str]:
    yield f"\n| planted | {' | '.join(_BANDS)} | mean as measured |\n| --: |{' --: |' * (len(_BANDS) + 1)}"
    for planted in sorted({cell.planted for cell in cells}):
        own = [cell for cell in cells if cell.planted == planted]
        bands = ([cell.verdict for cell in own if low <= cell.microseconds < high] for low, high in _BANDS.values())
        ratios = [cell.ratio for cell in own if cell.ratio]
        counts = " | ".join(f"{band.count('slower')} of {len(band)}" for band in bands)
        yield f"| {100 * planted:g}% | {counts} | {f'{fmean(ratios) - 1:.2%}' if ratios else ''} |"
    yield ""


def report(rows: Sequence[Row]) -> str:
    lines: list[str] = []
    for step in dict.fromkeys(row["step"] for row in rows):
        own = [row for row in rows if row["step"] == step]
        cells, limit = _cells(own), 0.005 if step == "fine" else 0.02
        alarms = sum(any(cell.verdict == "slower" and cell.planted < limit for cell in _cells([row])) for row in own)
        missed = sum(cell.verdict in ("unchanged", "faster") and cell.planted >= 2 * limit for cell in cells)
        lines.append(
            f"{step}: {len(own)} runs {dict(Counter(row['gpu'] for row in own))}, {alarms} with a false alarm, "
            f"exit codes {dict(Counter(row['exit'] for row in own))}, "
            f"median {median(row['seconds'] for row in own):.1f} s; "
            f"cells {dict(Counter(cell.verdict for cell in cells))}, {missed} cleared at twice the threshold or more"
        )
        if measured := [share for row in own for share in row.get("measured", ())]:
            caught = sum(all(cell.verdict == "slower" for cell in _cells([row])) for row in own)
            lines.append(
                f"Every cell was caught in {caught} of {len(own)} runs. "
                f"Measured apart from the gate, the slowdowns are {min(measured):.2%} to {max(measured):.2%}."
            )
        if any(cell.planted for cell in cells):
            lines += _curve(cells)
    return "\n".join(lines)
