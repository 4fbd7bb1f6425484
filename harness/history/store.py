"""Filing runs in a results folder."""

import json
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.errors import HarnessError, shown
from harness.files import write_atomically
from harness.history import asv
from harness.history.records import read_records, write_record
from harness.results import Run


def record(runs: Sequence[Run], results: Path, project: Path) -> list[str]:
    """Add the runs, and bring asv's files up to date with all the records. Returns warnings.

    Records are written first, so after a kill the next call finishes the job.
    """
    try:
        results.mkdir(parents=True, exist_ok=True)
        with FileLock(results / ".lock"):
            for run in runs:
                write_record(run, results)
            stored, warnings = read_records(results)
            for name, document in asv.derive(stored).items():
                _update(results / name, document, warnings)
            _ensure_configuration(results.resolve(), project.resolve())
    except OSError as error:
        raise HarnessError(
            f"{shown(results)} cannot be written: {error.strerror}. Choose another with --results."
        ) from None
    return warnings


def _update(path: Path, document: dict[str, Any], warnings: list[str]) -> None:
    before = path.read_bytes() if path.exists() else b"{}"
    try:
        existing = dict(json.loads(before))
    except (ValueError, TypeError):
        aside = path.rename(path.with_name(f"{path.name}.{secrets.token_hex(3)}.damaged"))
        warnings.append(f"{shown(path)} was damaged. It was rebuilt, and the old file is now {shown(aside)}.")
        existing = {}
    if path.name == "benchmarks.json":  # the folder may serve ordinary asv benchmarks too
        document = {name: entry for name, entry in existing.items() if not _is_ours(entry)} | document
    if (data := json.dumps(document, separators=(",", ":")).encode() + b"\n") != before:
        write_atomically(path, data)


def _is_ours(entry: object) -> bool:
    return isinstance(entry, dict) and asv.MARK in entry


def _ensure_configuration(results: Path, project: Path) -> None:
    """At the top of the project. Results kept outside it get a file of their own, for asv's --config."""
    path = project / "asv.conf.json" if results.parent.is_relative_to(project) else results / "asv.conf"
    if not path.exists():
        repository = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
        settings = {
            "version": 1,
            "project": "kernels",
            "repo": os.path.relpath(repository, path.parent),
            "branches": ["HEAD"],
            "results_dir": os.path.relpath(results, path.parent),
        }
        write_atomically(path, json.dumps(settings, indent=2).encode() + b"\n")
