"""The whole history as one table."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import HarnessError
from harness.history.catalog import require_catalog
from harness.history.measurement import COLUMNS, Measurement
from harness.history.records import left_out, read_record
from harness.settings import load_settings

if TYPE_CHECKING:
    import pandas as pd

_TYPES = dict.fromkeys(("median", "low", "high", "q25", "q75", "bytes", "flops", "roofline", "error"), "float64")
_TYPES |= dict.fromkeys(("samples", "registers", "spills", "shared"), "Int64")


def load_results(results: Path | str | None = None) -> "pd.DataFrame":
    """A row for each cell of each recorded run, oldest first, with times in seconds and a column for each axis.

    `results` defaults to the project's results folder. Planted faults are left out. A damaged record gives a warning.
    """
    import pandas as pd

    catalog = require_catalog(load_settings(Path.cwd()).results if results is None else Path(results))
    rows: list[dict[str, Any]] = []
    for entry in catalog.entries:
        try:
            run = read_record(catalog.path(entry))
        except HarnessError as error:
            catalog.damaged.append(left_out(error))
            continue
        cells = (replace(cell, variant=catalog.series.name(cell.suite, cell.variant)) for cell in run.cells)
        rows += (each.row() | each.axes() for each in (Measurement(run, cell) for cell in cells if not cell.expect))
    for message in catalog.damaged:
        warnings.warn(message, stacklevel=2)
    frame = (pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(COLUMNS))).astype(_TYPES)
    for name in ("commit_date", "started"):
        frame[name] = pd.to_datetime(frame[name], utc=True, format="ISO8601")
    return frame
