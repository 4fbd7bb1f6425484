"""The files of the working tree or of a copy of it, and the state in which a read would find them.

Reads name files as they lie in the working tree, whichever copy was read. So what was observed in one tree can be
looked up in another.
"""

import ast
import contextlib
import filecmp
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from pathlib import Path

from harness.files import file_digest, read_text
from harness.project.artifacts import is_package_metadata, library_digest, metadata_fields
from harness.project.git import git
from harness.project.installed import is_in_environment
from harness.project.stored import is_stored
from harness.project.suffixes import C_SUFFIXES, DOCUMENTATION_SUFFIXES
from harness.project.suite_files import is_suite
from harness.project.watch import Watch
from harness.reads import ANYTHING, LINKS, Read, Reads, Use
from harness.suite.functions import normal_form
from harness.suite.model import Function, Tree

PREFIX = Path("/$HARNESS_PREFIX")  # stands for the folder in which `build` has installed
_TORCH_EXTENSIONS = PREFIX / "torch_extensions"
_NO_PART = (".git", "__pycache__")
_NOTICES = ("README", "LICENSE", "COPYING", "NOTICE", "AUTHORS", "CHANGELOG", "CODEOWNERS")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/share/")
_MOST_IGNORED_FOLDERS = 2000


def is_documentation(path: Path) -> bool:
    """Such a file counts only if it was seen to be read."""
    return path.suffix.lower() in DOCUMENTATION_SUFFIXES or path.name.removesuffix(".txt") in _NOTICES


def as_in_working_tree(reads: Iterable[Read], tree: Tree | None) -> Reads:
    """A path that leads through a link is given both as it was named and as it resolves."""
    tree = tree if tree and tree.root != tree.working_tree else None
    moves = [(tree.prefix, PREFIX), (tree.root, tree.working_tree)] if tree else []
    moved = set()
    for read in reads:
        if "/__pycache__/" in read.path:  # its source is noted instead
            continue
        if not read.path.startswith("/") or read.use is Use.INSTALLED:
            moved.add(read)
            continue
        for path in {Path(os.path.normpath(read.path)), Path(os.path.realpath(read.path))}:
            for old, new in moves:
                if old and path.is_relative_to(old):
                    moved.add(Read(read.use, str(new / path.relative_to(old))))
                    break
            else:
                moved.add(Read(read.use, str(path)))
                if tree and path.is_relative_to(tree.working_tree) and read.is_of_content:
                    moved.add(Read(Use.BORROWED, str(path)))
    return frozenset(moved)


@lru_cache(maxsize=1024)
def own_file(function: Function) -> Reads:
    if function.module is not None:
        return frozenset()
    return as_in_working_tree([Read(Use.MODULE, str(function.path))], function.tree)


def module_digest(path: Path) -> str:
    """Blind to comments and layout. Docstrings count, since code can read them."""
    try:
        return _code_digest(read_text(path))
    except (SyntaxError, ValueError, OSError, RecursionError):
        return content_digest(path)


@lru_cache(maxsize=256)  # the two sides of a gate have most modules in common
def _code_digest(text: str) -> str:
    return _digest(list(map(normal_form, ast.parse(text).body)))


