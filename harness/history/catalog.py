"""What a results folder holds, found without opening the records that asv's files already account for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from harness.errors import HarnessError, shown
from harness.history.outline import Outline, outline_of
from harness.history.records import left_out, read_record
from harness.history.series import Series
from harness.history.stamp import Stamp, read_stamp
from harness.results import Run

OUTLINES = ".outlines"


class Trust(Enum):
    """When a stamp is believed."""

    LENGTH = auto()
    CHECKSUM = auto()
    NEVER = auto()


class Entry(NamedTuple):
    """A record, as a stamp lists it."""

    file: str  # below runs/
    size: int
    outline: str
    gpu: str
    commit: str
    commit_date: str
    started: str
    id: str
    seconds: float
    driver: str | None
    compiler: str | None


@dataclass
class Catalog:
    results: Path
    entries: list[Entry] = field(default_factory=list)  # oldest first: a later run of a commit replaces an earlier one
    outlines: dict[str, Outline] = field(default_factory=dict)
    stamps: dict[str, Stamp] = field(default_factory=dict)  # by the result file's path below the results folder
    damaged: list[str] = field(default_factory=list)

    @cached_property
    def series(self) -> Series:
        return Series([(entry.commit, self.outlines[entry.outline]) for entry in self.entries])

    def toolchain_changes(self) -> list[tuple[Entry, str]]:
        """Each record whose driver or compiler is not that of the GPU model's previous one, and the difference."""
        previous: dict[str, Entry] = {}
        changes = []
        for entry in self.entries:
            before, previous[entry.gpu] = previous.get(entry.gpu, entry), entry
            pairs = {"driver": (before.driver, entry.driver), "compiler": (before.compiler, entry.compiler)}
            if words := [f"{what} {old} to {new}" for what, (old, new) in pairs.items() if old != new]:
                changes.append((entry, ", ".join(words)))
        return changes

    def path(self, entry: Entry) -> Path:
        return self.results / "runs" / entry.file


@cache
def milliseconds(date: str) -> int:
    return round(1000 * datetime.fromisoformat(date).timestamp())


def read_catalog(results: Path, trust: Trust = Trust.LENGTH, at_hand: Mapping[Path, Run] | None = None) -> Catalog:
    """It writes nothing. `at_hand` has records that were just written, and need not be read back."""
    catalog = Catalog(results)
    for name, file in _files(results, ".json"):
        if stamp := read_stamp(file, verify=trust is not Trust.LENGTH):
            catalog.stamps[name] = stamp
    for path in (results / OUTLINES).glob("[!.]*"):
        if (outline := Outline(path.read_bytes())).digest == path.name:
            catalog.outlines[path.name] = outline
    rows = (row for stamp in catalog.stamps.values() for row in stamp.records if len(row) == len(Entry._fields))
    known = {entry.file: entry for entry in map(Entry._make, rows) if entry.outline in catalog.outlines}
    known = {} if trust is Trust.NEVER else known
    for name, file in _files(results / "runs", ".jsonl"):
        try:
            is_known = name in known and known[name].size == file.stat().st_size
            catalog.entries.append(known[name] if is_known else _opened(catalog, name, at_hand or {}))
        except HarnessError as error:
            catalog.damaged.append(left_out(error))
    catalog.entries.sort(key=lambda entry: (milliseconds(entry.commit_date), milliseconds(entry.started), entry.id))
    return catalog


def require_records(results: Path) -> None:
    if next((results / "runs").glob("*/*.jsonl"), None) is None:
        raise HarnessError(
            f"{shown(results)} holds no records. Make one with harness run on a GPU, or name another folder of results."
        )


def require_catalog(results: Path) -> Catalog:
    require_records(results)
    try:
        return read_catalog(results)
    except OSError as error:
        raise HarnessError(f"{error.filename} cannot be read: {error.strerror}.") from None


def _files(root: Path, suffix: str) -> list[tuple[str, os.DirEntry[str]]]:
    """Those one folder down. Path.glob takes several times as long."""
    return [
        (f"{folder.name}/{file.name}", file)
        for folder in (sorted(root.iterdir()) if root.is_dir() else ())
        if folder.is_dir()
        for file in sorted(os.scandir(folder), key=lambda file: file.name)
        if file.name.endswith(suffix)
    ]


def _opened(catalog: Catalog, name: str, at_hand: Mapping[Path, Run]) -> Entry:
    path = catalog.results / "runs" / name
    run = at_hand.get(path) or read_record(path)
    outline = outline_of(run)
    catalog.outlines.setdefault(outline.digest, outline)
    device, size, date = run.device, path.stat().st_size, run.commit_date or run.started
    when = (date, run.started, run.id, run.seconds)
    return Entry._make((name, size, outline.digest, device.name, run.commit, *when, device.driver, device.compiler))
