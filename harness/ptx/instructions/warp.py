"""Operations across the lanes of a warp."""

from harness.ptx.instructions.floats import computed, modifiers
from harness.ptx.operation import Operation, instruction

_REDUCTIONS = {
    "add": "a + b",
    "min": "a < b ? a : b",
    "max": "a > b ? a : b",
    "and": "a & b",
    "or": "a | b",
    "xor": "a ^ b",
}


@instruction("bar.warp.sync")
def meet(op: Operation) -> str:
    return f"ptx_converge(thread, {op.site}, {op.get(0, 'u32')}, meet, nullptr);"


@instruction("activemask")
def active_mask(op: Operation) -> str:
    return op.set(0, f"ptx_active_mask(thread, {op.site})")


@instruction("shfl.sync")
def shuffle(op: Operation) -> str:
    mode, (result, in_range) = op.required("up", "down", "bfly", "idx"), op.pair(0)
    operands = ", ".join(op.get(at, "u32") for at in (4, 1, 2, 3))
    return (
        f"u64 got = shuffle(thread, {op.site}, SHUFFLE_{mode.upper()}, {operands}); "
        f"{op.set(result, 'got')} {op.set(in_range, 'got >> 32', 'pred')}"
    )


@instruction("vote.sync")
def vote(op: Operation) -> str:
    results = {
        "ballot": "got.lanes",
        "any": "got.lanes != 0",
        "all": "got.lanes == got.present",
        "uni": "got.lanes == 0 || got.lanes == got.present",
    }
    ballot = f"ballot(thread, {op.site}, {op.get(2, 'u32')}, {op.get(1, 'pred')})"
    return f"Votes got = {ballot}; {op.set(0, results[op.required(*results)])}"


@instruction("match")
def match(op: Operation) -> str:
    op.required("sync")
    (lanes, all_agree), call = op.pair(0), f"Votes got = matching(thread, {op.site}, {op.get(2, 'u32')}, {op.get(1)});"
    if op.required("any", "all") == "any":
        return f"{call} {op.set(lanes, 'got.lanes', 'b32')}"
    agree = "got.lanes == got.present"
    return f"{call} {op.set(lanes, f'{agree} ? got.lanes : 0', 'b32')} {op.set(all_agree, agree, 'pred')}"


@instruction("redux.sync", types=("u32", "s32", "b32"))
def reduce(op: Operation) -> str:
    kind = "s32" if op.type == "s32" else "u32"
    combine = f"[]({kind} a, {kind} b) -> {kind} {{ return {_REDUCTIONS[op.required(*_REDUCTIONS)]}; }}"
    return op.set(0, f"reduced<{kind}>(thread, {op.site}, {op.get(2, 'u32')}, {op.get(1)}, {combine})")


@instruction("redux.sync", types=("f32",))
def reduce_floats(op: Operation) -> str:
    value = f"__builtin_fabsf({op.get(1)})" if op.flag("abs") else op.get(1)
    extreme = computed(op.required("min", "max"), "f32", modifiers(op, "NaN"), "a", "b")
    combine = f"[](f32 a, f32 b) {{ return {extreme}; }}"
    return op.set(0, f"reduced<f32>(thread, {op.site}, {op.get(2, 'u32')}, {value}, {combine})")


@instruction("elect.sync")
def elect(op: Operation) -> str:
    leader, is_leader = op.pair(0)
    return (
        f"u32 first = __builtin_ctz(ballot(thread, {op.site}, {op.get(1, 'u32')}, true).present); "
        f"{op.set(leader, 'first', 'b32')} {op.set(is_leader, 'first == thread->lane', 'pred')}"
    )
