"""Integer arithmetic, comparisons and logic."""

from harness.ptx import types
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Integer, Name
from harness.ptx.types import INTEGERS, UNTYPED

_OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}


@instruction("add", "sub", types=INTEGERS)
def add(op: Operation) -> str:
    match op.name, op.operands:
        case "add", (_, Name(pointer), Integer(offset)) if local_array := op.names.in_frame(pointer, offset):
            return op.set(0, local_array)
    return op.set(0, f"{op.get(1)} {_OPERATORS[op.name]} {op.get(2)}")


@instruction("mul", "mad", types=INTEGERS)
def multiply(op: Operation) -> str:
    part, bits = op.required("lo", "hi", "wide"), types.BITS[op.type]
    wide = f"{op.type[0]}{2 * bits}"
    kind = wide if part == "wide" else op.type
    product = f"{op.get(1)} * {op.get(2)}" if part == "lo" else f"{wide}({op.get(1)}) * {wide}({op.get(2)})"
    product = f"({product} >> {bits})" if part == "hi" else product
    return op.set(0, f"{product} + {op.get(3, kind)}" if op.name == "mad" else product, kind)


@instruction("and", "or", "xor", types=(*UNTYPED, "pred"))
def logic(op: Operation) -> str:
    return op.set(0, f"{op.get(1)} {_OPERATORS[op.name]} {op.get(2)}")


@instruction("not", types=(*UNTYPED, "pred"))
def invert(op: Operation) -> str:
    return op.set(0, f"{'!' if op.type == 'pred' else '~'}{op.get(1)}")


@instruction("shl", "shr", types=INTEGERS)
def shift(op: Operation) -> str:
    """A shift by the width or more shifts all bits out."""
    value, by, bits = op.get(1), op.get(2, "u32"), types.BITS[op.type]
    beyond = f"{value} >> {bits - 1}" if op.type in types.SIGNED else "0"
    return op.set(0, f"{by} < {bits} ? {value} {'<<' if op.name == 'shl' else '>>'} {by} : {beyond}")


@instruction("setp", types=INTEGERS)
def compare(op: Operation) -> str:
    return op.set(0, f"{op.get(1)} {_COMPARISONS[op.required(*_COMPARISONS)]} {op.get(2)}", "pred")
