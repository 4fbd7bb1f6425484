"""What the base cannot have, because it is in no commit, and whether the change may have reached it.

Both sides use today's copy of such a file, so comparing them says nothing about what the change did to it. Each device
notes what its cells read in `Reads`. `with_lacking` draws the conclusions, once the devices' findings are merged.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path

from harness.errors import shown
from harness.project.checkout import Checkout
from harness.project.diff import Edit
from harness.project.installed import InstalledCopies, belongs_to_machine, is_in_environment
from harness.project.suite_files import is_suite
from harness.results import CellKey, CellResult, Change, Run, Verdict, grouped
from harness.suite.cells import Cell
from harness.text import listed

_PROGRAM = re.compile(r"\.(?:pyc?|so(?:\.\d+)*|cubin|fatbin|ptx)$")
_MAKES_NOTHING = re.compile(
    r"\.(?:md|rst|adoc|png|jpe?g|gif|svg|pdf|cff|bib)$"
    r"|(?:^|/)(?:(?:README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGE(?:S|LOG)|CODEOWNERS)(?:\.txt)?|test_\w+\.py"
    r"|harness\.toml|mkdocs\.yml|\.(?:gitignore|editorconfig|clang-format|mailmap|pre-commit-config\.yaml))$"
    r"|^docs?/(?:.*\.(?:txt|html|css|js|tex|ipynb)|(?:.*/)?conf\.py)$"
)


class Origin(Enum):
    """Why the base lacks a file, and the remedy."""

    IGNORED = "is not in git", "Commit it, or name the command that makes it under build:."
    OUTSIDE = "lies outside the repository", "Move it into the repository or a submodule, or fetch it under build:."
    INSTALLED = "is an installed copy of the project", "Name the command that installs the project under build:."
    WORKING_TREE = "is reached by an absolute path", "Reach it by a path relative to the suite, on the base too."

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause, self.remedy = cause, remedy


@dataclass(frozen=True)
class Lacking:
    file: str  # as the user would type it
    origin: Origin
    cells: frozenset[CellKey]  # the head's that read it, or whose twins do


class Reads:
    """The files that a gate's cells read on one device."""

    def __init__(self, base: Checkout, head: Checkout) -> None:
        self.reached: set[str] = set()  # relative to the repository. "." means that any file may have been read
        self.called: set[str] = set()  # those of them that a `call` has read, or its build
        self.lacking: list[Lacking] = []
        self._diff, self._base = base.diff, base.root
        self._working_tree = head.working_tree or head.root
        suites = (*head.suites, *base.suites, *base.deleted_suites, *base.for_new_variants)
        trees = {tree for suite in suites for variant in suite.variants if (tree := variant.reference.tree)}
        self._copies = {*base.roots, head.root, *(tree.root for tree in trees)} - {self._working_tree}
        self._prefixes = {tree.prefix for tree in trees if tree.prefix}
        self._installed = InstalledCopies(self._working_tree, base.diff.names if base.diff else ())
        self._edited = {edit.name for edit in base.diff.edits if edit.changes_code} if base.diff else set()
        self._origin, self._name = cache(self._find_origin), cache(self._find_name)

    def add(self, cells: Iterable[Cell], by_head: Iterable[Path], by_base: Iterable[Path] = ()) -> list[Lacking]:
        """Note the resolved files that some `cells` of the head and their twins read. Returns those the base lacks.

        The top of the head's tree in `by_head` says that any file may have been read.
        """
        origins = {file: self._origin(file, True) for file in by_base}
        for file in by_head:
            origins[file] = origins.get(file) or self._origin(file, False)
            if (name := self._name(file)) is not None:
                self.reached.add(name)
        keys = frozenset(cell.key for cell in cells)
        lacking = [Lacking(shown(file), origin, keys) for file, origin in origins.items() if origin]
        self.lacking += lacking
        return lacking

    def add_called(self, files: Iterable[Path]) -> None:
        self.called.update(filter(None, map(self._name, files)))

    def _find_name(self, file: Path) -> str | None:
        roots = (*self._copies, self._working_tree)
        return next((str(file.relative_to(root)) for root in roots if file.is_relative_to(root)), None)

    def _find_origin(self, file: Path, of_base: bool) -> Origin | None:
        """None if the base has a file of its own, or if the file is the machine's."""
        if self._diff is None or any(map(file.is_relative_to, self._copies | self._prefixes)) or file.is_dir():
            return None
        name = self._name(file)
        if name in self._diff.names:
            return Origin.WORKING_TREE if of_base and name in self._edited else None
        if name is not None and not is_in_environment(file):
            own = self._base / name
            return None if not of_base and own.is_file() and own.resolve() == own else Origin.IGNORED
        if file in self._installed:
            return Origin.INSTALLED
        if file.is_relative_to(self._diff.filesystem):
            file = "/" / file.relative_to(self._diff.filesystem)
        return None if belongs_to_machine(file) else Origin.OUTSIDE


def with_lacking(run: Run, lacking: Collection[Lacking], reached: Collection[str], base: Checkout) -> Run:
    """The run names each file that the base lacks. If the change may have reached one, it has no answer."""
    if not (lacking and base.diff and (root := base.working_tree)):
        return run
    notices, gaps, undecided = [], [], dict[CellKey, str]()
    edits = [edit for edit in base.diff.edits if _may_make_files(edit, root, base)]
    unread = [edit for edit in edits if edit.name not in reached]
    ordered = sorted(lacking, key=lambda each: (each.file, each.origin.name))
    for alike in grouped(ordered, lambda each: (each.origin, _is_built(each))):
        origin, files = alike[0].origin, list(dict.fromkeys(each.file for each in alike))
        others = f" The same holds for {listed(files[1:], most=3)}." if files[1:] else ""
        start = f"{files[0]} {origin.cause}, so the base had to use today's.{others}"
        makers = [shown(root / edit.name) for edit in (edits if _is_built(alike[0]) else unread)]
        if origin is Origin.WORKING_TREE:
            gaps.append(f"{start} The change edits it. {origin.remedy}")
        elif makers:
            gaps.append(f"{start} The change to {listed(makers, most=3)} may have altered it. {origin.remedy}")
        else:
            notices.append(f"{start} What reads it is checked.")
            continue
        undecided |= {key: each.file for each in reversed(alike) for key in each.cells}
    cells = tuple(_undecided(cell, undecided[cell.key]) if cell.key in undecided else cell for cell in run.cells)
    return replace(run, cells=cells, notices=(*run.notices, *notices), gaps=(*run.gaps, *gaps))


def _undecided(cell: CellResult, file: str) -> CellResult:
    """Bad news stands. Good news does not, because it was not the true base that the cell was compared with."""
    if cell.verdict not in (Verdict.IDENTICAL, Verdict.UNCHANGED, Verdict.FASTER):
        return cell
    change = replace(cell.change or Change(), note=f"the base lacks {file}")
    return replace(cell, verdict=Verdict.INCONCLUSIVE, change=change)


def _is_built(lacking: Lacking) -> bool:
    """Whether it may be made of any source, even of one that a cell also reads. A header or a data file is not."""
    return lacking.origin is Origin.INSTALLED or bool(_PROGRAM.search(lacking.file))


def _may_make_files(edit: Edit, root: Path, base: Checkout) -> bool:
    """Comments, documentation, tests and suites make nothing that a cell reads."""
    file = (base.root if edit.is_deleted else root) / edit.name
    return edit.changes_code and not _MAKES_NOTHING.search(edit.name) and not is_suite(file)
