"""Arithmetic on f16 and bf16, alone and in pairs."""

from harness.ptx import packed
from harness.ptx.instructions.floats import OPERAND_COUNTS, modifiers
from harness.ptx.operation import Operation, instruction

HALVES = ("f16", "bf16", "f16x2", "bf16x2")


def half_computed(name: str, kind: str, how: str, *operands: str) -> str:
    """An expression for one of floats.h's `Arithmetic`, with the modifiers `how`."""
    lane = packed.lane_type(kind)
    function = "half_arithmetic" if lane == kind else "half2_arithmetic"
    return f"{function}<{lane.upper()}, Arithmetic::{name}, {how}>({', '.join(operands)})"


@instruction("add", "sub", "mul", "fma", "min", "max", types=HALVES)
def arithmetic(op: Operation) -> str:
    op.flag("rn")
    how = modifiers(op, "ftz", *(("NaN", "abs", "xorsign") if op.name in ("min", "max") else ("sat", "relu")))
    return op.set(0, half_computed(op.name, op.type, how, *map(op.get, range(1, 1 + OPERAND_COUNTS[op.name]))))


@instruction("neg", "abs", "ex2.approx", "tanh.approx", types=HALVES)
def unary(op: Operation) -> str:
    name, how = op.name.removesuffix(".approx"), modifiers(op, "ftz")
    return packed.set_each(op, 1, lambda x: f"half_{name}<{packed.lane_type(op.type).upper()}, {how}>({x})")
