"""A suite's `options`, read as nvcc reads its command line.

Each flag becomes one word. One that is a single word already keeps its spelling, which stored results depend on.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.files import read_text
from harness.suite.document import Node
from harness.suite.functions import read_path
from harness.suite.model import Tree

# nvcc's flags that take a value, as short:long. A name alone is both.
_WITH_VALUE = """o:output-file include:pre-include l:library D:define-macro U:undefine-macro I:include-path
isystem:system-include L:library-path odir:output-directory ccbin:compiler-bindir arbin:archiver-binary cudart cudadevrt
ldir:libdevice-directory target-dir:target-directory MF:dependency-output MT:dependency-target-name
opt-info:optimization-info O:optimize Ofc:Ofast-compile dopt ftemplate-backtrace-limit ftemplate-depth x std m:machine
Xcompiler:compiler-options Xlinker:linker-options Xarchive:archive-options Xptxas:ptxas-options Xnvlink:nvlink-options
Xcudafe:cudafe-options Xfatbin:fatbin-options Xcicc:cicc-options static-global-template-stub t:threads split-compile
device-entity-has-hidden-visibility split-compile-extended fdevice-time-trace keep-dir time run-args e:entries
arch:gpu-architecture code:gpu-code gencode:generate-code rdc:relocatable-device-code maxrregcount ftz prec-div
prec-sqrt fmad default-stream Werror diag-error diag-suppress diag-warn hls:host-linker-script jtd:jump-table-density
brief-diag:brief-diagnostics device-stack-protector compress-mode frandom-seed sanitize optf:options-file"""
_LONG = {
    spelling: names[-1]
    for names in (entry.split(":") for entry in _WITH_VALUE.split())
    for spelling in (f"-{names[0]}", f"--{names[-1]}")
}
_ATTACHED = re.compile(r"(-[DUIL]|-isystem|-l(?!ineinfo$|ib$|ink$|to$|toir$)|-[Omt](?=\d+$))(.+)", re.S)
_PROGRAM_OR_INPUT = re.compile(r"(?:.*/)?nvcc|.*\.(?:cu|c|cc|cpp|cxx|o|a|so[.\d]*)")
_WITH_PATHS = ("include-path", "system-include", "pre-include")
_FOR_THE_PREPROCESSOR = ("define-macro", "undefine-macro", *_WITH_PATHS)
_DEFINITION = re.compile(r"[A-Za-z_]\w*(?:=[^(<\[{]*)?")
# nvcc is left to read these itself. They are large, and the toolkit's own headers must not be read from a copy too.
_LIBRARY_FOLDER = re.compile(r"/(?:usr|opt|nix)/|/.*(?:-packages/|/cuda[\d.-]*/|/targets/\w+-linux/)")
_WINDOWS_FOLDER = re.compile(r"(?<!\S)-I ?\S*[^\s\\]")
_MOST_NESTED_FILES = 15


def name_and_value(flag: str) -> tuple[str, str | None]:
    """`-Xptxas=-v` gives ("ptxas-options", "-v"). A flag that takes no value only loses its dashes."""
    spelling, equals, value = flag.partition("=")
    if spelling in _LONG:
        return _LONG[spelling], value if equals else None
    if attached := _ATTACHED.fullmatch(flag):
        return _LONG[attached[1]], attached[2]
    return spelling.lstrip("-"), value if equals else None


def listed(value: str) -> list[str]:
    """The items of a list of options for another program, such as `-Xptxas -v,-O2`."""
    return [word for word in re.split(r"[,\s]+", value.strip("'\"")) if word]


def read_options(
    keys: dict[str, Node], folder: Path, source: Path | None, tree: Tree | None, missing_ok: bool
) -> tuple[tuple[str, ...], tuple[Path, ...]]:
    """Compiler flags and header folders. A folder given as a flag counts as `include`, so the cache sees it."""
    uses_nvcc = "host" in keys or ("compiler" in keys and keys["compiler"].text() == "nvcc")
    reader = _Reader(folder, source, tree, missing_ok, uses_nvcc)
    include = [reader.path(item, item.text()) for item in keys["include"].items()] if "include" in keys else []
    items = keys["options"].items() if "options" in keys else []
    reader.read((item, word) for item in items for word in _split(item, item.text()))
    return tuple(reader.options), (*include, *reader.searched_first, *reader.include, *reader.searched_last)


def _split(item: Node, text: str) -> list[str]:
    try:
        return shlex.split(_WINDOWS_FOLDER.sub(lambda flag: flag[0].replace("\\", "/"), text).replace("\\\n", " "))
    except ValueError as error:
        raise item.error(f'cannot split the options "{text}": {error}.') from None


def _flags(words: Iterable[tuple[Node, str]]) -> Iterator[tuple[Node, str]]:
    """Each flag in one word. The program's name and its input files are passed over."""
    remaining = iter(words)
    for item, word in remaining:
        if word in _LONG:
            if (following := next(remaining, None)) is None:
                raise item.error(f"the option {word} has no value. Give it one, or remove it.")
            yield item, word + following[1] if word in ("-D", "-U") else f"--{_LONG[word]}={following[1]}"
        elif word.startswith("-"):
            yield item, word
        elif word.strip() and not _PROGRAM_OR_INPUT.fullmatch(word):
            raise item.error(f'"{word}" in options is neither a flag nor the value of one. Correct it, or remove it.')


