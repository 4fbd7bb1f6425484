"""A hash of all that a variant consists of. A stored result holds for as long as that hash stays the same.

It covers the source with its headers, the launch, the arguments, the data files and the files of its functions.
What else those functions read is noted beside it, in a run's `reads`.
It is blind to comments, and to where the project lies. Cases and tuning values have no part in it.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness.compiler.sources import snapshot
from harness.files import file_digest, read_text
from harness.project.tree_files import module_digest
from harness.project.written import as_written
from harness.suite.model import Arg, Variant

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".cu", ".inc", ".inl", ".def", ".tpp", ".c", ".cpp", ".txt")
_LITERAL = r"""R"(?P<fence>[^\s()\\]*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|\b\d[\w']*|'(?:\\.|[^'\\\n])*'"""
_LITERAL_OR_GAP = re.compile(rf"(?P<literal>{_LITERAL})|(?:\s|//(?:\\\n|[^\n])*|/\*.*?\*/)+", re.S)
_LITERAL_OR_PADDING = re.compile(rf"(?P<literal>{_LITERAL})|(?<=[(,]) | (?=[),;])", re.S)
_BLOCK_COMMENT_OR_LINE_END = re.compile(r"/\*.*?\*/|(//|\n)", re.S)


@dataclass(frozen=True)
class Definition:
    digest: str
    source: str | None  # the digest of the exact text, as a cell's `source` has it


class Definitions:
    """It reads each file once."""

    def __init__(self) -> None:
        self._code, self._content, self._module = cache(_code), cache(file_digest), cache(module_digest)
        self.python_and_data: set[Path] = set()  # the files other than CUDA sources that it has read

    def of(self, variant: Variant) -> Definition | None:
        """Return None if one of its files cannot be read."""
        data_files = [path for arg in variant.args.values() if arg.file for path in arg.file.candidates]
        modules = [function.path for function in variant.functions if function.module is None]
        self.python_and_data.update(data_files, modules)
        try:
            code, source = self._code(variant.source, variant.include, variant.options)
            data = sorted(map(self._content, data_files))
        except OSError:
            return None
        portable = replace(variant, args={name: _without_paths(arg) for name, arg in variant.args.items()})
        return Definition(_digest(code, data, *map(self._module, modules), *as_written(portable))[:16], source)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _without_paths(arg: Arg) -> Arg:
    return replace(arg, file=replace(arg.file, folder=Path(), candidates=())) if arg.file else arg


def _code(source: Path | None, include: tuple[Path, ...], options: tuple[str, ...]) -> tuple[str, str | None]:
    """Return a digest of the source and its headers without their comments, and one with them."""
    if source is None:
        return "", None
    sources = snapshot(source, include, options)
    texts = [without_comments(text) for text in (sources.text, *sources.headers.values())]
    if sources.search:  # a macro names a header, which may be any within reach
        folders = {*sources.search, *(file.parent for file in sources.files)}
        files = {*sources.files, *(file for folder in folders for file in _headers_in(folder))} - {source}
        texts += sorted(_digest(file.name, without_comments(read_text(file))) for file in files)
    return _digest(texts), sources.digest


def _headers_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from filter(Path.is_file, (Path(parent, name) for name in names if name.endswith(_HEADERS)))


def without_comments(text: str) -> str:
    """C++ in which each stretch of blanks and comments is one space, or one line end if it ends a line."""

    def shortened(match: re.Match[str]) -> str:
        if match["literal"]:
            return match[0]
        # A line end within /* */ does not end a directive.
        return "\n" if any(_BLOCK_COMMENT_OR_LINE_END.findall(match[0])) else " "

    return _LITERAL_OR_GAP.sub(shortened, text)


def without_layout(text: str) -> str:
    """Also without the blanks that a comment leaves at the text's ends, or among a function's arguments."""
    return _LITERAL_OR_PADDING.sub(lambda match: match["literal"] or "", without_comments(text)).strip()
