"""Atomic updates. Only one thread runs at a time, so each is a load and a store."""

from harness.ptx import types
from harness.ptx.instructions.halves import HALVES, half_computed
from harness.ptx.instructions.memory import address_in, fence, scope
from harness.ptx.operation import Operation, instruction

_UPDATES = {
    "add": "old + b",
    "and": "old & b",
    "or": "old | b",
    "xor": "old ^ b",
    "min": "old < b ? old : b",
    "max": "old > b ? old : b",
    "inc": "old >= b ? 0 : old + 1",
    "dec": "old == 0 || old > b ? b : old - 1",
    "exch": "b",
    "cas": "old == b ? c : old",
}


@instruction("atom", "red", types=(*types.INTEGERS, "b128", "f32", "f64", *HALVES))
def atomic(op: Operation) -> str:
    at, held, within, space = int(op.name == "atom"), types.held_as(op.type), scope(op), op.space()
    sources, targets = op.elements(at + 1), op.elements(0) if at else ()
    if len(sources) != int((op.choice("v2", "v4", "v8") or "v1")[1]) or len(targets) > len(sources):
        raise op.unsupported()
    op.ignore("L2::")
    before = fence(within) if op.choice("relaxed", "acquire", "release", "acq_rel") in ("release", "acq_rel") else ""
    access = f"thread, {op.site}, {space} | ATOMIC{within} | UPDATE | {types.size(op.type) * len(sources)}, address"
    third = f", c = {op.get(at + 2)}" if "cas" in op.modifiers else ""
    lines = [f"{before} u64 address = {address_in(op, at, space)}; auto memory = ({held}*)ptx_locate({access});"]
    update, lanes = _update(op, space), range(len(sources))
    lines.append(f"{held} found[] = {{{', '.join(f'memory[{lane}]' for lane in lanes)}}}, now[{len(sources)}];")
    for lane, source in enumerate(sources):
        lines.append(f"{{ {held} old = found[{lane}], b = {op.get(source)}{third}; now[{lane}] = {update}; }}")
    lines.append(f"ptx_store({access}, now);")
    return " ".join([*lines, *(op.set(target, f"found[{lane}]") for lane, target in enumerate(targets))])


def _update(op: Operation, space: str) -> str:
    """The new value, from `old` and the operands `b` and `c`."""
    if op.type in HALVES:
        op.required("noftz")
        return half_computed(op.required("add", "min", "max"), op.type, "modifier::rn", "old", "b")
    if op.type in ("f32", "f64"):
        op.required("add")
        return f"atomic_sum(old, b, {space}, address)" if op.type == "f32" else _UPDATES["add"]
    return _UPDATES[op.required(*_UPDATES)]
