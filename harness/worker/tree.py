"""Making a process's Python find the files of one tree, and of no other."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from harness.project.installed import SOURCE_FOLDERS, is_in_environment
from harness.reads import Read, Reads, Use
from harness.suite.model import Tree

_sought: set[str] = set()


def build_environment(tree: Tree) -> dict[str, str]:
    """The variables that a built tree's processes start with."""
    assert tree.prefix is not None
    libraries = (tree.prefix, tree.prefix / "lib", tree.prefix / "lib64", tree.root)
    return {
        "HARNESS_PREFIX": str(tree.prefix),
        "LD_LIBRARY_PATH": _before("LD_LIBRARY_PATH", libraries),
        "PYTHONPATH": _before("PYTHONPATH", built_paths(tree)),
        "PATH": _before("PATH", [tree.prefix / "bin"]),
        # torch names an extension's folder after the extension, so two trees would rebuild it in turns.
        "TORCH_EXTENSIONS_DIR": str(tree.prefix / "torch_extensions"),
    }


def _before(variable: str, folders: Sequence[Path]) -> str:
    return os.pathsep.join(filter(None, (*map(str, folders), os.environ.get(variable))))


def built_paths(tree: Tree | None) -> list[Path]:
    """Where Python finds what a build has installed, with pip's --target or --prefix, or has made in place."""
    if tree is None or tree.prefix is None:
        return []
    patterns = ("lib*/python*/site-packages", "local/lib/python*/dist-packages")
    return [tree.prefix, *(folder for pattern in patterns for folder in tree.prefix.glob(pattern)), tree.root]


def enter(tree: Tree | None) -> None:
    """From now on, what this process would have found in the working tree, it finds in `tree`."""
    sys.meta_path.insert(0, _ProjectFinder(tree))
    if tree is None:
        return
    moved = [str(_moved(Path(entry), tree) or entry) for entry in sys.path]
    sys.path[:] = [*map(str, built_paths(tree)), *moved]
    if (folder := _moved(Path.cwd(), tree)) and folder.is_dir():
        os.chdir(folder)


def sought_modules() -> Reads:
    """Those that this process has looked for where the project may have them. A new file may change what it finds."""
    return frozenset(Read(Use.SOUGHT, name) for name in list(_sought))


def _moved(path: Path, tree: Tree) -> Path | None:
    """The tree's counterpart of a path in the working tree. None for any other path."""
    path = path.resolve()
    is_own = path.is_relative_to(tree.root) or bool(tree.prefix and path.is_relative_to(tree.prefix))
    if is_own or is_in_environment(path) or not path.is_relative_to(tree.working_tree):
        return None
    return tree.root / path.relative_to(tree.working_tree)


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Bytecode is neither read nor written, as it can outlive an edit within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _ProjectFinder:
    """Asks Python's other finders, and amends what they find in the project."""

    def __init__(self, tree: Tree | None) -> None:
        """It must be made while Python's path still leads to the working tree."""
        self._tree = tree
        self._own_path = [entry for entry in sys.path if tree and _moved(Path(entry), tree)]

    def _is_library(self, folder: str) -> bool:
        """What `build` has installed is the project's."""
        prefix = self._tree and self._tree.prefix
        return is_in_environment(Path(folder)) and not (prefix and Path(folder).is_relative_to(prefix))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is None or not all(map(self._is_library, path)):
            _sought.add(name.rpartition(".")[2])
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if path is None and self._own_path and not (spec and spec.has_location):
            spec = self._in_other_layout(name) or spec
        if spec and spec.has_location and spec.origin and not is_in_environment(Path(spec.origin)):
            if self._tree and path is None and _moved(Path(spec.origin), self._tree):
                spec = self._in_tree(name, spec, self._tree)
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _SourceLoader(name, str(spec.origin))
        return spec

    def _in_other_layout(self, name: str) -> ModuleSpec | None:
        """A module that Python's path would have found in the working tree, and that the tree has elsewhere."""
        assert self._tree is not None
        spec = PathFinder.find_spec(name, self._own_path)
        return _in_source_folders(name, spec, self._tree) if spec and spec.has_location else None

    @staticmethod
    def _in_tree(name: str, spec: ModuleSpec, tree: Tree) -> ModuleSpec:
        """An editable install finds a package in the working tree, whatever Python's path says."""
        moved = _moved(Path(str(spec.origin)), tree)
        assert moved is not None
        if moved.is_file() and (found := importlib.util.spec_from_file_location(name, moved)):
            return found
        if found := _in_source_folders(name, spec, tree):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} in this commit", name=name)


def _in_source_folders(name: str, spec: ModuleSpec, tree: Tree) -> ModuleSpec | None:
    """`spec` is the working tree's. A change may have moved the module into src/, or out of it."""
    if (moved := _moved(Path(str(spec.origin)), tree)) is None:
        return None
    folder = moved.parents[1 if spec.submodule_search_locations else 0]
    top = folder.parent if folder.name in SOURCE_FOLDERS and folder != tree.root else folder
    return PathFinder.find_spec(name, [str(each) for each in (folder, *(top / inner for inner in SOURCE_FOLDERS))])
