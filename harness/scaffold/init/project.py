"""A project's kernels, and the best way that a suite has to run each."""

import ast
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from harness.files import read_text
from harness.gating.reach.codebase import Codebase, Texts
from harness.gating.reach.definitions import Definition, Role
from harness.gating.reach.launchers import Launchers
from harness.project.coverage import holds_kernels
from harness.project.git import git
from harness.project.suffixes import C_SUFFIXES
from harness.project.suite_files import top_of
from harness.scaffold.init.bindings import Binding, bindings, draft_binding
from harness.scaffold.init.builds import Builds, Flags
from harness.scaffold.init.cxx import Files
from harness.scaffold.init.draft import Draft
from harness.scaffold.init.launchers import draft_host, draft_launch
from harness.scaffold.init.python import Module
from harness.scaffold.init.sizes import TooComplexError

_INCLUDED = re.compile(r'^\s*#\s*include\s*["<]([^">\n]+)', re.M)
_NEEDS_TORCH = re.compile(r'#\s*include\s*["<](?:torch|ATen|c10|pybind11)/')
_ONLY_ON_ERRORS = re.compile("abort|assert|err|fail|log|print", re.I)
MOST_BYTES = 2**22  # of a file that is read
_MOST_LOOSE_FILES = 20_000  # that are looked at outside a repository


def _root(path: Path) -> Path:
    """The repository that holds it. Outside git, the working directory if that holds it, or else its own folder."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    if top := top_of(folder):
        return top
    is_project = any(Path(name).is_file() for name in ("setup.py", "pyproject.toml", "CMakeLists.txt", "Makefile"))
    return Path.cwd() if is_project and not path.is_dir() and folder.is_relative_to(Path.cwd()) else folder


def _files(root: Path) -> list[str]:
    if (listed := git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")) is not None:
        return listed.split("\0")
    found: list[str] = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in sorted(folders) if name[0] != "." and name not in ("site-packages", "build")]
        found += [str(Path(folder, name).relative_to(root)) for name in names]
        if len(found) > _MOST_LOOSE_FILES:
            break
    return found


def _is_of_the_system(header: str) -> bool:
    """A project's own copy of such a header is a stand-in for another platform."""
    return header.startswith("cuda_runtime") or os.path.isfile(f"/usr/include/{header}")  # noqa: PTH113


