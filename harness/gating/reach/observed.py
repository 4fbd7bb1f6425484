"""Which files a gate's cells read through their Python, for coverage and for what the base cannot have."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from harness.gating.changes.python import PythonChanges, PythonReads
from harness.gating.findings import GateFindings
from harness.gating.reach.lacking import Reads
from harness.project.suite_files import top_of
from harness.reads import ANYTHING, Read, Use
from harness.results import THE_BASE, grouped
from harness.suite.cells import Cell
from harness.suite.model import Function


def note_observed(reads: Reads, cells: Sequence[Cell], twins: Mapping[Cell, Cell], python: PythonChanges) -> None:
    """For each variant, on both sides."""
    files = cache(_files)
    for ours in grouped(cells, lambda cell: cell.key.variant_key):
        variant = ours[0].variant
        by_head = {file for function in variant.functions for file in files(python.head, function)}
        if variant.call:
            reads.add_called(files(python.head, variant.call))
        if variant.call and ANYTHING in python.head.reads(variant.call):
            by_head.add(python.head.files(variant.call).tree.root)
        theirs = {function for cell in ours if cell in twins for function in twins[cell].variant.functions}
        reads.add(ours, by_head, {file for function in theirs for file in files(python.base, function)})


def note_borrowed(reads: Reads, cells: Sequence[Cell], findings: GateFindings) -> None:
    """The files of the working tree that the base's Python read when it ran beside the head's."""
    held = [
        (key, each) for key, each in findings.head.cells.items() if each.checked and each.checked.held_to == THE_BASE
    ]
    for found in grouped([*findings.base.cells.items(), *held], lambda item: item[1].reads):
        if files := [Path(read.path) for read in found[0][1].reads if read.use is Use.BORROWED]:
            keys = {key for key, _ in found}
            reads.add((cell for cell in cells if cell.key in keys), (), filter(Path.is_file, files))


def _files(side: PythonReads, function: Function) -> set[Path]:
    tree, observed = side.files(function), side.reads(function)
    files = {Path(read.path) for read in observed if read.use in (Use.INSTALLED, Use.BORROWED)}
    contents = [read for read in observed if read.is_of_content]
    files |= {tree.located(Path(read.path)).resolve() for read in contents if tree.holds(read)}
    if ANYTHING not in observed:  # or else they may be what its own processes made
        files.update(_outside(read for read in contents if not tree.holds(read)))
    return set(filter(Path.is_file, files))


def _outside(reads: Iterable[Read]) -> Iterable[Path]:
    """Code in another repository is a library, which is installed from there."""
    for read in reads:
        if read.use is Use.CONTENT or not top_of(Path(read.path).resolve().parent):
            yield Path(read.path).resolve()
