"""Atomic updates. Only one thread runs at a time, so each is a load and a store."""

from harness.ptx import types
from harness.ptx.instructions.memory import fence, scope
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


@instruction("atom", "red", types=(*types.INTEGERS, "f32", "f64"))
def atomic(op: Operation) -> str:
    at, held, within = int(op.name == "atom"), types.held_as(op.type), scope(op)
    update = op.required(*_UPDATES)
    op.ignore("L2::")
    before = fence(within) if op.choice("relaxed", "acquire", "release", "acq_rel") in ("release", "acq_rel") else ""
    access = f"thread, {op.site}, {op.space()} | ATOMIC{within} | UPDATE | {types.size(op.type)}, {op.address(at)}"
    third = f", c = {op.get(at + 2)}" if update == "cas" else ""
    return (
        f"{before} {held} old = *({held}*)ptx_locate({access}), b = {op.get(at + 1)}{third}, now = {_UPDATES[update]}; "
        f"ptx_store({access}, &now); {op.set(0, 'old') if at else ''}"
    )
