"""mma: the product of matrices that a warp holds in its registers."""

from harness.ptx.instructions import fragments
from harness.ptx.instructions.fragments import BITS, FP8, Shape, Types, registers_of, through_array
from harness.ptx.operation import Operation, instruction


@instruction("mma")
def multiply(op: Operation) -> str:
    fragments.require_warp(op)
    is_sparse = op.choice("sp", "sp::ordered_metadata") is not None
    shape, names = fragments.shape_of(op), fragments.types_of(op)
    layouts = op.required("row", "col"), op.required("row", "col")
    if len(names) != 4 or len(op.operands) != (6 if is_sparse else 4):
        raise op.unsupported()
    kinds = Types(*names)
    if shape == (8, 8, 4) and kinds.a == "f16" and not is_sparse:
        return _by_quad_pairs(op, kinds, layouts)
    held = shape.k // 2 if is_sparse else shape.k
    if layouts != ("row", "col") or not _exists(shape._replace(k=held), kinds.a) or (is_sparse and shape.m != 16):
        raise op.unsupported()
    a, b = fragments.factor(kinds.a, shape.m, held, 16), fragments.factor(kinds.b, shape.n, shape.k, 8, is_b=True)
    c, d = (fragments.accumulator(kind, shape.m, shape.n) for kind in (kinds.c, kinds.d))
    form = fragments.product(op, kinds, (a, b, c, d), "AS_F16" if kinds.a in FP8 else "AT_ONCE")
    sources = (
        *registers_of(op, 3, c.registers),
        *[None] * (d.registers - c.registers),
        *registers_of(op, 1, a.registers),
        *registers_of(op, 2, b.registers),
    )
    sparsity = f", {op.get(4, 'u32')}, {op.constant(5) % 4}" if is_sparse else ""
    call = f"mma(thread, {op.site}, {form}, registers{sparsity});"
    return through_array(op, call, sources, registers_of(op, 0, d.registers), d.word)


def _exists(shape: Shape, kind: str) -> bool:
    if kind == "f64":
        return shape in ((8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16))
    return (shape.m, shape.n, shape.k * BITS[kind]) in ((8, 8, 128), (16, 8, 128), (16, 8, 256))


def _by_quad_pairs(op: Operation, kinds: Types, layouts: tuple[str, str]) -> str:
    if kinds.b != "f16" or (kinds.d, kinds.c) not in (("f16", "f16"), ("f32", "f16"), ("f32", "f32")):
        raise op.unsupported()
    c = registers_of(op, 3, BITS[kinds.c] // 4)
    sources = *c, *[None] * (8 - len(c)), *registers_of(op, 1, 2), *registers_of(op, 2, 2)
    fields = f"element::{kinds.d}", f"element::{kinds.c}", int(layouts[0] == "row"), int(layouts[1] == "col")
    call = f"mma_by_quad_pairs(thread, {op.site}, {fragments.form('QuadPairs', fields)}, registers);"
    return through_array(op, call, sources, registers_of(op, 0, BITS[kinds.d] // 4))
