"""Which files some cells read. Provenance, the gate and the fleet all take their answer from here."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness import gpus
from harness.compiler.sources import Sources, snapshot
from harness.errors import HarnessError
from harness.suite.cells import Cell
from harness.suite.model import DataFile
from harness.suite.scope import Scope
from harness.suite.values import data_path


@dataclass(frozen=True)
class Footprint:
    """The files that the suites name, and their headers. What their Python imports or opens is not among them.

    Nor are the headers that only a compiler finds: see `Pool.files_read`. All paths are absolute and resolved.
    """

    definitions: frozenset[Path]  # the suites, and the files of their Python functions
    inputs: frozenset[Path]  # CUDA sources, their headers, and data files
    folders: frozenset[Path]  # the `include` folders
    searched: frozenset[Path]  # the folders in which a macro may name further headers

    @property
    def files(self) -> frozenset[Path]:
        return self.definitions | self.inputs


def footprint(cells: Iterable[Cell], scan: Callable[..., Sources] = snapshot) -> Footprint:
    """`scan` may be a pool's `snapshot`, which reads each source only once."""
    definitions: set[Path] = set()
    inputs: set[Path] = set()
    variants, units, searched = set(), set(), set[Path]()
    for cell in _with_peers(cells):
        variant = cell.variant
        for arg in variant.args.values():
            if arg.file:
                inputs.update(_data_files(arg.file, cell))
        if (cell.path, variant.name) not in variants:
            variants.add((cell.path, variant.name))
            definitions.update([cell.path, *(function.path for function in variant.functions)])
            if variant.source:
                units.add((variant.source, variant.include, variant.options))
    for source, include, options in units:
        inputs.add(source)
        with contextlib.suppress(OSError):  # the compiler will say which file cannot be read
            sources = scan(source, include, options)
            inputs.update(sources.files)
            searched.update(sources.search)
    folders = {folder for _, include, _ in units for folder in include}
    return Footprint(_resolved(definitions), _resolved(inputs), _resolved(folders), _resolved(searched))


def _with_peers(cells: Iterable[Cell]) -> Iterator[Cell]:
    """With `reference: base`, a cell's check may run other variants."""
    for cell in cells:
        yield cell
        yield from (replace(cell, variant=peer, params=peer.configurations[0]) for peer in cell.variant.peers)


def _data_files(file: DataFile, cell: Cell) -> Iterable[Path]:
    """Where the name depends on the GPU or on the inputs function, every file that it may mean."""
    expressions = [file.name, *(expr.text for expr in cell.variant.let.values())]
    expressions += [arg.value.text for arg in cell.variant.args.values() if arg.value]
    if "{" in file.name and not any(re.search(r"\bgpu\b", text) for text in expressions):
        with contextlib.suppress(HarnessError):
            return [data_path(file, Scope(cell, gpus.table()["H100"]))]
    return file.candidates


def _resolved(paths: Iterable[Path]) -> frozenset[Path]:
    return frozenset(path.resolve() for path in paths)
