"""Unformatted loads and stores of surface objects."""

from harness.ptx import types
from harness.ptx.instructions.textures import position
from harness.ptx.operation import Operation, instruction


@instruction("suld.b", types=types.UNTYPED)
def load(op: Operation) -> str:
    targets = op.elements(0)
    statements = (op.set(each, f"loaded[{at}]") for at, each in enumerate(targets))
    call = f"load_surface({_access(op, 1, len(targets))})"
    return f"auto loaded = (const {types.held_as(op.type)}*){call}; {' '.join(statements)}"


@instruction("sust.b", types=types.UNTYPED)
def store(op: Operation) -> str:
    values = [op.get(each) for each in op.elements(1)]
    call = f"store_surface({_access(op, 0, len(values))}, values)"
    return f"{types.held_as(op.type)} values[] = {{{', '.join(values)}}}; {call};"


def _access(op: Operation, which: int, count: int) -> str:
    op.choice("v2", "v4")
    op.ignore("ca", "cg", "cs", "cv", "wb", "wt")
    boundary = op.required("trap", "clamp", "zero").upper()
    return f"thread, {op.site}, {position(op, which, 's32')}, Boundary::{boundary}, {count * types.size(op.type)}"