class Project:
    def __init__(self, path: Path, include: Sequence[Path] = (), *, calls: bool = False) -> None:
        """The project that holds `path`. `include` are further folders of headers.

        With `calls`, a kernel is run through its extension even where its launcher could be called directly.
        """
        self.root = root = _root(path)
        self._include, self._prefers_calls = tuple(include), calls
        names = [name for name in _files(root) if name.endswith((*C_SUFFIXES, ".py"))]
        names = [name for name in names if (root / name).is_file() and (root / name).stat().st_size < MOST_BYTES]
        self.names = sorted({*names, self.name_of(path)} if path.is_file() else set(names))
        paths = {name: root / name for name in self.names if not name.endswith(".py")}
        for folder in (each for each in self._include if not each.is_relative_to(root)):
            paths |= {
                os.path.relpath(folder / name, root): folder / name
                for name in _files(folder)
                if name.endswith(C_SUFFIXES)
            }
        self._code = Codebase(root, paths, Texts())
        self._builds, self._launchers = Builds(root, self.names), Launchers(self._code)
        self._files = Files(self._code, self._flags)
        self._compiled, self._reached = frozenset(paths), cache(self._reach)
        self.unread: list[str] = []  # the functions that were too involved to follow

    def name_of(self, file: Path) -> str:
        return os.path.relpath(file.resolve(), self.root)

    def run_by(self, drafts: Sequence[Draft]) -> set[str]:
        """The files with a kernel that these run, and the headers without any kernel that they include."""
        files = {draft.file for draft in drafts} | {file for draft in drafts for file, _ in draft.kernels}
        headers = {each for file in files if not file.endswith(".py") for each in self._code.unit(file)}
        return files | {each for each in headers if not self._defined_in(each)}

    def kernel_files(self, folder: Path) -> list[str]:
        """Those for which a gate of the whole project wants a suite, apart from headers with no device code."""
        return [
            name for name in self.names if (self.root / name).is_relative_to(folder) and holds_kernels(self.root / name)
        ]

    def fetching_files(self, folder: Path) -> list[str]:
        """The Python files that take a kernel from one of CuPy's modules, and may define none."""
        scripts = (name for name in self.names if name.endswith(".py") and (self.root / name).is_relative_to(folder))
        return [name for name in scripts if ".get_function(" in read_text(self.root / name)]

    def _flags(self, file: str) -> Flags:
        """The build's, with the folders in which the project has the headers that the file includes."""
        flags = self._builds.flags(self.root / file)
        folders = [*self._include, *(each for each in flags.include if each.is_relative_to(self.root))]
        for each in sorted(self._code.unit(file)):
            for name in _INCLUDED.findall(self._code.text(each)):
                is_found = any(os.path.isfile(folder / name) for folder in ((self.root / each).parent, *folders))  # noqa: PTH113
                headers = [header for header in self._code.includes(each) if f"/{header}".endswith(f"/{name}")]
                if headers and not is_found and not _is_of_the_system(name):
                    folders.append((self.root / headers[0][: -len(name)]).resolve())
        return replace(flags, include=tuple(dict.fromkeys(folders)))

    def kernels(self, file: str) -> list[str]:
        """The names of those that the file defines, or that it gets from its headers if it defines none."""
        if file.endswith(".py"):
            module = self._module(file)
            return (
                [name for _, each in module.launchers() for name in sorted(module.launched_by(each))] if module else []
            )
        return [each.full_name for each in self._kernels(file)]

    def _kernels(self, file: str) -> list[Definition]:
        return self._defined_in(file) or [
            each for name in sorted(self._code.unit(file)) for each in self._defined_in(name)
        ]

    def _defined_in(self, file: str) -> list[Definition]:
        return [each for each in self._code.definitions(file) if each.role is Role.KERNEL and each.name.isidentifier()]

    def _module(self, file: str) -> Module | None:
        try:
            return Module(file, ast.parse(read_text(self.root / file)), self._files)
        except (SyntaxError, ValueError, RecursionError):
            return None

    def drafts(self, file: str, wanted: Sequence[str] = (), *, own: bool = False) -> list[Draft]:
        """For the file's kernels, or for those that `wanted` names or that the functions in `wanted` launch."""
        if file.endswith(".py"):
            module = self._module(file)
            chosen = [
                self._attempt(name, partial(module.draft, name, function))
                for name, function in (module.launchers() if module else ())
                if module and (not wanted or {name, *module.launched_by(function)} & set(wanted))
            ]
            return list(filter(None, chosen))
        kernels = [each for each in self._kernels(file) if each.file == file or not own]
        drafts: list[Draft] = []
        for kernel in kernels:
            is_covered = any((kernel.file, kernel.name) in draft.kernels for draft in drafts)
            if not is_covered and (not wanted or {kernel.name, kernel.full_name} & set(wanted)):
                drafts += [each for each in self._drafts_for(kernel) if each not in drafts]
        return drafts

    def _attempt(self, name: str, draft: Callable[[], Draft | None]) -> Draft | None:
        try:
            return draft()
        except (TooComplexError, RecursionError):
            self.unread.append(name)
            return None

    def _drafts_for(self, kernel: Definition) -> Iterator[Draft]:
        """For its launchers, or what picks among them. Failing that for its bindings, and failing that a launch."""
        every = self._launchers.of(kernel).items()  # among them the tables that point to launchers
        launchers = {each: names for each, names in every if names or each.role is not Role.VALUE}
        bound = [each for each in self._bindings if kernel in self._reached(each.function)]
        found: list[Draft] = []
        covered: set[Definition] = set()
        direct = [each for each, names in launchers.items() if names]
        homes = {each.file for each in direct}
        dispatchers = [each for each in launchers if each not in direct and each.file in homes and not each.has_launch]
        dispatchers.sort(key=lambda each: (-len(self._reached(each)), each.file, each.line))
        direct.sort(key=lambda each: (each.file, each.line))
        for launcher in (each for each in (*dispatchers, *direct) if self._is_callable(each, kernel)):
            if launcher not in covered and not (bound and self._prefers_calls):
                draft = self._attempt(launcher.name, partial(draft_host, self._files, launcher, self._run_by(launcher)))
                found += [draft] if draft else []
                covered |= self._reached(launcher) if draft and launcher in dispatchers else set()
        for binding in () if found else bound:
            kernels = frozenset((each.file, each.name) for each in self._run_by(binding.function))
            draft = self._attempt(binding.name, partial(draft_binding, binding, kernels, self._files, self._builds))
            found += [draft] if draft else []
        if not found and (draft := self._attempt(kernel.name, partial(draft_launch, self._files, kernel, launchers))):
            found.append(draft)
        return iter(found)

    def _is_callable(self, launcher: Definition, kernel: Definition) -> bool:
        """`host` compiles and links one file, without torch, and cannot call a method."""
        unit = self._code.unit(launcher.file)
        is_method = launcher.is_member or any(self._is_class(name, launcher.file) for name in launcher.scope[-1:])
        if launcher.role is not Role.FUNCTION or launcher.name == "main" or is_method or kernel.file not in unit:
            return False
        if not launcher.name.isidentifier() or any(_NEEDS_TORCH.search(self._code.text(each)) for each in unit):
            return False
        inside = (
            each for each in self._launchers.reached([launcher], unit) if each.role in (Role.FUNCTION, Role.MACRO)
        )
        used = (each for user in inside for each in self._code.used_by(user) if each.role is Role.FUNCTION)
        return all(each.file in unit or each.scope or _ONLY_ON_ERRORS.search(each.name) for each in used)

    def _is_class(self, name: str, file: str) -> bool:
        return any(each.role is Role.TYPE for each in self._code.visible(name, file))

    def _reach(self, function: Definition) -> set[Definition]:
        return self._launchers.reached([function], self._compiled)

    def _run_by(self, function: Definition) -> list[Definition]:
        return [each for each in self._reached(function) if each.role is Role.KERNEL]

    @cached_property
    def _bindings(self) -> list[Binding]:
        return list(bindings(self._files))
