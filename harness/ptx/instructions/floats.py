"""Floating-point arithmetic and comparisons."""

from harness.ptx.operation import Operation, instruction

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_COMPARISONS = {"eq": "==", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "neu": "!="}


@instruction(*_OPERATORS, types=("f32", "f64"))
def arithmetic(op: Operation) -> str:
    op.flag("rn")
    return op.set(0, f"{op.get(1)} {_OPERATORS[op.name]} {op.get(2)}")


@instruction("fma", types=("f32", "f64"))
def fused(op: Operation) -> str:
    op.required("rn")
    return op.set(0, f"__builtin_fma{'f' if op.type == 'f32' else ''}({op.get(1)}, {op.get(2)}, {op.get(3)})")


@instruction("setp", types=("f32", "f64"))
def compare(op: Operation) -> str:
    return op.set(0, f"{op.get(1)} {_COMPARISONS[op.required(*_COMPARISONS)]} {op.get(2)}", "pred")
