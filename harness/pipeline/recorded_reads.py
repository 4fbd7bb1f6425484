"""What a run keeps of its Python's reads: enough for `choose` to tell later whether a timing still holds."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from harness.errors import shown
from harness.pipeline.context import RunContext
from harness.pipeline.findings import Findings
from harness.pipeline.observe import SuitePython, observe
from harness.pipeline.select import Selection
from harness.project.footprint import footprint
from harness.project.provenance import not_in_git
from harness.project.suite_files import project_top, top_of
from harness.project.tree_files import TreeFiles, own_file
from harness.project.watch import Watch
from harness.reads import ANYTHING, Reads, Use
from harness.results import Run, VariantReads, grouped
from harness.suite.cells import Cell
from harness.suite.model import Suite, Tree
from harness.text import listed

_LOOKED_AT = (Use.INDIRECT, Use.SIZE, Use.EXISTENCE)


def project_tops(suites: Iterable[Suite]) -> dict[Path, Path]:
    """The repository of each suite that lies in one, by the suite's path. A fleet's slot gets no .git to go by."""
    return {suite.path: top for suite in suites if (top := top_of(suite.path.resolve().parent))}


class NativeReads:
    """The files that native code opens during a run, which its workers cannot see."""

    def __init__(self, tops: Mapping[Path, Path], results: Path) -> None:
        """`tops` are those of `project_tops`."""
        self._tops, self._results = tops, results.resolve()
        self._watched: dict[Tree, tuple[TreeFiles, Watch]] = {}
        self._suites: list[SuitePython] = []
        self._known: frozenset[Path] = frozenset()

    def begin(self, cells: Sequence[Cell]) -> None:
        """Before these cells run. A fleet's slot begins anew for each share."""
        self._suites, self._known = [], footprint(cells).files
        for suite in grouped(cells, lambda cell: cell.suite):
            top = self._tops.get(suite[0].path)
            tree = suite[0].variant.reference.tree or (top and Tree(top, top))
            if not tree or tree.working_tree not in self._tops.values():
                continue
            if tree not in self._watched:
                files = TreeFiles(tree, self._results)
                self._watched[tree] = files, files.watch()
            self._suites.append(SuitePython(suite, self._watched[tree][0]))
        self._opened()

    def _opened(self) -> set[Path]:
        return {file for _, watch in self._watched.values() for file in watch.opened() or ()}

    def close(self) -> None:
        for _, watch in self._watched.values():
            watch.close()

    def added_to(self, findings: Findings, context: RunContext, named: Collection[Path] = ()) -> Findings:
        """If some file was opened that nothing is known to have read, the Python runs again, to show who did.

        Another slot may have opened modules, and the files that are `named` by its cells.
        """
        opened = {file for file in self._opened() if file.suffix != ".py" and file not in named} - self._known
        seen = {read.path for reads in {found.reads for found in findings.cells.values()} for read in reads}
        cells, suspects = dict(findings.cells), []
        for suite in self._suites if not findings.interrupted else ():
            if not all(read.path in seen for read in suite.files.as_reads(opened)):
                ran = [cell for cell in suite.cells if cell.key in cells and cells[cell.key].checked]
                suspects.append(replace(suite, cells=ran))
        for suite, found in zip(suspects, observe(suspects, context), strict=True):
            for cell in suite.cells:
                more = [found[each].reads - {ANYTHING} for each in cell.variant.functions if each in found]
                cells[cell.key] = replace(cells[cell.key], reads=cells[cell.key].reads.union(*more))
        return replace(findings, cells=cells)


def _tree(suite: Sequence[Cell]) -> Tree:
    if tree := suite[0].variant.reference.tree:
        return tree
    root = project_top(suite[0].path)
    return Tree(root, root)


def with_reads(run: Run, selection: Selection, findings: Findings, results: Path) -> Run:
    """For a run of the working tree. It is dirty if it read a file that is not in git."""
    reads = {cell: findings.cells[cell.key].reads for cell in selection.cells if cell.key in findings.cells}
    built = {suite.name for suite in selection.suites if suite.build}
    strays, is_gate = set[Path](), run.base is not None  # which has its own rule for what git ignores
    for suite in grouped(reads, lambda cell: cell.suite) if run.commit_date and not run.dirty else ():
        tree, every = _tree(suite), frozenset().union(*{reads[cell] for cell in suite})
        used = {Path(read.path) for read in every if read.is_of_content or read.use in _LOOKED_AT}
        written = {Path(read.path) for read in every if read.use is Use.WRITTEN}
        strays |= not_in_git(tree.working_tree, used - written, ignored_too=not is_gate and suite[0].suite not in built)
        borrowed = {Path(read.path) for read in every if read.use is Use.BORROWED}
        strays |= not_in_git(tree.working_tree, borrowed, ignored_too=not is_gate)
    if strays:
        names = listed([shown(path) for path in sorted(strays)])
        warning = f"The run belongs to no commit: its Python read {names}. Commit that, or make it under build:."
        run = replace(run, dirty=True, warnings=(*run.warnings, warning))
    files = cache(lambda home: TreeFiles(Tree(home, home), results.resolve(), only_tracked=True))
    return replace(run, reads=variant_reads(reads, files, built))


def variant_reads(
    reads: Mapping[Cell, Reads], files_of: Callable[[Path], TreeFiles], built: Collection[str]
) -> tuple[VariantReads, ...]:
    """`files_of` gives the files that ran, for the top of a project. `built` names the suites that have a build."""
    entries = []
    for suite in grouped(reads, lambda cell: cell.suite):
        tree, variants = _tree(suite), defaultdict(list)
        files = files_of(tree.working_tree)
        tidied = cache(files.tidied)
        for cells in grouped(suite, lambda cell: cell.variant.name):
            every = frozenset().union(*map(tidied, {reads[cell] for cell in cells}))
            kept = frozenset(filter(files.holds, every)).difference(*map(own_file, cells[0].variant.functions))
            if suite[0].suite in built:  # what a build has made cannot be looked up later
                kept = frozenset([ANYTHING])
            if kept:
                variants[kept].append(cells[0].variant.name)
        for kept, names in variants.items():
            texts = tuple(sorted(map(files.portable, kept)))
            entries.append(VariantReads(suite[0].suite, tuple(names), texts, files.digest(kept)[:16]))
    return tuple(entries)
