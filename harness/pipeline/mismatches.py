"""Giving each wrong cell of a Run the arrays of the launch that its message describes.

They may take gigabytes, so they do not travel with the findings. Workers leave them in a folder, each with a note.
"""

import contextlib
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.options import Options
from harness.redaction import redact
from harness.results import CellResult, Mismatch, Run, title
from harness.text import listed


def with_mismatches(work: Callable[[Options], Run], options: Options) -> Run:
    """The Run that `work` makes, with a warning for the cells whose arrays could not be kept."""
    with tempfile.TemporaryDirectory(prefix="harness-mismatches-", ignore_cleanup_errors=True) as folder:
        run = work(replace(options, mismatches=Path(folder)))
        notes, lost = _notes(Path(folder)), defaultdict(list)
        for cell in run.cells:
            note = _note_on(cell, notes[repr(cell.key)], run.device.kind)
            if note and note["trouble"]:
                lost[note["trouble"]].append(title(cell.suite, cell.variant, cell.params, cell.case))
            elif note:
                object.__setattr__(cell, "mismatch", _read(note["path"]))
    warnings = [f"The arrays of {listed(cells)} were not kept: {cause}." for cause, cells in lost.items()]
    return replace(run, warnings=(*run.warnings, *warnings)) if warnings else run


def _notes(folder: Path) -> dict[str, list[dict[str, Any]]]:
    """By cell, the earliest first."""
    notes = defaultdict(list)
    for path in sorted(folder.glob("*.json")):
        with contextlib.suppress(ValueError):  # Ctrl-C ended the worker while it wrote
            note = json.loads(path.read_text())
            notes[note["cell"]].append(note | {"path": path.with_suffix(".npz")})
    return notes


def _note_on(cell: CellResult, notes: list[dict[str, Any]], device: str) -> dict[str, Any] | None:
    """A cell may also have failed on the CPU device, for another target, or in a gate's base, which comes later.

    The first two lines of a message tell these apart: they give the wrong elements, and the value of the worst.
    """

    def is_quoted(note: dict[str, Any]) -> bool:
        return any(redact("\n".join(message.split("\n")[:2])) in cell.message for message in note["messages"])

    return min(filter(is_quoted, notes), key=lambda note: note["device"] != device, default=None)


def _read(path: Path) -> Mismatch:
    parts: dict[str, dict[str, Any]] = {"inputs": {}, "actual": {}, "expected": {}}
    with np.load(path) as arrays:
        for key in arrays:
            part, _, name = key.partition(".")
            parts[part][name] = arrays[key]
    return Mismatch(**parts)
