"""Which files a gate's cells read through their suites and their compilers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.gating.changes.fingerprint import Equivalence, Fingerprints
from harness.gating.reach.lacking import Reads
from harness.gpus import Gpu
from harness.pipeline.context import RunContext
from harness.project.footprint import footprint
from harness.results import grouped
from harness.suite.cells import Cell


def note_compiled(
    reads: Reads, cells: Sequence[Cell], twins: Mapping[Cell, Cell], equivalence: Equivalence, context: RunContext
) -> None:
    """For each variant, on both sides."""
    for ours in grouped(cells, lambda cell: cell.key.variant_key):
        theirs = [twins[cell] for cell in ours if cell in twins]
        by_head = _files(ours, equivalence.head, equivalence.gpus, context)
        reads.add(ours, by_head, _files(theirs, equivalence.base, equivalence.gpus, context))


def _files(cells: Sequence[Cell], side: Fingerprints, gpus: Sequence[Gpu], context: RunContext) -> set[Path]:
    """The compiler is asked only if it may read more than the snapshot: if it is nvcc, or a macro names a header."""
    known = footprint(cells, context.pool.snapshot)
    files = set(known.files)
    uses_nvcc = any(cell.variant.compiler == "nvcc" or cell.variant.host_calls for cell in cells)
    if (nvrtc := context.machine.nvrtc) and (known.searched or uses_nvcc):
        units = {(unit, gpu.cc) for cell in cells for gpu in gpus if (unit := side.prepared(cell, gpu).unit)}
        files |= context.pool.files_read(nvrtc, units)
    return files
