"""The default value of a struct that is passed by value.

The probes give it if `T{}` is a constant. Where a constructor must run, the source is compiled once more, with its
constructors marked for the device. The optimiser then folds a simple one into constants, which the PTX spells out.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.compiler.binary import Binary, Kernel, Member, Unit
from harness.compiler.declarations import Declaration, expanded
from harness.compiler.outlines import inserted, outline_of
from harness.compiler.probes import is_request, member_key, member_option, parameter_type
from harness.compiler.processes import CompilerCrashError
from harness.compiler.sources import MissingHeaderError, Sources
from harness.compiler.structs import Structs
from harness.results import CellError

ToPtx = Callable[[Unit, Sources], Binary]
_WHOLE = re.compile(r"#(\d+)@")
_BY_TARGET = {"NV_IS_HOST", "NV_IS_DEVICE"}  # only the device's branch of these can be compiled
_LITERALS = {"true", "false", "nullptr", "NULL"}
# nvcc only warns if such a constructor calls a function of the host's, and leaves the call out.
_NO_HOST_CALLS = "\n#pragma nv_diag_error 20011, 20014\n"
_CONSTRUCT = """
template <class harness_T> __global__ void harness_construct() {
    alignas(harness_T) unsigned char harness_bytes[sizeof(harness_T)] = {};
    ::new ((void*)harness_bytes) harness_T();
#pragma unroll
    for (int harness_i = 0; harness_i < sizeof(harness_T); ++harness_i)
        asm volatile("// harness_byte %0" ::"r"(unsigned(harness_bytes[harness_i])));
}
"""


def with_defaults(name: str, kernel: Kernel, unit: Unit, sources: Sources, to_ptx: ToPtx) -> Kernel:
    """Where a default stays unknown, the members get their names, so that a message can ask for them."""
    members = dict(kernel.members)
    for key, whole in kernel.members.items():
        if not (position := _WHOLE.fullmatch(key)) or whole.element.dtype or whole.element.pointer:
            continue
        structs = Structs(outline_of(sources))
        default = _Parameter(name, position[1], whole, structs, unit, to_ptx).default(sources)
        members[key] = replace(whole, default=default)
        for each, member in members.items():
            if each.startswith(key):
                names = structs.names(member) if default is None else None
                members[each] = replace(member, names=names, initialisers=structs.initialisers(member))
    return replace(kernel, members=members)


@dataclass(frozen=True)
class _Parameter:
    kernel: str
    position: str
    whole: Member
    structs: Structs
    unit: Unit
    to_ptx: ToPtx

    def default(self, sources: Sources) -> bytes | None:
        constructors, used = self.structs.constructors(self.whole), self.structs.initial_words(self.whole)
        if used and used & _BY_TARGET:
            return None
        is_constant = self.whole.default is not None and all("constexpr" in item.head for _, item in constructors)
        if not is_constant:
            sources = _marked(constructors, sources)
        if used is not None and (on_host := _as_on_the_host(sources)) != sources:
            default = self._constant(on_host) if is_constant else self._constructed(on_host)
            if default is not None or not used <= _LITERALS:
                return default
        return self.whole.default if is_constant else self._constructed(sources)

    def _compiled(self, sources: Sources, kernel: str, *requests: str) -> Binary | None:
        options = (*(option for option in self.unit.options if not is_request(option)), *requests)
        try:
            return self.to_ptx(replace(self.unit, options=options, kernels=(kernel,)), sources)
        except (MissingHeaderError, CompilerCrashError):
            raise
        except CellError:
            return None

    def _constant(self, sources: Sources) -> bytes | None:
        binary = self._compiled(sources, self.kernel, member_option(f"{self.kernel}#{self.position}", ""))
        found = binary.kernels[self.kernel].members.get(member_key(f"#{self.position}", "")) if binary else None
        return found.default if found and found.size == self.whole.size else None

    def _constructed(self, sources: Sources) -> bytes | None:
        """None if there is no default constructor, or it needs the host, or a byte is known only when it runs."""
        binary = self._compiled(sources, f"harness_construct<{parameter_type(self.kernel, self.position)}>")
        return _folded(binary.image.decode(), self.whole.size) if binary else None


def _as_on_the_host(sources: Sources) -> Sources:
    """The host builds a kernel's arguments, and it has no __CUDA_ARCH__."""
    text, *headers = (
        re.sub(r"\b__CUDA_ARCH__\b", "__CUDA_ARCH_OF_HOST__", each)
        for each in (sources.text, *sources.headers.values())
    )
    return replace(sources, text=text, headers=dict(zip(sources.headers, headers, strict=True)))


def _marked(constructors: list[tuple[int, Declaration]], sources: Sources) -> Sources:
    marks, macros = [], outline_of(sources).macros
    for file, item in constructors:
        head = expanded(item.head, macros)
        if not any(word == "__device__" or word.endswith("_DEVICE") for word in head):
            marks.append((file, item.head_start, "__device__ " if "__host__" in head else "__host__ __device__ "))
    marked = inserted(sources, marks, _CONSTRUCT)
    return replace(marked, text=_NO_HOST_CALLS + marked.text)


def _folded(ptx: str, size: int) -> bytes | None:
    entry = next(part for part in re.split(r"\.(?:entry|func)\b", ptx) if "harness_byte %" in part)
    constants = dict(re.findall(r"\bmov\.[bsu]32\s+(%r\d+), (\d+);", entry))
    registers = re.findall(r"harness_byte (%r\d+)", entry)
    if len(registers) != size or re.search(r"\b(?:bra|call|trap)\b", entry) or not constants.keys() >= set(registers):
        return None
    return bytes(int(constants[register]) for register in registers)
