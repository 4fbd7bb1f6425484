"""Changed kernel files that no suite reaches. A gate of the whole project can say nothing of those."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.compiler.declarations import without_comments
from harness.errors import HarnessError, shown
from harness.files import read_text
from harness.project.diff import Diff, Edit, has_same_code
from harness.project.suffixes import C_SUFFIXES, CUDA_SUFFIXES
from harness.project.suite_files import is_suite
from harness.settings import Settings, load_settings
from harness.suite.find import suites_in
from harness.suite.model import Suite
from harness.text import listed

_DEVICE_CODE = re.compile(r"\b__(?:global|device)__\b|<<<")
_INCLUDED = re.compile(r'^\s*#\s*include\s*["<](?:\.\.?/)*([^">\n]+)', re.M)
_JIT_LIBRARY = re.compile(r"^\s*(?:import|from)\s.*\b(?:triton|cupyx?|numba)\b", re.M)
_JIT_KERNEL = re.compile(
    r"^\s*@(?:\w+\.)*(?:jit|rawkernel|fuse)\b|^[^#\n]*\b(?:Raw(?:Kernel|Module)|(?:Elementwise|Reduction)Kernel)\s*\(",
    re.M,
)
_GLOB = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Coverage:
    repository: Path
    project: Path  # the folder of the settings, to which patterns are relative
    ungated: tuple[str, ...]
    added: tuple[str, ...]  # those of the patterns that the base does not have
    changed: tuple[str, ...]  # the files with other code that may hold kernels. Empty if only some suites are gated

    def notices(self) -> list[str]:
        patterns = ", ".join(f'"{pattern}"' for pattern in self.added)
        return [f"ungated has gained {patterns}. Kernel files there need no suite."] if patterns else []

    def gaps(self, reached: Collection[str], diff: Diff, matters: Callable[[str, list[str]], bool]) -> list[str]:
        """`reached` names what the cells read, relative to the repository. With "." it may be any file.

        `matters` says whether the edit of a header with no device code may reach the kernels of some files.
        """
        if "." in reached:
            return []
        changed = self._unreached(self.changed, reached)
        files = [file for file in changed if holds_kernels(file)]
        if headers := [file for file in changed if file.suffix in C_SUFFIXES and file not in files]:
            others = self._unreached((name for name in diff.names if name.endswith(C_SUFFIXES)), reached)
            included = _included_by_kernels(others)
            sources = [str(file.relative_to(self.repository)) for file in included if file.suffix in CUDA_SUFFIXES]
            for header in included.intersection(headers):
                if matters(str(header.relative_to(self.repository)), sources):
                    files.append(header)
        if not files:
            return []
        example = json.dumps(str(min(files).relative_to(self.project)), ensure_ascii=False)
        return [
            f"The code of {listed(map(shown, sorted(files)))} changed, and no suite reaches it. "
            f"Write a suite with harness init, or list it in the settings:  ungated = [{example}]"
        ]

    def is_ungated(self, name: str) -> bool:
        file = self.repository / name
        within = file.is_relative_to(self.project)
        return within and any(_pattern(text).match(str(file.relative_to(self.project))) for text in self.ungated)

    def _unreached(self, names: Iterable[str], reached: Collection[str]) -> list[Path]:
        files = []
        for file in (self.repository / name for name in names if name not in reached and not self.is_ungated(name)):
            if not (file.is_relative_to(self.project) and file.is_file()):
                continue
            is_reached_link = file.is_symlink() and file.resolve() in {self.repository / name for name in reached}
            if not is_reached_link:
                files.append(file)
        return files


def coverage(
    names: Sequence[Path], suites: Sequence[Suite], diff: Diff, repository: Path, base: Path, settings: Settings
) -> Coverage:
    """`suites` are what the arguments `names` gave, and `base` is the folder with the base's files."""
    project = settings.root.resolve() if settings.root.resolve().is_relative_to(repository) else repository
    former: tuple[str, ...] = ()
    with contextlib.suppress(HarnessError):
        former = load_settings(base / project.relative_to(repository), top=base).ungated
    edits = [edit for edit in diff.edits if edit.name.endswith((*C_SUFFIXES, ".py")) and edit.changes_code]
    changed: list[str] = []
    if edits and _is_whole_project(names, suites, [repository / name for name in diff.names], project):
        changed = [edit.name for edit in edits if not (edit.is_deleted or _is_moved(edit, edits, repository, base))]
    added = tuple(pattern for pattern in settings.ungated if pattern not in former)
    return Coverage(repository, project, settings.ungated, added, tuple(changed))


def _is_whole_project(names: Sequence[Path], suites: Sequence[Suite], files: Sequence[Path], project: Path) -> bool:
    """It is if no suite is named, or only folders that hold all of the project's suites between them."""
    if not names:
        return True
    if not all(name.is_dir() for name in names):
        return False
    every = suites_in(project / "suites") or [file for file in files if file.is_relative_to(project) and is_suite(file)]
    return {path.resolve() for path in every} <= {suite.path.resolve() for suite in suites}


def _is_moved(edit: Edit, edits: Sequence[Edit], repository: Path, base: Path) -> bool:
    if (base / edit.name).exists():
        return False
    file, deleted = repository / edit.name, [base / each.name for each in edits if each.is_deleted]
    namesakes = [old for old in deleted if old.name == file.name]
    return any(has_same_code(old, file) for old in namesakes or deleted if old.suffix == file.suffix)


@cache
def _pattern(text: str) -> re.Pattern[str]:
    """As in .gitignore: one without an inner slash matches at any depth, and a folder stands for all within it."""
    start = "" if "/" in text.rstrip("/") else _GLOB["**/"]
    pieces = re.findall(r"\*\*/|\*\*|.", text.removeprefix("./").strip("/"), re.S)
    return re.compile(start + "".join(_GLOB.get(piece) or re.escape(piece) for piece in pieces) + r"(?:/|\Z)", re.S)


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return read_text(file)
    return ""


def holds_kernels(file: Path) -> bool:
    if file.suffix == ".py":
        return bool(_JIT_LIBRARY.search(text := _text(file)) and _JIT_KERNEL.search(text))
    return file.suffix in CUDA_SUFFIXES or bool(_DEVICE_CODE.search(without_comments(_text(file))))


def _included_by_kernels(files: Sequence[Path]) -> set[Path]:
    """The CUDA sources among `files`, and what they include of the others. No suite gives their include path."""
    by_name: dict[str, list[Path]] = {}
    for file in files:
        by_name.setdefault(file.name, []).append(file)
    pending = [file for file in files if file.suffix in CUDA_SUFFIXES]
    found = set(pending)
    while pending:
        for name in _INCLUDED.findall(_text(pending.pop())):
            headers = {file for file in by_name.get(Path(name).name, ()) if str(file).endswith(f"/{name}")} - found
            found |= headers
            pending += headers
    return found
