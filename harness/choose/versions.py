"""Whether a stored result is of the code as it is in the working tree."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness.errors import HarnessError
from harness.history.ancestry import Ancestry
from harness.history.catalog import Catalog
from harness.history.records import read_record
from harness.project.checkout import check_out
from harness.project.definition import Definition, Definitions
from harness.project.git import Repository, git
from harness.project.suite_files import project_top
from harness.project.tree_files import TreeFiles
from harness.reads import Read, Use
from harness.results import CellResult, Run
from harness.settings import Settings
from harness.suite.model import Suite, Tree

_NOT_FOR_PYTHON = (".cu", ".cuh", ".h", ".hpp", ".yaml", ".yml", ".toml")


class _Committed(NamedTuple):
    """A suite's variants at a commit, by their names."""

    definitions: dict[str, Definition | None]
    is_whole: bool  # git holds all their Python and data
    edited_nearby: set[str]  # the variants with a module or a data file, in or below a function's folder, that differs


class PresentCode:
    """A record's own hash of a variant settles the question if it matches. If not, git has the last word, because the
    record may have no hash, or one that another release or another installation worked out.
    """

    def __init__(self, suite: Suite, settings: Settings) -> None:
        self._suite, self._settings = suite, settings
        self._variants = {name: variant for variant in suite.variants for name in variant.was}
        self._variants |= {variant.name: variant for variant in suite.variants}
        definitions = Definitions()
        root = project_top(suite.path)
        self._files = TreeFiles(Tree(root, root), settings.results.resolve(), only_tracked=True)
        self._present = {variant.name: definitions.of(variant) for variant in suite.variants}
        self._at = cache(self._read_commit)

    def with_stale_first(self, history: Ancestry, catalog: Catalog) -> Ancestry:
        """Put each unknown commit that timed other code before all others, so that it hides none of their timings."""
        stale = set()
        for entry in catalog.entries:
            if entry.commit in history.unknown and entry.commit not in stale:
                rows = enumerate(catalog.outlines[entry.outline].slots)
                one_each = {
                    row.variant: at
                    for at, row in rows
                    if row.suite == self._suite.name and self._variants.keys() & {row.variant, *row.was}
                }
                with suppress(HarnessError):  # a damaged record is reported if its timings are wanted
                    run = read_record(catalog.path(entry), list(one_each.values()))
                    if not all(cell.expect or self.was_measured_by(run, cell) for cell in run.cells):
                        stale.add(entry.commit)
        return replace(history, commits=sorted(history.commits, key=lambda commit: commit not in stale))

    def was_measured_by(self, run: Run, cell: CellResult) -> bool:
        variant = self._variants.get(cell.variant)
        if variant is None or (present := self._present[variant.name]) is None:
            return False
        if not self._reads_the_same(run, cell):
            return False
        if cell.definition == present.digest:
            return True
        if (committed := self._at(run.commit or "")) is None:
            return cell.definition is None and cell.source is not None and cell.source == present.source
        names = (variant.name, *variant.was)
        then = next(filter(None, map(committed.definitions.get, names)), None)
        if then is None or then.digest != present.digest:
            return False
        if run.reads is None and variant.name in committed.edited_nearby:
            return False
        # A copy of a commit borrows the files that git lacks from the working tree, so it shows no change in those.
        return cell.source in (None, then.source, present.source) and (committed.is_whole or cell.definition is None)

    def _reads_the_same(self, run: Run, cell: CellResult) -> bool:
        return all(
            self._files.digest(map(self._files.parsed, each.files)).startswith(each.digest)
            for each in run.reads or ()
            if each.suite == cell.suite and cell.variant in each.variants
        )

    def _edited_nearby(self, then: TreeFiles) -> set[str]:
        """A record that does not say what its Python read is taken to have read all that lies beside it."""
        edited = set()
        for variant in self._suite.variants:
            folders = {function.path.parent for function in variant.functions}
            for path in then.code_and_data:
                if not path.name.startswith(".") and path.suffix not in _NOT_FOR_PYTHON and folders & set(path.parents):
                    read = Read(Use.MODULE if path.suffix == ".py" else Use.CONTENT, str(path))
                    if then.state(read) != self._files.state(read):
                        edited.add(variant.name)
        return edited

    def _read_commit(self, commit: str) -> _Committed | None:
        """Return None if git does not have the commit."""
        path = self._suite.path
        if not git(path.resolve().parent, "rev-list", "--no-walk", "--missing=allow-any", commit, "--"):
            return None
        try:
            repository = Repository.holding([path])
        except HarnessError:
            return None
        with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
            root = Path(scratch, "tree").resolve()
            checkout = check_out(repository, commit, root, [path], [self._suite], self._settings)
            suites = [suite for suite in checkout.suites + checkout.deleted_suites if suite.name == self._suite.name]
            definitions = Definitions()
            found = {variant.name: definitions.of(variant) for suite in suites[:1] for variant in suite.variants}
            is_whole = all(file.resolve().is_relative_to(root) for file in definitions.python_and_data)
            return _Committed(found, is_whole, self._edited_nearby(TreeFiles(Tree(root, repository.root))))
