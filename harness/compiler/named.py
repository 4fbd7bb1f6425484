"""From the names that a suite gives its kernels to what the compiler is asked for, and back."""

import re
from collections.abc import Callable
from dataclasses import replace

from harness.compiler import integers, overloads, torch_types
from harness.compiler.binary import Binary, Kernel, Unit
from harness.compiler.declarations import Kind
from harness.compiler.defaults import with_defaults
from harness.compiler.flags import USES_NVRTC
from harness.compiler.outlines import Outline, outline_of
from harness.compiler.probes import for_kernels
from harness.compiler.processes import CompilerCrashError
from harness.compiler.sources import MissingHeaderError, Sources
from harness.results import CellError, Reason

Compile = Callable[[Unit, Sources, bool], Binary]  # the last is whether PTX is wanted
_Attempt = Callable[[Sources, dict[str, list[str]]], Binary]


def compile_named(unit: Unit, sources: Sources, compile_unit: Compile, *, as_ptx: bool) -> Binary:
    def to_ptx(unit: Unit, sources: Sources) -> Binary:
        return compile_unit(unit, sources, True)

    def attempt(sources: Sources, spellings: dict[str, list[str]]) -> Binary:
        binary = compile_unit(for_kernels(unit, spellings), sources, as_ptx)
        kernels: dict[str, Kernel] = {}
        for name, spelt in spellings.items():
            found = [with_defaults(each, binary.kernels[each], unit, sources, to_ptx) for each in spelt]
            kernels |= overloads.listed(name, found, sources)
        return replace(binary, kernels=kernels)

    def as_shipped(name: str) -> str:
        name = torch_types.as_dispatched(name, sources)
        return name if USES_NVRTC in unit.options else integers.as_in_the_file(name, sources)

    spellings = {name: [as_shipped(name)] for name in unit.kernels}
    try:
        return attempt(sources, spellings)
    except (MissingHeaderError, CompilerCrashError):
        raise
    except CellError as error:
        for name in unit.kernels:
            _require_kernel(name, outline_of(sources), sources, error)
        return _with_overloads(sources, spellings, attempt, error)


def _with_overloads(sources: Sources, spellings: dict[str, list[str]], attempt: _Attempt, error: CellError) -> Binary:
    """Raises `error`, which the plain names have met, unless overloads explain it."""
    outline = outline_of(sources)
    shared = [each for (each,) in spellings.values() if len(overloads.declared(each, outline)) > 1]
    if not shared or "has no kernel" not in error.message:
        raise _explained(error)
    with_twins, expressions = overloads.spelt_apart(shared, sources, outline)
    try:
        apart = {name: expressions.get(each, [each]) for name, (each,) in spellings.items()}
        binary = attempt(with_twins, apart)
    except CellError as later:
        raise (_explained(error) if "harness_" in later.message.partition("\n")[0] else later) from None
    if not binary.kernels.keys() >= spellings.keys():
        raise _explained(error)
    return binary


def _explained(error: CellError) -> CellError:
    if "has no kernel" not in error.message or "overloaded function" not in error.message:
        return error
    remedy = "If a macro makes its overloads, launch it from C++ under host: (see docs/launchers.md)."
    return CellError(error.reason, f"{error.message} {remedy}")


def _require_kernel(name: str, outline: Outline, sources: Sources, error: CellError) -> None:
    plain = overloads.plain_name(name)
    functions = [item for _, item in outline.functions(plain)]
    members = (member for _, item in outline.items for member in item.members)
    is_method = any(member.kind is Kind.FUNCTION and plain in member.names for member in members)
    if not (functions or is_method) or any(map(outline.is_kernel, functions)):
        return
    if re.search(rf"\b{plain}\b", error.message.partition("\n")[0]) is None:  # something else is wrong
        return
    if is_method:
        what, remedy = "a method", "Call it from a few lines of C++, named under host: (see docs/launchers.md)."
    elif any("__device__" in item.head for item in functions):
        what, remedy = "a __device__ function", "Call it from a __global__ function, and name that."
    else:
        what, remedy = "a host function", "Name it under host:, in place of launch: (see docs/launchers.md)."
    where = sources.located(f"{sources.name}:1").removesuffix(":1")
    raise CellError(Reason.COMPILE_ERROR, f'{where}: "{name}" is {what}, not a kernel. {remedy}')
