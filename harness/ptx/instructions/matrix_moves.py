"""ldmatrix, stmatrix and movmatrix, which move 8 by 8 matrices of 16-bit elements to and from a warp's registers."""

from harness.ptx.instructions.fragments import form, registers_of, require_warp, through_array
from harness.ptx.operation import Operation, instruction


@instruction("ldmatrix", "stmatrix", types=("b16",))
def transfer(op: Operation) -> str:
    require_warp(op)
    op.required("m8n8")
    count, is_transposed, stores = int(op.required("x1", "x2", "x4")[1]), op.flag("trans"), op.name == "stmatrix"
    registers, space = (
        registers_of(op, int(stores), count),
        "SHARED" if op.choice("shared", "shared::cta") else "GENERIC",
    )
    move = form("Move", (int(stores), space, count, int(is_transposed)))
    call = f"move_matrices(thread, {op.site}, {move}, {op.address(int(not stores))}, registers);"
    return through_array(op, call, registers, ()) if stores else through_array(op, call, (), registers)


@instruction("movmatrix", types=("b16",))
def transpose(op: Operation) -> str:
    require_warp(op)
    op.required("m8n8")
    op.required("trans")
    return op.set(0, f"transposed(thread, {op.site}, {op.get(1, 'b32')})", "b32")
