"""Which of the caller's files a job needs on a machine that shares no disk with it."""

import contextlib
import itertools
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import harness
from harness.project.footprint import footprint
from harness.project.git import git
from harness.project.suffixes import C_SUFFIXES
from harness.project.tree_files import TreeFiles, is_documentation
from harness.suite.cells import Cell
from harness.suite.model import Tree

# Of the files that no suite names. Those that are named, headers, and all that a change touches always travel.
MOST_UNNAMED_BYTES = 64 * 2**20
_MOST_WALKED = 20_000
_HEADERS = (*C_SUFFIXES, ".def")


@dataclass(frozen=True)
class Manifest:
    """All paths are absolute, and those of `files` are resolved."""

    files: frozenset[Path]
    folders: frozenset[Path]
    links: dict[Path, Path]
    imports: tuple[Path, ...]  # the part of sys.path that lies in the project
    left_behind: tuple[Path, ...]


def manifest(cells: Sequence[Cell], root: Path, ignored: Collection[Path], exports: Sequence[Path] = ()) -> Manifest:
    """The cells' footprint, and the files that git tracks.

    `root` is the top of the project, and `exports` those of another commit's copies of it. `ignored` are what the
    command writes, with whatever begins with their names.
    """
    known, root = footprint(cells), root.resolve()
    named = {path for path in known.files if path.is_file()}
    functions = {function for cell in cells for function in cell.variant.functions}
    code_folders = {each.path.parent for each in functions if not any(map(each.path.is_relative_to, exports))}
    listed = _project_files(root, code_folders) | _within_reach_of_macros(known.searched, exports)
    changed: set[Path] = set()
    for export in exports:
        ours, theirs = TreeFiles(Tree(root, root), only_tracked=True), TreeFiles(Tree(export, root))
        changed |= ours.differences(theirs)
    prefixes = (*(str(path.resolve().with_suffix("")) + end for path in ignored for end in "./"), *_libraries())
    listed, changed = ({path for path in each if not f"{path}/".startswith(prefixes)} for each in (listed, changed))
    affordable, left_behind = _affordable(listed - changed - named, code_folders)
    # A file travels for both sides or for neither, so that a slot finds them to differ where the caller does.
    sent = affordable | changed | {path for path in listed if path in named or (path.is_symlink() and path.is_dir())}
    sent |= {export / path.relative_to(root) for export in exports for path in sent if path.is_relative_to(root)}
    files = named | {path.resolve() for path in sent if path.is_file()}
    tops = {root, *exports}
    folders = tops | known.folders | {folder for file in files for folder in file.parents}
    nearby = itertools.chain(sent, *map(_entries, {file.parent for file in named} | tops | known.folders))
    links = {path: path.resolve() for path in nearby if os.path.islink(path) and os.path.exists(path)}  # noqa: PTH110, PTH114
    search = dict.fromkeys(Path(entry).resolve() for entry in sys.path)
    return Manifest(
        files=frozenset(files),
        folders=frozenset(folders),
        links={path: target for path, target in links.items() if target in files or target in folders},
        imports=tuple(path for path in search if path in folders and path.is_relative_to(root)),
        left_behind=left_behind,
    )


def _libraries() -> list[str]:
    """A worker has its own."""
    environment = [f"{Path(sys.prefix).resolve()}/"] if sys.prefix != sys.base_prefix else []
    package = Path(harness.__file__).resolve().parent
    return [*environment, *(f"{path}/" for path in package.iterdir() if path.name != "bundled")]


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def _project_files(root: Path, code_folders: set[Path]) -> set[Path]:
    """Less hidden files. Outside git a folder may be someone's home, so only the functions' modules are taken there."""
    files, tops = set(), {}
    for folder in {root} | code_folders:
        tops[folder] = git(folder, "rev-parse", "--show-toplevel")
    for top in set(filter(None, tops.values())):
        names = (git(Path(top), "ls-files", "-z", "--cached", "--recurse-submodules") or "").split("\0")
        files |= {Path(top, name) for name in names if name and "/." not in f"/{name}"}
    for folder in code_folders - {file.parent for file in files}:
        files |= {path for path in itertools.islice(_walked(folder), _MOST_WALKED) if path.suffix == ".py"}
    return files


def _within_reach_of_macros(folders: Collection[Path], exports: Sequence[Path]) -> set[Path]:
    """The headers that an `#include MACRO` may mean, whether or not git tracks them. Only a compiler knows which."""
    own = (folder for folder in folders if not any(map(folder.is_relative_to, exports)))
    files = (path for folder in own for path in itertools.islice(_walked(folder), _MOST_WALKED))
    return {path for path in files if path.suffix in _HEADERS}


def _walked(top: Path) -> Iterator[Path]:
    """Level by level, so that a limit cuts off what is furthest away."""
    folders = [top]
    for folder in folders:
        entries = sorted(path for path in _entries(folder) if not path.name.startswith("."))
        if folder == top or not {"pyvenv.cfg", "conda-meta"} & {path.name for path in entries}:
            yield from entries
            folders += [path for path in entries if os.path.isdir(path) and not path.is_symlink()]  # noqa: PTH112


def _affordable(files: set[Path], code_folders: set[Path]) -> tuple[set[Path], tuple[Path, ...]]:
    """Modules and headers first, then what lies near the functions, and small before large."""

    def rank(file: Path) -> tuple[bool, bool, bool, int, Path]:
        is_code = file.suffix in (".py", *_HEADERS)
        return not is_code, is_documentation(file), code_folders.isdisjoint(file.parents), sizes[file], file

    sizes = {file: file.stat().st_size for file in files if os.access(file, os.R_OK) and file.is_file()}
    ordered = sorted(sizes, key=rank)
    count = sum(total <= MOST_UNNAMED_BYTES for total in itertools.accumulate(sizes[file] for file in ordered))
    return set(ordered[:count]), tuple(ordered[count:])
