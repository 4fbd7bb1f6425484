"""The barriers of a block and of a cluster."""

from harness.ptx.operation import Operation, instruction

_REDUCTIONS = {"popc": "votes & 0xffff", "and": "(votes & 0xffff) == votes >> 16", "or": "(votes & 0xffff) != 0"}


@instruction("bar", "barrier")
def block_barrier(op: Operation) -> str:
    op.flag("cta")
    is_aligned, action = op.flag("aligned") or op.name == "bar", op.required("sync", "arrive", "red")
    operands = op.operands[1:-1] if action == "red" else op.operands
    threads = op.get(operands[1], "u32") if len(operands) > 1 else "0"
    # The lanes of a warp must meet at one __syncthreads() of the source. Another warp may wait at another one.
    lines = op.names.symbols.barrier_lines
    line = lines.setdefault(op.instruction.position, len(lines) + 1) if is_aligned and len(operands) == 1 else 0
    call = f"ptx_barrier(thread, {op.site}, {op.get(int(action == 'red'), 'u32')}, {threads}, {line}"
    if action != "red":
        return f"{call}, {'true' if action == 'sync' else 'false'}, false);"
    result = _REDUCTIONS[op.required(*_REDUCTIONS)]
    return f"u32 votes = {call}, true, {op.get(-1, 'pred')}); {op.set(0, result)}"


@instruction("barrier.cluster")
def cluster_barrier(op: Operation) -> str:
    op.flag("aligned")
    order = op.choice("release", "acquire", "relaxed")
    if op.required("arrive", "wait") == "wait":
        return f"ptx_cluster_wait(thread, {op.site});"
    return f"ptx_cluster_arrive(thread, {op.site}, {'false' if order == 'relaxed' else 'true'});"
