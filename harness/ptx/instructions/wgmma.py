"""wgmma: the asynchronous product of a warpgroup, with B, and maybe A, in shared memory."""

from harness.ptx.instructions import fragments
from harness.ptx.instructions.fragments import BITS, FP8, Types, registers_of, through_array
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Vector


@instruction("wgmma.mma_async")
def multiply(op: Operation) -> str:
    """Each warp computes its own 16 rows."""
    fragments.require_warp(op)
    is_sparse, shape, names = op.flag("sp"), fragments.shape_of(op), fragments.types_of(op)
    if len(names) != 3 or names[1] in ("f64", "s4", "u4"):
        raise op.unsupported()
    kinds, held = Types(names[0], names[1], names[2], names[0]), shape.k // 2 if is_sparse else shape.k
    if shape.m != 64 or shape.n not in range(8, 257, 8) or held * BITS[kinds.a] != 256:
        raise op.unsupported()
    a, b = fragments.factor(kinds.a, 16, held, 16), fragments.factor(kinds.b, shape.n, shape.k, 8, is_b=True)
    d = fragments.accumulator(kinds.d, 16, shape.n)
    product = fragments.product(op, kinds, (a, b, d, d), "COARSELY" if kinds.a in FP8 else "AT_ONCE")

    is_a_shared, adds = not isinstance(op.operand(1), Vector), 5 if is_sparse else 3
    constants = [op.constant(at) for at in range(adds + 1, len(op.operands))]
    scales, transposes = ([1, 1], constants) if kinds.d == "s32" else (constants[:2], constants[2:])
    wanted = 1 + is_a_shared if BITS[kinds.a] == 16 else 0
    if len(scales) != 2 or not set(scales) <= {1, -1} or len(transposes) != wanted or not set(transposes) <= {0, 1}:
        raise op.unsupported()
    options = int(is_a_shared), *[0, 0, *transposes][-2:], int(scales[0] != scales[1])

    results = registers_of(op, 0, d.registers)
    operands = [op.get(1, "u64") if is_a_shared else "0", op.get(2, "u64"), op.get(adds, "pred")]
    if is_sparse:
        operands += op.get(3, "u32"), str(op.constant(4) % 4)
    form = fragments.form("GroupOptions", options)
    call = f"wgmma(thread, {op.site}, {product}, {form}, registers, {', '.join(operands)});"
    return through_array(op, call, results if is_a_shared else (*results, *registers_of(op, 1, 4)), results)


@instruction("wgmma.fence")
def fence(op: Operation) -> str:
    """It orders accesses to registers, which here are in order anyway."""
    fragments.require_warp(op)
    return ""


@instruction("wgmma.commit_group")
def commit(op: Operation) -> str:
    fragments.require_warp(op)
    return "wgmma_commit(thread);"


@instruction("wgmma.wait_group")
def wait(op: Operation) -> str:
    fragments.require_warp(op)
    if not 0 <= (newest := op.constant(0)) < 2**31:
        raise op.unsupported()
    return f"wgmma_wait(thread, {op.site}, {newest});"
