"""The text that a compiler is given: a snapshot of a source file and of the user's headers, and the user's macros.

Compilers are given the snapshot, not the files. So the cache key describes exactly what was compiled, even if a file is
saved meanwhile, and the binary does not depend on where the files lie.

Only the compiler can tell which header `#include MACRO` means. The snapshot has it look for that header in a folder
that exists nowhere, so it fails with the header's name. The next snapshot holds that header too.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from harness.compiler.declarations import DIRECTIVE, without_comments
from harness.errors import shown
from harness.files import read_text
from harness.results import CellError, Reason

_GAP = r"(?:[ \t]|\\\n|/\*.*?\*/)*+"
_INCLUDE = re.compile(rf'(^{_GAP}#{_GAP}include\b{_GAP}|__has_include\s*\(\s*)(?:"([^"\n]+)"|<([^>\n]+)>|(\w+))', re.M)
_NOT_LITERAL = re.compile(r'include\b(?!\s*["<])')
_MACRO_TEST = re.compile(r"(?<!define )__has_include\s*\(\s*[A-Za-z_]")
_MACRO_OPTION = re.compile(r"(?:(-D|--define-macro=)|-U|--undefine-macro=)(?!NDEBUG\b|_)([^=]+)(?:=(.*))?", re.S)
FILE_OPTIONS = ("--pre-include=", "--options-file=")  # all that a snapshot takes from the options
_DEPTH = 16  # of that folder, so that a name which begins with ../ stays within it
_NOWHERE = re.compile(rf"harness_named/\d+/(?:0/){{{_DEPTH}}}")
_WANTED = re.compile(rf"""{_NOWHERE.pattern}("[^"\n]+"|<[^\s"':>]+)""")
_Result = TypeVar("_Result")


class MissingHeaderError(CellError):
    """A macro names a header that the snapshot lacks."""

    def __init__(self, name: str) -> None:
        super().__init__(Reason.COMPILE_ERROR, f"A macro names the header {name}, which was not read.")
        self.name = name  # in its quotes, or after its <


@dataclass(frozen=True)
class Sources:
    source: Path
    include: tuple[Path, ...]
    options: tuple[str, ...]
    named: tuple[str, ...]  # the headers that macros have been found to name
    text: str
    headers: dict[str, str]  # by the flat names that the #include lines now carry
    foreign: frozenset[str]  # included, but not the user's: the toolkit's
    files: tuple[Path, ...]
    search: tuple[Path, ...]  # where macros may name further headers. It is empty if none does
    tests_macro: bool  # with __has_include. The compiler must then look in `search` itself, so no key describes it
    content: str  # a digest of `text` and `headers`

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def digest(self) -> str | None:
        """It stands for the source under any options and for any GPU, so there is none if a macro names a header."""
        return None if self.search else self.content

    @property
    def search_options(self) -> list[str]:
        return [f"-I{folder}" for folder in self.search] if self.tests_macro else []

    @property
    def by_name(self) -> dict[str, str]:
        """The text of each file, by the name that a compiler's line information ends in."""
        found = (
            re.search(r'^#line 1 "(?:\.\./)*(.*)"\n((?s:.*))', text, re.M)
            for text in (self.text, *self.headers.values())
        )
        return {re.sub(r"\\(.)", r"\1", match[1]): match[2] for match in found if match}

    def located(self, log: str) -> str:
        """A compiler's messages, with the snapshot's file names turned back into the user's paths."""
        paths = {os.path.relpath(file, self.source.parent): shown(file) for file in self.files}
        names = "|".join(map(re.escape, paths))
        log = _NOWHERE.sub("", log)
        return re.sub(rf"(?<![\w/.])({names})(?:\((\d+)\)|:(\d+))", lambda at: f"{paths[at[1]]}:{at[2] or at[3]}", log)

    def require_named(self, log: str) -> None:
        """Raises MissingHeaderError if that is why the compiler has failed."""
        for name in _WANTED.findall(log):
            if name not in self.named and name.count("..") <= _DEPTH:
                raise MissingHeaderError(name)


def snapshot(source: Path, include: tuple[Path, ...], options: tuple[str, ...], named: tuple[str, ...] = ()) -> Sources:
    """Every #include is followed whatever #if surrounds it, so the snapshot may hold too much."""
    scan = _Scan(source, include)
    forced = [option.partition("=")[2] for option in options if option.startswith("--pre-include=")]
    preamble = "".join(f'#include "{name}"\n' for name in forced)
    text = scan.followed(preamble, (source.parent,)) + scan.read(source, source.parent)
    for number, site in enumerate(scan.sites):  # which grows meanwhile
        for name in named:
            line = f"#include {name}>" if name.startswith("<") else f"#include {name}"
            scan.headers[_nowhere(number) + name] = scan.followed(f"{site.marker}{line}\n", site.folders)
    of_options = [option.partition("=")[2] for option in options if option.startswith("--options-file=")]
    scan.files += (file.resolve() for name in of_options if (file := source.parent / name).is_file())
    folders = [*(folder for site in scan.sites for folder in site.folders), *scan.testing]
    return Sources(
        source=source,
        include=include,
        options=options,
        named=named,
        text=text,
        headers=scan.headers,
        foreign=frozenset(scan.foreign),
        files=tuple(dict.fromkeys(scan.files)),
        search=tuple(dict.fromkeys((source.parent, *include, *folders))) if folders else (),
        tests_macro=bool(scan.testing),
        content=hashlib.sha256(repr((text, scan.headers)).encode()).hexdigest(),
    )


