"""Moving values between registers, and addresses between state spaces."""

from harness.ptx import types
from harness.ptx.instructions.memory import whole_parameter_address
from harness.ptx.operation import Operation, instruction

_WINDOWS = {"SHARED": "SHARED_WINDOW", "LOCAL": "LOCAL_WINDOW", "GLOBAL": "0"}


@instruction("mov")
def move(op: Operation) -> str:
    """A vector on either side packs or unpacks, with its first element in the lowest bits."""
    targets, sources = op.elements(0), op.elements(1)
    if len(targets) == len(sources) == 1:
        return op.set(0, op.get(1))
    bits = types.BITS[op.type] // max(len(targets), len(sources))
    whole, part = f"b{types.BITS[op.type]}", f"b{bits}"
    if part not in types.BITS or min(len(targets), len(sources)) != 1 or op.modifiers:
        raise op.unsupported()
    if len(targets) == 1:
        parts = (f"{types.held_as(whole)}({op.get(each, part)}) << {bits * at}" for at, each in enumerate(sources))
        return op.set(0, " | ".join(parts), whole)
    statements = (op.set(each, f"whole >> {bits * at}", part) for at, each in enumerate(targets))
    return f"auto whole = {op.get(1, whole)}; {' '.join(statements)}"


@instruction("selp")
def select(op: Operation) -> str:
    return op.set(0, f"{op.get(3, 'pred')} ? {op.get(1)} : {op.get(2)}")


@instruction("cvta")
def convert_address(op: Operation) -> str:
    is_to_space = op.flag("to")
    is_parameter = op.choice("param", "param::entry")
    space = "GLOBAL" if is_parameter else op.space()
    if space not in _WINDOWS or op.type != "u64":
        raise op.unsupported()
    if is_parameter:
        return op.set(0, whole_parameter_address(op.get(1)))
    return op.set(0, f"{op.get(1)} {'-' if is_to_space else '+'} {_WINDOWS[space]}")


@instruction("isspacep")
def is_in_space(op: Operation) -> str:
    address = op.get(1, "u64")
    is_shared = f"{address} >> 32 == SHARED_WINDOW >> 32"
    tests = {
        "global": f"{address} >> 56 == 0",
        "local": f"{address} >> 32 == LOCAL_WINDOW >> 32",
        "shared::cluster": is_shared,
        "shared": f"{is_shared} && u32({address}) >> RANK_SHIFT == thread->block->cluster_ctarank",
    }
    return op.set(0, tests[op.required(*tests, "shared::cta").removesuffix("::cta")], "pred")


@instruction("mapa")
def map_to_block(op: Operation) -> str:
    op.flag("shared::cluster")
    return op.set(0, f"{op.get(1)} & ~(0xffull << RANK_SHIFT) | u32({op.get(2, 'u32')} << RANK_SHIFT)")


@instruction("getctarank")
def rank_of_address(op: Operation) -> str:
    op.flag("shared::cluster")
    return op.set(0, f"u32({op.get(1)}) >> RANK_SHIFT", "u32")
