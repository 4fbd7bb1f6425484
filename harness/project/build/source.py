"""The files that a build starts from: those that a fresh clone would have, and new ones that git does not ignore."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.compiler.cache import cache_folder
from harness.errors import HarnessError, NoAnswerError, shown
from harness.files import file_digest
from harness.project.git import git, run_git
from harness.project.stored import is_stored
from harness.project.suffixes import DOCUMENTATION_SUFFIXES
from harness.project.suite_files import is_suite
from harness.settings import Build

MOST_FILES_OUTSIDE_GIT = 20_000


@dataclass(frozen=True)
class File:
    digest: str = ""
    is_executable: bool = False
    link: str = ""  # what it points to, if it is a symbolic link
    is_code: bool = True  # false for documentation and for suites


@dataclass(frozen=True)
class Source:
    root: Path
    working_tree: Path  # the same, unless `root` is a copy of a commit
    files: Mapping[str, File]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()

    @cached_property
    def code_digest(self) -> str:
        return hashlib.sha256(repr(sorted(each for each in self.files.items() if each[1].is_code)).encode()).hexdigest()

    @property
    def paths(self) -> list[Path]:
        """What another machine needs in order to make the copy."""
        return [self.root / name for name, file in self.files.items() if not file.link]

    def copy(self, name: str, folder: Path) -> None:
        """Make the folder's file of that name like this one's, which may be absent."""
        file, target = self.files.get(name), folder / name
        target.unlink(missing_ok=True)
        if file is None:
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.link:
            target.symlink_to(file.link)
            return
        shutil.copyfile(self.root / name, target)
        if file.is_executable:
            target.chmod(0o755)
        if file_digest(target) != file.digest:
            raise NoAnswerError(f"{shown(self.root / name)} changed while it was copied. Run the command again.")


def project_root(build: Build) -> Path:
    """The top of the repository. Outside git it is the working directory, or else where the command is written."""
    if top := git(build.folder, "rev-parse", "--show-toplevel"):
        return Path(top)
    is_setting = any((build.folder / name).is_file() for name in ("harness.toml", "pyproject.toml"))
    return Path.cwd() if build.folder.is_relative_to(Path.cwd()) and not is_setting else build.folder


def read_source(root: Path, working_tree: Path, results: Path) -> Source:
    """`results` is the folder of the records, which like the cache may lie in the working tree and is no source."""
    if root != working_tree:
        paths = [path for path in _walked(root) if not _is_lent(path, root, working_tree)]
    elif (root / ".git").exists():
        paths = list(_in_git(root))
    else:
        paths = list(itertools.islice(_walked(root), MOST_FILES_OUTSIDE_GIT + 1))
        if len(paths) > MOST_FILES_OUTSIDE_GIT:
            raise HarnessError(
                f"build copies the project, and {root} holds more than {MOST_FILES_OUTSIDE_GIT} files. "
                "Make the project a git repository, so that git says which files are its own."
            )
    results, cache = results.resolve(), _within(cache_folder().resolve(), working_tree)
    files = {}
    for name in sorted(str(path.relative_to(root)) for path in paths):
        is_output = name.startswith(cache) or is_stored(working_tree / name, results)
        if not is_output and (file := _file(root / name, root, working_tree)):
            files[name] = file
    return Source(root, working_tree, files)


def _within(folder: Path, top: Path) -> tuple[str, ...]:
    """How the names of the folder's files begin, if it lies below `top`."""
    return (f"{folder.relative_to(top)}/",) if top in folder.parents else ()


def _in_git(root: Path) -> Iterator[Path]:
    tracked = run_git(root, "ls-files", "-z", "--cached").split("\0")
    new = run_git(root, "ls-files", "-z", "--others", "--exclude-standard", "--exclude=__pycache__").split("\0")
    environments = tuple(name.removesuffix("pyvenv.cfg") for name in new if name.endswith("/pyvenv.cfg"))
    for name in {*tracked, *(name for name in new if not name.startswith(environments))} - {""}:
        path = root / name
        if not path.is_symlink() and os.path.lexists(path / ".git"):  # a submodule
            yield from _in_git(path)
        else:
            yield path


def _walked(root: Path) -> Iterator[Path]:
    """Files and links, but no virtual environment and no cache."""
    for path in root.iterdir():
        if path.is_symlink() or not path.is_dir():
            yield path
        elif (
            path.name not in ("__pycache__", ".git")
            and not (path / "pyvenv.cfg").exists()
            and path != cache_folder().resolve()
        ):
            yield from _walked(path)


def _is_lent(path: Path, root: Path, working_tree: Path) -> bool:
    """A copy of a commit has links to the working tree's ignored files. A build would write through them."""
    return path.is_symlink() and path.readlink() == working_tree / path.relative_to(root)


def _file(path: Path, root: Path, working_tree: Path) -> File | None:
    """None for what has been deleted, or is no plain file. A link to a file outside the tree counts as that file."""
    if path.is_symlink():
        place = working_tree / path.parent.relative_to(root)
        target = Path(os.path.normpath(place / path.readlink()))
        if target.is_relative_to(working_tree):  # it must lead into the copy, even if it is absolute
            return File(link=os.path.relpath(target, place))
        if not target.is_file():
            return File(link=str(target))
        path = target
    if not path.is_file():
        return None
    is_code = not (is_suite(path) or path.suffix.lower() in DOCUMENTATION_SUFFIXES)
    return File(file_digest(path), bool(path.stat().st_mode & 0o100), is_code=is_code)