def content_digest(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():
            return file_digest(path)
    return "unreadable"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _is_only_stored(path: Path, results: Path | None) -> bool:
    """A folder that holds nothing but stored runs is not in a commit's copy."""
    if is_stored(path, results):
        return True
    is_within = results is not None and path.is_relative_to(results) and path.is_dir()
    return is_within and all(_is_only_stored(entry, results) for entry in path.iterdir())


class TreeFiles:
    """It remembers what it has looked at, so it shows the tree at one time."""

    def __init__(self, tree: Tree, results: Path | None = None, *, only_tracked: bool = False) -> None:
        """`results` is the folder of the stored runs, which are no part of the project."""
        self.tree, self.home = tree, tree.working_tree
        self._results = results if results and results != self.home and results.is_relative_to(self.home) else None
        self._only_tracked = only_tracked
        self.state = cache(self._state)

    def located(self, path: Path) -> Path:
        """Where this tree has a file of the working tree."""
        if self.tree.prefix and path.is_relative_to(PREFIX):
            return self.tree.prefix / path.relative_to(PREFIX)
        return self.tree.root / path.relative_to(self.home) if path.is_relative_to(self.home) else path

    def holds(self, read: Read) -> bool:
        """Whether the read is of the project, so that another tree may answer it otherwise."""
        if read.use in (Use.INSTALLED, Use.WRITTEN, Use.BORROWED):
            return False
        return not read.path or f"{read.path}/".startswith((f"{self.home}/", f"{PREFIX}/"))

    def tidied(self, reads: Reads) -> Reads:
        """Without the system's files, and without what other reads imply."""
        kept = set()
        for read in reads:
            if self.holds(read):
                if read.use in (Use.SIZE, Use.INDIRECT) and Read(Use.MODULE, read.path) in reads:
                    continue
                kept.add(Read(Use.LIBRARY, read.path) if read.use is Use.INDIRECT else read)
                if read.use in (Use.LIBRARY, Use.INDIRECT):
                    kept.add(LINKS)
            elif read.use not in (Use.INDIRECT, Use.WRITTEN, Use.SIZE) and not read.path.startswith(_SYSTEM):
                kept.add(read)
        return frozenset(kept)

    def digest(self, reads: Iterable[Read]) -> str:
        """Of what these reads find in the project, wherever that lies."""
        states = [(self.portable(read), self.state(read)) for read in reads if self.holds(read)]
        return _digest(sorted(states))

    def portable(self, read: Read) -> str:
        """As text, with a file of the project named from its top."""
        is_inside = f"{read.path}/".startswith(f"{self.home}/")
        return f"{read.use} {'.' + read.path.removeprefix(str(self.home)) if is_inside else read.path}".rstrip(" ")

    def parsed(self, text: str) -> Read:
        """The reverse of `portable`. A use that a later release has added may mean anything."""
        use, _, path = text.partition(" ")
        if use not in list(Use):
            return ANYTHING
        return Read(Use(use), f"{self.home}{path[1:]}" if path.startswith(".") else path)

    def _state(self, read: Read) -> object:
        if read == LINKS:
            links = [path for path in self.code_and_data if self.located(path).is_symlink()]
            return _digest([(self._name(path), self._target(path)) for path in links])
        if read == ANYTHING:
            contents = [content_digest(self.located(path)) for path in self.code_and_data]
            return _digest([self.names, self.state(LINKS), contents])
        if read.use is Use.SOUGHT:
            return self._by_module_name.get(read.path)
        path = Path(read.path)
        if not self.holds(read):
            return _stamp(path)
        here = self.located(path)
        match read.use:
            case Use.MODULE:
                found: object = module_digest(here)
            case Use.LIBRARY if self.tree.prefix:
                found = library_digest(here, self.tree) or content_digest(here)
            case Use.CONTENT | Use.SIZE if path.is_relative_to(_TORCH_EXTENSIONS):
                found = None  # ninja's notes and objects. What comes of them is the library
            case Use.CONTENT if self.tree.prefix and is_package_metadata(here) and here.is_file():
                found = metadata_fields(here)
            case Use.CONTENT | Use.LIBRARY:
                found = content_digest(here)
            case Use.LISTING:
                found = [(each.name, os.path.isdir(each)) for each in self._entries(here)]  # noqa: PTH112
            case Use.SIZE if os.path.isfile(here):  # noqa: PTH113 (Path's methods raise where access is denied)
                found = here.stat().st_size
            case _:
                found = None
        return os.path.isfile(here), os.path.isdir(here), self._target(path), found  # noqa: PTH112, PTH113

    def _name(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.home}/")

    def _target(self, path: Path) -> str:
        """Where its links lead."""
        real = Path(os.path.realpath(self.located(path)))
        for top, name in ((self.tree.prefix, PREFIX), (self.tree.root, Path()), (self.home, Path())):
            if top and real.is_relative_to(top):
                return str(name / real.relative_to(top))
        return str(real)

    def _entries(self, folder: Path) -> list[Path]:
        with contextlib.suppress(OSError):
            results = self._results and self.located(self._results)
            entries = (path for path in folder.iterdir() if path.name not in _NO_PART)
            return sorted(path for path in entries if not _is_only_stored(path, results))
        return []

    def _folders(self) -> Iterator[Path]:
        """Level by level, and without virtual environments."""
        folders = [self.tree.root, *filter(None, [self.tree.prefix])]
        for folder in folders:
            entries = self._entries(folder)
            if folder == self.tree.root or not {"pyvenv.cfg", "conda-meta"} & {path.name for path in entries}:
                yield folder
                folders += [path for path in entries if os.path.isdir(path) and not path.is_symlink()]  # noqa: PTH112

    @cached_property
    def files(self) -> frozenset[Path]:
        """All but what git ignores, named as in the working tree."""
        root = self.tree.root
        if root == self.home and (root / ".git").exists():
            tracked = git(root, "ls-files", "-z", "--cached", "--recurse-submodules") or ""
            new = "" if self._only_tracked else git(root, "ls-files", "-z", "--others", "--exclude-standard") or ""
            paths = {root / name for name in f"{tracked}\0{new}".split("\0") if "__pycache__/" not in name}
            paths = {path for path in paths if not is_stored(path, self._results)}
        else:
            paths = {path for folder in self._folders() for path in self._entries(folder)}
        files = set()
        for path in paths:
            is_built = self.tree.prefix and path.is_relative_to(self.tree.prefix)
            name = PREFIX / path.relative_to(str(self.tree.prefix)) if is_built else self.home / path.relative_to(root)
            if path.readlink() != name if path.is_symlink() else path.is_file():  # a link to itself is a loan
                files.add(name)
        return frozenset(files)

    @cached_property
    def code_and_data(self) -> list[Path]:
        return sorted(path for path in self.files if not is_documentation(path))

    @cached_property
    def names(self) -> str:
        """A digest of which files there are."""
        return _digest(list(map(self._name, self.code_and_data)))

    @cached_property
    def names_of_data(self) -> str:
        """The same, less Python, C++ and suites."""
        others = (path for path in self.code_and_data if path.suffix not in (".py", *C_SUFFIXES))
        return _digest([self._name(path) for path in others if not is_suite(self.located(path))])

    @cached_property
    def _by_module_name(self) -> dict[str, list[str]]:
        """The modules, packages and folders that an import of each name may find."""
        places: dict[str, set[str]] = defaultdict(set)
        for file in (Path(self._name(path)) for path in self.files):
            for folder in file.parents:
                places[folder.name].add(str(folder))
            if file.suffix in (".py", ".pyc", ".so") or not file.suffix:  # which may be a link to a folder
                name = file.name.partition(".")[0]
                places[file.parent.name if name == "__init__" else name].add(str(file))
        return {name: sorted(found) for name, found in places.items()}

    def differences(self, other: "TreeFiles") -> set[Path]:
        """The files that only one of the trees has, or whose bytes differ."""
        return {path for path in self.files | other.files if not _same(self.located(path), other.located(path))}

    def as_reads(self, opened: Iterable[Path]) -> Reads:
        """Of the files that a `watch` saw. The harness and its environment may lie within the project's folder."""
        prefix = self.tree.prefix
        files = (file for file in opened if not is_in_environment(file) or (prefix and file.is_relative_to(prefix)))
        return as_in_working_tree((Read(Use.CONTENT, str(file)) for file in files), self.tree)

    def watch(self) -> Watch:
        """Of the folders that git ignores, only the topmost are watched, as there may be very many."""
        folders = {self.located(path.parent) for path in self.files} | {self.tree.root}
        return Watch(folders, itertools.islice(self._folders(), len(folders) + _MOST_IGNORED_FOLDERS))


def _stamp(path: Path) -> object:
    """Of a file outside the project. A folder's own time changes with all that is put there."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return path.is_dir() or (status.st_size, status.st_mtime_ns)
    return None


def _same(one: Path, other: Path) -> bool:
    try:
        if one.is_symlink() or other.is_symlink():
            return one.readlink() == other.readlink()
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False
