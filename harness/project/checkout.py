"""The suites of one commit, in a copy of its files, or those of the working tree."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import HarnessError, NoAnswerError
from harness.project.coverage import Coverage, coverage
from harness.project.diff import Diff, diff
from harness.project.footprint import footprint
from harness.project.git import Repository
from harness.settings import DEFAULT_THRESHOLD, Settings, load_settings
from harness.suite.cells import expand
from harness.suite.find import is_yaml, suites_in
from harness.suite.load import load_suite
from harness.suite.model import Suite, Tree


@dataclass(frozen=True)
class Checkout:
    root: Path
    suites: tuple[Suite, ...]
    commit: str | None = None  # None for the working tree
    threshold: float = DEFAULT_THRESHOLD
    unreadable: tuple[str, ...] = ()  # the errors of suites that did not load
    deleted_suites: tuple[Suite, ...] = ()  # not asked for, but one that was asked for may be such a suite, moved
    working_tree: Path | None = None  # if this is a copy of a commit
    ref: str | None = None  # what the user called that commit
    results: Path | None = None  # the working tree's folder of stored runs, which this copy leaves out
    diff: Diff | None = None  # from this commit to the working tree, if this is the base of a gate
    coverage: Coverage | None = None  # of that diff
    settings: Settings | None = None  # its own, if it has some that can be read
    lent: tuple[str, ...] = ()  # the names of those suites that are the head's, as this base has none that works
    for_new_variants: tuple[Suite, ...] = ()  # the head's suites that have variants which this base's lack
    lent_root: Path | None = None  # a second copy, in which both kinds lie, out of sight of the base's own suites
    supplied: frozenset[str] = frozenset()  # the files that came along with them, relative to that root
    faulty: tuple[str, ...] = ()  # the names of the head's suites whose version in this base does not load

    @property
    def roots(self) -> list[Path]:
        return [self.root, self.lent_root] if self.lent_root else [self.root]

    def root_of(self, suite: Suite) -> Path:
        return self.lent_root if self.lent_root and suite.path.is_relative_to(self.lent_root) else self.root

    def with_commit_paths(self, message: str) -> str:
        """The message, with this copy's files named as git would name them: COMMIT:PATH."""
        if self.commit:
            for root in self.roots:
                message = message.replace(f"{root}/", f"{self.commit[:8]}:")
        return message


def check_out(
    repository: Repository, commit: str, folder: Path, names: Sequence[Path], now: Sequence[Suite], settings: Settings
) -> Checkout:
    """Copy a commit to `folder`, and load its counterparts of the suites `now`, which the arguments `names` gave.

    Nothing is built. A counterpart that has no build command gets today's.
    """
    root = repository.root
    unfiltered = repository.export(commit, folder, without=settings.results.resolve())
    _mark_as_repository(folder)
    builds = {folder / suite.path.resolve().relative_to(root): suite.build for suite in now}
    paths = list(builds)
    for name in names or [Path("suites")]:
        if (named := Path(os.path.realpath(name))).is_dir() and named.is_relative_to(root):
            paths += suites_in(folder / named.relative_to(root))
    suites, unreadable = [], []
    for path in dict.fromkeys(paths):
        try:
            if path.is_file() and path.resolve().is_relative_to(folder):
                suites.append(load_suite(path, Tree(folder, root), builds.get(path)))
        except HarnessError as error:
            unreadable.append(str(error))
    if unfiltered:
        _require_filtered(unfiltered, [*now, *suites], root, folder, commit)
    deleted_suites = []
    for path in (folder / name for name in repository.deleted_since(commit)):
        if is_yaml(path) and path not in paths:
            with contextlib.suppress(HarnessError):  # most YAML files are no suites
                deleted_suites.append(load_suite(path, Tree(folder, root)))
    own = _settings(folder, root, settings)
    threshold = (own or settings).threshold
    found = Checkout(folder, tuple(suites), commit, threshold, tuple(unreadable), tuple(deleted_suites), root)
    return replace(found, results=settings.results.resolve(), settings=own)


def _mark_as_repository(folder: Path) -> None:
    """For Python that finds the top of its project by .git. Under $GIT_DIR, `git init` would touch the user's own."""
    for name in ("objects", "refs"):
        (folder / ".git" / name).mkdir(parents=True, exist_ok=True)
    (folder / ".git" / "HEAD").write_text("ref: refs/heads/main\n")


def with_diff(
    base: Checkout, repository: Repository, names: Sequence[Path], now: Sequence[Suite], settings: Settings
) -> Checkout:
    """A commit, made the base of a gate of the working tree. Its files must not have been built in yet."""
    assert base.commit
    found = diff(repository, base.commit, base.root, settings.results.resolve())
    return replace(base, diff=found, coverage=coverage(names, now, found, repository.root, base.root, settings))


def _require_filtered(
    unfiltered: dict[Path, str], suites: Sequence[Suite], root: Path, folder: Path, commit: str
) -> None:
    """A git filter that fails matters only if the suites read one of its files, in the copy or in the working tree."""
    for file in sorted(footprint(cell for suite in suites for cell in expand(suite)).files):
        top = folder if file.is_relative_to(folder) else root
        if file.is_relative_to(top) and (error := unfiltered.get(folder / file.relative_to(top))):
            raise NoAnswerError(
                f"A suite needs {commit[:8]}:{file.relative_to(top)}, and git's filter for that file fails. "
                f"Install the filter, or fetch what it lacks.\n{error}"
            )


def _settings(folder: Path, root: Path, settings: Settings) -> Settings | None:
    """Those that this command would have had in the commit. Today's may lie in another file."""
    if not (start := settings.root.resolve()).is_relative_to(root):
        return None
    if Path.cwd().is_relative_to(start):
        start = Path.cwd()
    try:
        return load_settings(folder / start.relative_to(root), top=folder)
    except HarnessError:
        return None
