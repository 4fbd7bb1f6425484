"""wmma, which mma.h is made of. PTX leaves its fragments' layouts open, and these are the ones of sm_80 and later."""

from harness.ptx.instructions import fragments
from harness.ptx.instructions.fragments import BITS, Fragment, Shape, Types, registers_of, through_array
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Operand

_USUAL = ("f16", "bf16", "s8", "u8"), ("f16", "f32", "s32")
# For each shape, the types of A and B, and those of C and D.
_TYPES = {
    (16, 16, 16): _USUAL,
    (32, 8, 16): _USUAL,
    (8, 32, 16): _USUAL,
    (16, 16, 8): (("tf32",), ("f32",)),
    (8, 8, 4): (("f64",), ("f64",)),
    (8, 8, 32): (("s4", "u4"), ("s32",)),
    (8, 8, 128): (("b1",), ("s32",)),
}


def _fragment(op: Operation, matrix: str, shape: Shape, kind: str) -> Fragment:
    """A GPU computes m8n32k16 as the transpose of m32n8k16."""
    if shape not in _TYPES or kind not in _TYPES[shape][matrix in "cd"]:
        raise op.unsupported()
    if matrix == "a":
        return fragments.factor(kind, shape.m, shape.k, 16)
    if matrix == "b":
        return fragments.factor(kind, shape.n, shape.k, 16 if shape.n == 32 else 8, is_b=True)
    if shape.n == 32:
        return fragments.accumulator(kind, shape.n, shape.m)._replace(is_transposed=True)
    return fragments.accumulator(kind, shape.m, shape.n)


def _registers(op: Operation, which: int, matrix: str, kind: str, fragment: Fragment) -> tuple[Operand, ...]:
    """An A or a B of f16 always has eight. Those beyond the fragment repeat it, and a product ignores them."""
    return registers_of(op, which, 8 if matrix in "ab" and kind == "f16" else fragment.registers)


@instruction("wmma.load", "wmma.store")
def transfer(op: Operation) -> str:
    fragments.require_warp(op)
    stores, shape, kinds = op.name == "wmma.store", fragments.shape_of(op), fragments.types_of(op)
    matrix = op.required("d") if stores else op.required("a", "b", "c")
    if len(kinds) != 1:
        raise op.unsupported()
    fragment, bits = _fragment(op, matrix, shape, kinds[0]), BITS[kinds[0]]
    registers = _registers(op, int(stores), matrix, kinds[0], fragment)
    is_by_rows = (op.required("row", "col") == "row") != fragment.is_transposed
    if bits < 8 and not is_by_rows:
        raise op.unsupported()
    if len(op.operands) > 2:
        stride = f"s64({op.get(2, 's32')}) * {bits}"
    else:
        stride = str(8 * fragment.size * (fragment.columns if is_by_rows else fragment.rows))
    form = fragments.form("Transfer", (*map(int, fragment), int(is_by_rows), int(stores), op.space()))
    call = f"wmma_transfer(thread, {op.site}, {form}, {op.address(int(not stores))}, {stride}, registers);"
    if stores:
        return through_array(op, call, registers, (), fragment.word)
    loaded, repeats = registers[: fragment.registers], registers[fragment.registers :]
    copies = (op.set(each, f"registers[{at % len(loaded)}]", "u32") for at, each in enumerate(repeats))
    return " ".join((through_array(op, call, (), loaded, fragment.word), *copies))


@instruction("wmma.mma")
def multiply(op: Operation) -> str:
    fragments.require_warp(op)
    op.required("row", "col"), op.required("row", "col")  # a fragment is the same for both
    shape, names = fragments.shape_of(op), fragments.types_of(op)
    if len(names) not in (2, 4):
        raise op.unsupported()
    kinds = Types(*names) if len(names) == 4 else Types(names[0], "f16", "f16", names[1])
    a, b, c, d = (_fragment(op, matrix, shape, getattr(kinds, matrix)) for matrix in "abcd")
    form = fragments.product(op, kinds, (a, b, c, d), "IN_HALVES" if kinds.a == "tf32" else "AT_ONCE")
    sources = (
        *registers_of(op, 3, c.registers),
        *[None] * (d.registers - c.registers),
        *_registers(op, 1, "a", kinds.a, a)[: a.registers],
        *_registers(op, 2, "b", kinds.b, b)[: b.registers],
    )
    call = f"mma(thread, {op.site}, {form}, registers);"
    return through_array(op, call, sources, registers_of(op, 0, d.registers), d.word)
