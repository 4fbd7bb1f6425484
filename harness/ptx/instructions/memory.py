"""Loads, stores and fences."""

from harness.ptx import types
from harness.ptx.names import Memory
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Address

_CACHE_HINTS = ("ca", "cg", "cs", "lu", "wb", "wt", "nc", "L1::", "L2::")


def scope(op: Operation) -> str:
    """The `How` of a strong access's scope. Only that of a block is narrower than the launch."""
    return " | BLOCK_SCOPE" if op.choice("cta", "cluster", "gpu", "sys") == "cta" else ""


def fence(scope: str) -> str:
    return f"ptx_fence(thread, {'true' if scope else 'false'});"


@instruction("ld", "ldu")
def load(op: Operation) -> str:
    targets, size, held = op.elements(0), types.size(op.type), types.held_as(op.type)
    op.choice("v2", "v4", "v8")
    fetches_again = op.flag("cv")
    op.ignore(*_CACHE_HINTS)
    pointer = _parameter(op, 1, size * len(targets))
    if pointer is None:
        is_parameter = any(each.startswith("param") for each in op.modifiers)
        space, strength = _space(op), _strength(op)
        address = address_in(op, 1, space)
        if is_parameter and space == "GLOBAL":
            address = whole_parameter_address(address)
        benign, at, function = op.names.benign_loads, op.names.at, "ptx_load"
        if strength == "WEAK" and fetches_again:
            strength = "VOLATILE"
        elif strength == "WEAK" and benign.precedes_atomic(at):
            strength = "PEEK"
        elif strength == "WEAK" and benign.only_updates_flag(at):
            function = "ptx_locate"
        how = f"{space} | {strength} | {size * len(targets)}"
        pointer = f"{function}(thread, {op.site}, {how}, {address})"
    statements = (op.set(each, f"loaded[{at}]") for at, each in enumerate(targets))
    return f"auto loaded = (const {held}*)({pointer}); {' '.join(statements)}"


@instruction("st")
def store(op: Operation) -> str:
    sources, size = op.elements(1), types.size(op.type)
    op.choice("v2", "v4", "v8")
    op.ignore(*_CACHE_HINTS)
    if pointer := _parameter(op, 0, size * len(sources)):
        return " ".join(
            f"(({types.held_as(op.type)}*)({pointer}))[{at}] = {op.get(each)};" for at, each in enumerate(sources)
        )
    releases, space, strength = "release" in op.modifiers, _space(op), _strength(op)
    before = fence(strength.removeprefix("ATOMIC")) if releases else ""
    access = f"thread, {op.site}, {space} | {strength} | {size * len(sources)}, {address_in(op, 0, space)}"
    values = [types.reinterpreted(op.get(each), op.type, f"b{8 * size}") for each in sources]
    if size * len(sources) > 16 or size == 16:
        return f"{before} u{8 * size} values[] = {{{', '.join(values)}}}; ptx_store({access}, values);"
    words = [values[start : start + 8 // size] for start in range(0, len(values), 8 // size)]
    packed = (" | ".join(f"u64({value}) << {8 * size * at}" for at, value in enumerate(word)) for word in words)
    return f"{before} ptx_store_bits({access}, {', '.join(packed)});"


@instruction("membar", "fence")
def memory_barrier(op: Operation) -> str:
    """A strong load acquires without a fence here, and all proxies are one, so only the releasing side has work."""
    if op.flag("proxy"):
        op.ignore("")
        return ""
    releases = op.choice("sc", "acq_rel", "release", "acquire") != "acquire"
    op.ignore("mbarrier_init", "sync_restrict::", "gl")
    within = scope(op)
    return fence(within) if releases else ""


@instruction("prefetch", "prefetchu", "applypriority", "griddepcontrol", "setmaxnreg", "pmevent")
def hint(op: Operation) -> str:
    op.ignore("")
    return ""


@instruction("createpolicy")
def cache_policy(op: Operation) -> str:
    op.ignore("")
    return op.set(0, "0")


def _strength(op: Operation) -> str:
    order = op.choice("weak", "volatile", "relaxed", "acquire", "release")
    if order in (None, "weak"):
        return "WEAK"
    return "VOLATILE" if order == "volatile" else f"ATOMIC{scope(op)}"


def _space(op: Operation) -> str:
    """Through a register, a kernel's parameter is read as global memory, and a device function's as local."""
    if op.choice("param", "param::entry", "param::func"):
        return "GLOBAL" if op.names.function.is_kernel else "LOCAL"
    return op.space()


def whole_parameter_address(address: str) -> str:
    """LLVM may keep only 32 bits of the address of a kernel's parameter. All of those lie near the first."""
    return f"(thread->grid->parameters[0] + s32(u32({address}) - u32(thread->grid->parameters[0])))"


def _named(op: Operation, which: int) -> tuple[Memory, int] | None:
    """The variable and the offset, if the address names one."""
    operand = op.operand(which)
    if (
        isinstance(operand, Address)
        and operand.base
        and isinstance(found := op.names.lookup(operand.base.text), Memory)
    ):
        return found, operand.offset
    return None


def _parameter(op: Operation, which: int, size: int) -> str | None:
    """A C++ pointer, if the address names a parameter."""
    if (named := _named(op, which)) is None or named[0].bytes is None:
        return None
    parameter, offset = named
    if not 0 <= offset <= parameter.size - size:
        raise op.unsupported()
    op.required("param", "param::entry", "param::func")
    return f"{parameter.bytes} + {offset}"


def address_in(op: Operation, which: int, space: str) -> str:
    """In a generic access, a variable's name stands for its generic address."""
    if space == "GENERIC" and (named := _named(op, which)) and named[0].space in ("shared", "local"):
        return f"{named[0].space.upper()}_WINDOW + {op.address(which)}"
    return op.address(which)