def _definitions(value: str) -> list[str]:
    """nvcc takes `-DA=1,B=2` for two macros. A list that it would refuse, as in `-DSIZES=1,2`, stays one value."""
    pieces = re.split(r"(?<!\\),", value)
    return [each.replace("\\,", ",") for each in (pieces if all(map(_DEFINITION.fullmatch, pieces)) else [value])]


def _macro_name(definition: str) -> str:
    return re.split(r"[=(]", definition)[0]


def _names_a_path(host_options: str) -> bool:
    return any(name_and_value(word)[0] in _WITH_PATHS for word in listed(host_options))


class _Reader:
    def __init__(self, folder: Path, source: Path | None, tree: Tree | None, missing_ok: bool, uses_nvcc: bool) -> None:
        self._folder, self._source, self._tree = folder, source, tree
        self._missing_ok, self._uses_nvcc = missing_ok, uses_nvcc
        self.options: list[str] = []
        self._macros: set[str] = set()  # that the flags so far define or undefine
        self.searched_first: list[Path] = []
        self.include: list[Path] = []
        self.searched_last: list[Path] = []

    def path(self, item: Node, text: str) -> Path:
        """One that lies beside the repository does not lie beside a copy of it."""
        folder, tree = self._folder, self._tree
        if tree and not Path(os.path.normpath(folder / text)).is_relative_to(tree.root):
            return read_path(item, tree.working_tree / folder.relative_to(tree.root), text)
        return read_path(item, folder, text, missing_ok=self._missing_ok)

    def read(self, words: Iterable[tuple[Node, str]], depth: int = 0) -> None:
        for item, flag in _flags(words):
            name, value = name_and_value(flag)
            if value is None:
                self.options.append(flag)
            elif name in ("define-macro", "undefine-macro"):
                macros = [f"-{name[0].upper()}{each}" for each in _definitions(value)]
                self._macros.update(map(_macro_name, _definitions(value)))
                self.options += [flag] if macros[0][2:] == value and flag.startswith("--") else macros
            elif name == "include-path":
                self.include += (self.path(item, each) for each in self._paths(value))
            elif name == "system-include":
                for each in self._paths(value):
                    if self._uses_nvcc and _LIBRARY_FOLDER.match(each):
                        self.options.append(f"-isystem={each}")
                    else:
                        self.searched_last.append(self.path(item, each))
            elif name == "pre-include":
                self.options += (f"--pre-include={each}" for each in self._paths(value))
            elif name == "options-file":
                for each in self._paths(value):
                    self._read_file(item, each, depth)
            elif name == "compiler-options" and (not self._uses_nvcc or _names_a_path(value)):
                self._read_host_options(item, value)
            else:
                self.options.append(flag)

    def _paths(self, value: str) -> list[str]:
        return [value] if os.path.lexists(self._folder / value) else value.split(",")

    def _read_host_options(self, item: Node, value: str) -> None:
        """The host's compiler preprocesses device code too, so its macros and folders count.

        nvcc puts them before its own, wherever they stand. So its own macros win, and these folders come first.
        """
        host = _Reader(self._folder, self._source, self._tree, self._missing_ok, self._uses_nvcc)
        words = iter(listed(value))
        for word in words:
            if name_and_value(word)[0] in _FOR_THE_PREPROCESSOR:
                host.read((item, each) for each in ((word, next(words, "")) if word in _LONG else (word,)))
            else:
                host.options.append(f"--compiler-options={word}")
        for flag in host.options:
            name, macro = name_and_value(flag)
            if not (name.endswith("define-macro") and _macro_name(macro or "") in self._macros):
                self.options.append(flag)
        self.searched_first += host.include
        self.searched_last += host.searched_last

    def _read_file(self, item: Node, name: str, depth: int) -> None:
        """The flag stays, with a path from the source's folder, so that the file counts among those that are read."""
        file = self.path(item, name)
        if depth == _MOST_NESTED_FILES:
            raise item.error(f"options files lie more than {depth} deep at {name}. Does it name itself?")
        if self._source:
            from_source = (
                name if Path(name).is_absolute() else os.path.relpath(self._folder / name, self._source.parent)
            )
            self.options.append(f"--options-file={from_source}")
        try:
            text = "" if self._missing_ok and not file.exists() else read_text(file)
        except OSError as error:
            raise item.error(f"the options file {name} cannot be read: {error.strerror}.") from None
        self.read(((item, word) for word in _split(item, text)), depth + 1)
