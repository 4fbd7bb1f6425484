"""Leaving the host code out of a source, because NVRTC refuses it. Every line keeps its number.

Host functions and variables go, and so do the types and constants that only they use. A source with no host function
and no host header is left as it is.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from harness.compiler import declarations, standins
from harness.compiler.binary import Unit
from harness.compiler.declarations import DIRECTIVE, Declaration, Kind, blank, expanded, words
from harness.compiler.flags import USES_NVRTC
from harness.compiler.sources import Sources

# Besides CUDA's own, the macros of libraries whose headers are not read: C10_HOST_DEVICE, _CCCL_DEVICE.
_DEVICE = re.compile(r"__(?:global|device|constant|shared|managed)__|(?:C10|_CCCL|CUB|THRUST)_\w*DEVICE")
_DEFINITIONS = words("struct class union enum typedef using namespace constexpr concept static_assert")
_HOST_NAMESPACE = re.compile(r"using namespace (?::: )?(?:std ::|(?:torch|at|c10|pybind11|py|thrust|boost|cv)\b)")
_UNEVALUATED = re.compile(r"\b(?:decltype|_*typeof_*|sizeof|noexcept)\s*(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)")
_REQUIREMENTS = re.compile(r"\brequires\s*(?:\([^{};]*\)\s*)?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)")
_CALLED = re.compile(r"\b\w+(?=\s*[(<])|(?<=::)\w+$")
_ASKS_ABOUT_CLASS = re.compile(
    r"is_\w*(?:trivial|constructible|convertible|assignable|destructible|aggregate|pod|invoc)"
    r"|\b(?:declval|requires|concept|constructible_from|convertible_to|invocable)\b"
)
_POPPED = re.compile(r'\bpop_macro\s*\(\s*\\?"(\w+)')
_LASTING = re.compile(r"^[ \t]*#[ \t]*(?:define|undef|include|pragma)", re.M)
_LIBRARY_NAMESPACES = {"std", "cuda", "nvcuda", "cooperative_groups", "cub", "thrust", "at", "c10"}
_INCLUDED = re.compile(r'\s*["<]([^">\n]+)[">]')


@dataclass(frozen=True)
class DeviceCode:
    prelude: str  # what stands in for the host's headers
    text: str
    headers: dict[str, str]
    left_out: dict[str, str]  # by name, where each was declared
    absent: tuple[str, ...]  # the host's headers
    doubt: str | None  # a sentence on why NVRTC might make other device code of this than nvcc


@dataclass(frozen=True)
class _File:
    text: str
    code: str  # without comments
    declarations: tuple[Declaration, ...]


@lru_cache(maxsize=32)
def _read(texts: tuple[str, ...]) -> tuple[list[_File], dict[str, str]]:
    codes = [declarations.without_comments(text) for text in texts]
    macros, files = declarations.macro_bodies(codes), []
    for text, code in zip(texts, codes, strict=True):
        try:
            files.append(_File(text, code, tuple(declarations.outline(code, macros))))
        except (declarations.UnbalancedError, RecursionError):  # the compiler will say where
            files.append(_File(text, code, ()))
    return files, macros


def device_code(sources: Sources, unit: Unit, installed: frozenset[str] | None = None) -> DeviceCode:
    """For NVRTC, or else for an nvcc that has the headers in `installed`."""
    files, macros = _read((sources.text, *sources.headers.values()))
    macros = macros | declarations.macro_bodies(
        "#define " + option[2:].replace("=", " ", 1) for option in unit.options if option.startswith("-D")
    )
    classifier = _Classifier(
        macros, any(option.endswith("default-device") or "default-exec" in option for option in unit.options)
    )
    absent = tuple(sorted(filter(standins.is_host_header, sources.foreign - (installed or set()))))
    asked = words(" ".join((*unit.kernels, *unit.options)))
    functions = (item for file in files for item in _flattened(file.declarations) if item.kind is Kind.FUNCTION)
    texts = [file.text for file in files]
    left_out: dict[str, str] = {}
    hidden: list[tuple[Declaration, str]] = []  # the host functions that are not part of an unused type
    directives: list[str] = []  # where host code has one that cannot be kept without it
    if absent or any(len(item.head) > 2 and not classifier.is_device(item) for item in functions):
        texts = []
        for file, unused in zip(files, classifier.unused(files, asked), strict=True):
            gone = [item for item in _flattened(file.declarations) if item in unused or classifier.is_host(item, file)]
            marked = [item for item in _flattened(file.declarations) if classifier.needs_marking(item)]
            texts.append(_edited(file, gone, marked, absent))
            places = _places(file.text, gone)
            left_out |= {name: places[item.start] for item in gone for name in item.names}
            directives += (places[item.start] for item in gone if _may_set_macros(file, item, sources.headers, absent))
            kept = _flattened(item for item in file.declarations if item not in unused)
            hidden += (
                (item, places[item.start])
                for item in kept
                if item.kind is Kind.FUNCTION and item.start in places and classifier.is_host(item, file)
            )
    code = "\n".join(map(declarations.without_comments, texts))
    prelude = standins.prelude(code, asked, macros, absent, installed is not None, USES_NVRTC not in unit.options)
    headers = dict(zip(sources.headers, texts[1:], strict=True))
    doubt = _doubt(hidden, code)
    if directives:
        doubt = f"{directives[0]}: this host code has an #include that may set macros for device code."
    if popped := sorted({name for file in files for name in _POPPED.findall(file.text) if name in macros}):
        doubt = f'NVRTC passes over #pragma pop_macro("{popped[0]}"), so it may compile other code than nvcc.'
    return DeviceCode(prelude, texts[0], headers, left_out, absent, doubt)


def _may_set_macros(file: _File, item: Declaration, headers: dict[str, str], absent: tuple[str, ...]) -> bool:
    """A header that is included within host code goes with it, since it may hold statements."""
    for directive in DIRECTIVE.finditer(file.code, item.start, item.end):
        if directive[1] == "include":
            name = included[1] if (included := _INCLUDED.match(file.text, directive.start(2))) else ""
            if name not in absent and (name not in headers or _LASTING.search(headers[name])):
                return True
    return False


def _doubt(hidden: list[tuple[Declaration, str]], code: str) -> str | None:
    """Device code cannot call a host function. Yet it may ask for its type, and a virtual one changes a layout."""
    if not hidden:
        return None
    asked = {name for operand in _UNEVALUATED.findall(code) for name in _CALLED.findall(operand)}
    asked.update(*map(words, _REQUIREMENTS.findall(code)))
    if _ASKS_ABOUT_CLASS.search(code):
        asked.update(re.findall(r"\b(?:struct|class)\s+(\w+)", code), ["operator"])
    for item, place in hidden:
        if "virtual" in item.head or asked & (item.names | {"operator"}.intersection(item.head)):
            return f"{place}: device code may depend on this host function, so it cannot be left out."
    return None


def _flattened(items: Iterable[Declaration]) -> Iterator[Declaration]:
    """The declarations and their member functions. Data members always stay, because they decide the layout."""
    for item in items:
        yield item
        yield from (member for member in _flattened(item.members) if member.kind is Kind.FUNCTION)


def _is_deduction_guide(item: Declaration) -> bool:
    """Only that has an arrow after its parameters, and no `auto` before its name."""
    head = item.head[1:] if item.head[:1] == ("explicit",) else item.head
    return item.kind is Kind.FUNCTION and head[1:3] == ("(", "->")


def _specialised(item: Declaration) -> str | None:
    """The name of the class or variable template, if this specialises one. It is empty if it is qualified."""
    head = item.head[2:] if item.head[:2] == ("template", "<") else item.head
    if head == item.head and item.start == item.head_start:  # it is no template
        return None
    for at, token in enumerate(head if item.kind in (Kind.TYPE, Kind.OTHER) else ()):
        if token in (":", "{"):
            break
        if token == "<" and head[at + 1 : at + 2] in ((), ("{",), (":",), ("final",)):
            return "" if head[at - 2 : at - 1] == ("::",) else head[at - 1]
    return None


class _Classifier:
    def __init__(self, macros: dict[str, str], all_on_device: bool) -> None:
        self._macros, self._all_on_device = macros, all_on_device

    def _head(self, item: Declaration) -> set[str]:
        return expanded(item.head, self._macros)

    def is_device(self, item: Declaration) -> bool:
        implicit = item.head[-2:] in (("=", "default"), ("=", "delete")) or item.head[:1] == ("static_assert",)
        return implicit or any(map(_DEVICE.fullmatch, self._head(item)))

    def needs_marking(self, item: Declaration) -> bool:
        """nvcc evaluates a constexpr host function for device code, and NVRTC does not."""
        return item.kind is Kind.FUNCTION and "constexpr" in self._head(item) and not self.is_device(item)

    def is_host(self, item: Declaration, file: _File) -> bool:
        """Whether device code could not use it, even if it tried."""
        head = self._head(item)
        if self.is_device(item) or item.kind is Kind.TYPE or _is_deduction_guide(item):
            return False
        if item.kind is Kind.MACRO:
            inside = expanded(words(file.code[item.start : item.end]), self._macros)
            return not any(map(_DEVICE.fullmatch, inside)) and (
                "<<<" in self._macros[item.head[0]] or not head & _DEFINITIONS
            )
        if head & {"typedef", "using"}:
            return bool(_HOST_NAMESPACE.match(" ".join(item.head)))
        if item.kind is Kind.FUNCTION:
            return "constexpr" not in head and (not self._all_on_device or "__host__" in head)
        is_constant = "const" in head and "*" not in item.head
        return not (is_constant or head & _DEFINITIONS or self._all_on_device)

    def unused(self, files: list[_File], asked: set[str]) -> list[set[Declaration]]:
        """For each file, the declarations that no device code leads to."""
        mentioned = expanded(asked, self._macros)
        uses: dict[tuple[int, Declaration], set[str]] = {}
        by_name = defaultdict(list)
        primaries = {
            (item.namespaces, name)
            for file in files
            for item in file.declarations
            if item.start < item.head_start and _specialised(item) is None and "using" not in item.head
            for name in item.names
            if _LIBRARY_NAMESPACES.isdisjoint(item.namespaces)
        }
        for number, file in enumerate(files):
            if not file.declarations:
                mentioned |= expanded(words(file.code), self._macros)
            for item in file.declarations:
                if not self.is_host(item, file):
                    code = file.code[item.start : item.end]
                    for member in _flattened(item.members):
                        if member.kind is Kind.FUNCTION and self.is_host(member, file):
                            code = code.replace(file.code[member.start : member.end], "")
                    used = expanded(words(code), self._macros)
                    if self._always_stays(item, used, primaries):
                        mentioned |= used
                    else:
                        uses[number, item] = used
                        for name in item.names | {_specialised(item) or ""}:
                            by_name[name].append((number, item))
        pending = list(mentioned)
        while pending:
            for reached in by_name.pop(pending.pop(), ()):
                pending += uses.pop(reached, ())
        unused: list[set[Declaration]] = [set() for _ in files]
        for number, item in uses:
            unused[number].add(item)
        return unused

    def _always_stays(self, item: Declaration, used: set[str], primaries: set[tuple[tuple[str, ...], str]]) -> bool:
        """Device code, and what takes effect without being named: an operator, a using-directive, a specialisation.

        One of the user's own `primaries` stays or goes with its specialisations.
        """
        if item.kind is Kind.MACRO or self.is_device(item) or any(map(_DEVICE.fullmatch, used)):
            return True
        if (name := _specialised(item)) is not None:
            return (item.namespaces, name) not in primaries
        return item.head[:2] in (("template", "<"), ("using", "namespace")) or "operator" in item.head


def _edited(file: _File, gone: list[Declaration], marked: list[Declaration], absent: tuple[str, ...]) -> str:
    """The file's text without host code. Directives stay even within it, since what follows may depend on them."""
    letters, is_gone = list(file.text), bytearray(len(file.text))
    for item in gone:
        is_gone[item.start : item.end] = b"\1" * (item.end - item.start)
        letters[item.start : item.end] = blank(file.text[item.start : item.end])
    uncommented = declarations.without_comments(file.text, literals=True)
    for directive in DIRECTIVE.finditer(file.code):
        start = directive.start()
        included = _INCLUDED.match(file.text, directive.start(2)) if directive[1] == "include" else None
        if included and included[1] in absent:
            letters[start : included.end()] = blank(file.text[start : included.end()])
        elif is_gone[start] and (directive[1] not in ("pragma", "include") or re.match(r"\s*pack\b", directive[2])):
            letters[start : directive.end()] = uncommented[start : directive.end()]
    for item in marked:
        if not is_gone[item.start]:
            at = max(
                item.head_start, file.code.find("constexpr", item.head_start, file.code.find("(", item.head_start))
            )
            letters[at] = "__host__ __device__ " + letters[at]
    return "".join(letters)


def _places(text: str, items: list[Declaration]) -> dict[int, str]:
    """The file and line of each, by its offset."""
    if not items:  # as in what stands for an `#include MACRO`, which has no first line of its own
        return {}
    marker = re.search(r'^#line 1 "(.*)"\n', text, re.M)
    assert marker is not None
    ends = [match.start() for match in re.compile("\n").finditer(text, marker.end())]
    return {item.start: f"{marker[1]}:{bisect_left(ends, item.start) + 1}" for item in items}
