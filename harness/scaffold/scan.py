"""What a source says of its kernels: their parameters, and what they seem to do with them."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness import dtypes
from harness.compiler import declarations
from harness.compiler.binary import Unit
from harness.compiler.declarations import Declaration, Kind, expanded, words
from harness.compiler.nvrtc import MissingCompilerError, Nvrtc
from harness.compiler.outlines import split
from harness.compiler.signature import Parameter
from harness.compiler.sources import Sources, snapshot, with_named_headers
from harness.errors import HarnessError, shown, suggest
from harness.results import CellError
from harness.suite.model import Role

_QUALIFIERS = re.compile(r"\b(?:const|volatile|struct|enum|__restrict(?:__)?|__grid_constant__)\b|[*&]|\[.*?\]")
_STORAGE = re.compile(r"\b(?:static|__device__|__constant__)\b")
_VECTOR = re.compile(r"(.+?)([234])(?:_t)?")
_VECTOR_ELEMENTS = {
    "uchar": "uint8",
    "ushort": "uint16",
    "ulong": "uint64",
    "longlong": "int64",
    "ulonglong": "uint64",
    "dim": "uint32",
}
_ACCESSOR = re.compile(r"\w*PackedTensorAccessor\w*\s*<(.*)>", re.S)
_TORCH_FLOAT = re.compile(r"^(?:::)?(?:at|c10|torch)::(?=Half$|BFloat16$)")
_INDEX = r"\s*(?:\[(?:[^][]|\[[^][]*\])*\])+(?:\.[xyzw])?\s*"


@dataclass(frozen=True)
class Field:
    """A parameter, a member of a struct, or a variable in constant memory."""

    name: str
    type: str  # as written, less qualifiers
    dtype: str | None  # of its elements
    lanes: int = 1
    pointer: bool = False
    role: Role = Role.IN
    extent: str | None = None  # as written, if it is an array
    members: tuple["Field", ...] = ()
    rank: int = 0  # of one of torch's accessors


@dataclass(frozen=True)
class ScannedKernel:
    """A __global__ function, as far as its text tells."""

    name: str  # with its namespace
    template: tuple[tuple[str, str | None], ...]  # each parameter with a value to start from, or None for a type
    fields: tuple[Field, ...]
    constants: dict[str, Field]
    uses: frozenset[str]  # of: shared, cooperative, y
    body: str


def _role(name: str, body: str) -> Role:
    """Guess the role of a pointer that is not const. One that is only passed on is judged by its name."""
    element = rf"(?:(?<![\w)\]])\s*\*\s*{name}\b\s*|\b{name}{_INDEX})"
    stores = len(re.findall(rf"{element}=(?!=)", body))
    if re.search(rf"{element}(?:[-+*/|&^]=|\+\+|--)|\b(?:gpuA|a)tomic\w+\s*\(\s*&?\s*\(?{name}\b", body):
        return Role.INOUT
    accesses = len(re.findall(element, body))
    if stores:
        return Role.INOUT if accesses > stores else Role.OUT
    is_read = accesses or not re.search(rf"\b{name}\b", body) or re.match(r"(?:[dg]_)?(?:in|src|idata)", name)
    return Role.IN if is_read else Role.OUT


class KernelScan:
    """The kernels of one source file and its headers."""

    def __init__(self, path: Path, include: tuple[Path, ...]) -> None:
        self._path, self._include = path, include
        try:
            self._sources: Sources = snapshot(path, include, ())
        except OSError as error:
            raise HarnessError(f"{shown(Path(error.filename))} cannot be read: {error.strerror}.") from None
        texts = (*self._sources.headers.values(), self._sources.text)
        codes = [declarations.without_comments(text) for text in texts]
        self._macros = declarations.macro_bodies(codes)
        self._items: list[tuple[Declaration, str]] = []
        for code in codes:
            with contextlib.suppress(declarations.UnbalancedError):
                bare = declarations.DIRECTIVE.sub(lambda match: declarations.blank(match[0]), code)
                self._items += ((item, bare) for item in declarations.outline(code, self._macros))
        code = "\n".join(codes)
        self._aliases = {name: kind for kind, name in re.findall(r"\btypedef\s+([\w ]+?)\s+(\w+)\s*;", code)}
        self._aliases |= dict(re.findall(r"\busing\s+(\w+)\s*=\s*([\w: ]+?)\s*;", code))
        self.compile_error: str | None = None  # if there is one, the types are from the text alone

    def kernels(self) -> list[ScannedKernel]:
        found = {}
        for item, code in self._items:
            is_definition = item.kind is Kind.FUNCTION and item.head[0] != "template" and code[item.end - 1] == "}"
            if is_definition and "__global__" in expanded(item.head, self._macros):
                kernel = self._kernel(item, code)
                found[kernel.name] = kernel
        return list(found.values())

    def select(self, names: Sequence[str], source: Path) -> list[ScannedKernel]:
        """Return the named kernels, or all of them, with their types. Errors call the file `source`."""
        found = {kernel.name: kernel for kernel in self.kernels()}
        if not found:
            raise HarnessError(
                f"{shown(source)} defines no __global__ function that can be seen without the preprocessor. "
                "If a macro makes the kernels, write the suite by hand; otherwise check the file's brackets."
            )
        for name in names:
            if name not in found:
                raise HarnessError(f'{shown(source)} has no kernel "{name}". {suggest(name, found)}')
        return [self.typed(found[name]) for name in dict.fromkeys(names or found)]

    def _kernel(self, item: Declaration, code: str) -> ScannedKernel:
        (name,) = item.names
        head, _, body = code[item.head_start : item.end].partition("{")
        listed = re.search(rf"\b{name}\s*\((.*)\)", head, re.S)
        template = tuple(
            map(_template_parameter, split(code[item.start : item.head_start].strip()[:-1].partition("<")[2]))
        )
        types = {word for word, value in template if value is None}
        parameters = enumerate(split(listed[1] if listed else ""), 1)
        fields = tuple(self._field(text, f"arg{number}", body, types) for number, text in parameters)
        mentioned = expanded(words(body), self._macros) - {field.name for field in fields}
        constants = {}
        for other, source in self._items:
            if "__constant__" in other.head and other.names & mentioned:
                text = _STORAGE.sub("", source[other.start : other.end - 1])
                if "=" not in text:  # one with an initialiser needs no value from the suite
                    for declarator in _declarators(text):
                        field = self._field(declarator, "", body, set())
                        constants["::".join((*other.namespaces, field.name))] = field
        signs = {
            "shared": r"\bextern\b[^;]*__shared__|\bSharedMemory\b",
            "y": r"\bblockIdx\.y",
            "cooperative": r"\bgrid\w*\W+sync\b|sync\(grid",
        }
        uses = frozenset(use for use, pattern in signs.items() if re.search(pattern, body))
        return ScannedKernel("::".join((*item.namespaces, name)), template, fields, constants, uses, body)

    def _field(self, text: str, fallback: str, body: str, types: set[str], depth: int = 0) -> Field:
        text, rank = text.partition("=")[0], 0
        if accessor := _ACCESSOR.search(text):  # it is declared as a pointer would be
            element, written, *_ = *split(accessor[1]), "", ""
            text, rank = f"{element}* {text[accessor.end() :]}", int(written) if written.isdigit() else 1
        tokens = _QUALIFIERS.sub(" ", text).split()
        is_named = len(tokens) > 1 and tokens[-1].isidentifier() and not dtypes.declared(" ".join(tokens))
        name, kind = (tokens[-1], " ".join(tokens[:-1])) if is_named else (fallback, " ".join(tokens))
        kind = kind if fallback else self._aliases.get(kind, kind)  # the compiler resolves those of parameters
        kind = _TORCH_FLOAT.sub("", kind)
        extent = " * ".join(
            f"({size})" if re.search(r"\W", size) else size for size in re.findall(r"\[\s*(.*?)\s*\]", text)
        )
        pointer = "*" in text.partition("[")[0] or (bool(fallback) and "[" in text)
        role = _role(name, body) if pointer and "const" not in words(text.partition("*")[0]) else Role.IN
        field = Field(
            name, kind, "dtype" if kind in types else None, 1, pointer, role, None if pointer else extent or None
        )
        field = replace(field, rank=rank)
        if dtype := dtypes.declared(kind):
            return replace(field, dtype=dtype.name)
        if (vector := _VECTOR.fullmatch(kind)) and (
            dtype := dtypes.declared(_VECTOR_ELEMENTS.get(vector[1], vector[1]))
        ):
            return replace(field, dtype=dtype.name, lanes=int(vector[2]))
        for item, code in self._items:
            if item.kind is Kind.TYPE and kind.rpartition("::")[2] in item.names and not pointer and depth < 8:
                members = []
                for member in item.members:
                    written = code[member.start : member.end - 1]
                    if member.kind is Kind.OTHER and not words(written) & {"static", "using", "typedef"}:
                        members += [self._field(each, "", body, types, depth + 1) for each in _declarators(written)]
                return replace(field, members=tuple(members))
        return field

    def typed(self, kernel: ScannedKernel) -> ScannedKernel:
        """Add the types that the compiler gives to parameters written with a typedef or a macro."""
        values = ", ".join("float" if value is None else value for _, value in kernel.template)
        name = f"{kernel.name}<{values}>" if values else kernel.name
        try:
            compiler = Nvrtc()
            unit = Unit(self._path, (), self._include, (name,))
            binary = with_named_headers(self._sources, lambda sources: compiler.compile(unit, sources, 90))
            parameters = binary.kernels[name].parameters
        except MissingCompilerError:
            return kernel
        except CellError as error:
            self.compile_error = self.compile_error or error.message
            return kernel
        if len(parameters) != len(kernel.fields):  # some lie under an #if, or in a macro
            unknown = (Field(f"arg{number}", "", None, role=Role.OUT) for number in range(1, len(parameters) + 1))
            kernel = replace(kernel, fields=tuple(unknown))
        fields = (_typed(field, parameter, kernel) for field, parameter in zip(kernel.fields, parameters, strict=True))
        return replace(kernel, fields=tuple(fields))


def _typed(field: Field, parameter: Parameter, kernel: ScannedKernel) -> Field:
    if parameter.rank and not field.rank:  # an alias hides the accessor
        is_generic = any(value is None and name in words(field.type) for name, value in kernel.template)
        field = replace(field, role=_role(field.name, kernel.body), dtype="dtype" if is_generic else None)
    dtype = field.dtype or getattr(parameter.dtype, "name", None)
    return replace(field, dtype=dtype, pointer=parameter.pointer, rank=parameter.rank)


def _declarators(text: str) -> list[str]:
    """Turn `float *a, b` into `float *a` and `float b`."""
    first, *others = split(text) or [""]
    kind = re.sub(r"[\s*]*\w+\s*(?:\[.*)?$", "", first.partition("=")[0].strip())
    return [first, *(f"{kind} {other}" for other in others)]


def _template_parameter(text: str) -> tuple[str, str | None]:
    declared, _, default = (part.strip() for part in text.partition("="))
    kind, *rest = re.findall(r"\w+", declared)
    name = rest[-1] if rest else "T"
    if kind in ("class", "typename"):
        return name, default if default and not dtypes.declared(default) else None
    if default:
        return name, default
    if kind == "bool":
        return name, "false"
    return name, "256" if re.search("block|threads", name, re.I) else "4"