def with_named_headers(sources: Sources, attempt: Callable[[Sources], _Result]) -> _Result:
    """Make the attempt, and again with each further header that the compiler asks for."""
    while True:
        try:
            return attempt(sources)
        except MissingHeaderError as missing:
            sources = snapshot(sources.source, sources.include, sources.options, (*sources.named, missing.name))


def write_files(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


class _Site(NamedTuple):
    """An `#include MACRO`."""

    folders: tuple[Path, ...]
    marker: str  # a #line directive that names it


class _Scan:
    def __init__(self, source: Path, include: tuple[Path, ...]) -> None:
        self._source, self._include = source, include
        self._flat_names: dict[tuple[Path, Path], str] = {}
        self._first_names: dict[Path, str] = {}  # links may lead to one header from several folders
        self.headers: dict[str, str] = {}
        self.files: list[Path] = []
        self.foreign: set[str] = set()
        self.sites: list[_Site] = []
        self.testing: list[Path] = []  # the folders of the files that have `__has_include(MACRO)`

    def read(self, file: Path, folder: Path) -> str:
        """`folder` is where the file was found. If that was through a link, its headers are looked for there first."""
        beside = folder, file.parent
        self.files.append(file)
        name = os.path.relpath(file, self._source.parent).replace("\\", "\\\\").replace('"', '\\"')
        text, macros = read_text(file), ""
        if _NOT_LITERAL.search(text):
            macros, text = self._redirected(text, name, beside)
        return f'{macros}#line 1 "{name}"\n{self.followed(text, beside)}\n'

    def followed(self, text: str, beside: tuple[Path, ...]) -> str:
        """The text with flat names for the user's headers, each of which is read in turn."""

        def renamed(match: re.Match[str]) -> str:
            if match[4]:
                return match[0]
            name = (match[2] or match[3]).replace("\\", "/")
            is_quoted = match[2] or name.startswith("/")
            folders = (*beside, *self._include, self._source.parent) if is_quoted else self._include
            if found := next((each / name for each in folders if (each / name).is_file()), None):
                return f'{match[1]}"{self._flat_name(found.resolve(), found.parent.resolve())}"'
            self.foreign.add(name)
            return match[0]

        return _INCLUDE.sub(renamed, text)

    def _flat_name(self, header: Path, folder: Path) -> str:
        if (header, folder) not in self._flat_names:
            if header in self._first_names and re.search(r"^\s*#\s*pragma\s+once\b", read_text(header), re.M):
                return self._first_names[header]
            name = self._flat_names[header, folder] = f"harness_header_{len(self._flat_names)}.cuh"
            self._first_names.setdefault(header, name)
            self.headers[name] = ""  # keeps its place before those that it includes
            self.headers[name] = self.read(header, folder)
        return self._flat_names[header, folder]

    def _redirected(self, text: str, name: str, beside: tuple[Path, ...]) -> tuple[str, str]:
        """The text with each `#include MACRO` sent to a folder that exists nowhere, after the macros that do so."""
        code, macros, pieces, done = without_comments(text), [], [], 0
        if _MACRO_TEST.search(code):
            self.testing += beside
        for directive in DIRECTIVE.finditer(code):
            if directive[1] == "include" and re.match(r"[\s\\]*[A-Za-z_]", directive[2]):
                number, line = len(self.sites), code.count("\n", 0, directive.start()) + 1
                self.sites.append(_Site(beside, f'#line {line} "{name}"\n'))
                macros.append(f"#define harness_include_{number}(...) <{_nowhere(number)}__VA_ARGS__>\n")
                start, end = directive.start(2), directive.start(2) + len(directive[2].rstrip())
                pieces += [text[done:start], f" harness_include_{number}({text[start:end].lstrip(' ')})"]
                done = end
        return "".join(macros), "".join(pieces) + text[done:]


def _nowhere(site: int) -> str:
    return f"harness_named/{site}/{'0/' * _DEPTH}"


def split_macros(options: Iterable[str]) -> tuple[str, list[str]]:
    """Turn -D and -U into lines of source. Returns those lines, and the options that are left.

    On a command line they would apply to the compiler's built-in headers too, where a macro called `size` or `T` breaks
    code that is not the user's. NDEBUG and reserved names are meant for those headers, and stay options.
    """
    lines, rest = [], []
    for option in options:
        if not (match := _MACRO_OPTION.fullmatch(option)):
            rest.append(option)
        elif match[1]:
            lines.append(f"#define {match[2]} {1 if match[3] is None else ' '.join(match[3].splitlines())}\n")
        else:
            lines.append(f"#undef {match[2]}\n")
    return "".join(lines), rest
