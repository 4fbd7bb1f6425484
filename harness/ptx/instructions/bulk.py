"""Asynchronous copies and reductions of whole ranges, and asynchronous stores to another block of a cluster."""

from harness.ptx import types
from harness.ptx.operation import Operation, instruction

ON_MBARRIER = "mbarrier::complete_tx::bytes"
SHARED_SPACES = ("shared::cta", "shared::cluster")
_REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_ELEMENTS = {"b32": "u32", "b64": "u64"} | {
    kind: kind for kind in ("u32", "s32", "u64", "s64", "f16", "bf16", "f32", "f64")
}


def reduction(op: Operation) -> str:
    """The `Reduction` of bulk.h."""
    return f"REDUCE_{op.required(*_REDUCTIONS).upper()}" if "red" in op.name else "REDUCE_NONE"


def recipients(op: Operation, which: int) -> str:
    """The `Recipients` of bulk.h, from the operands of the mbarrier and of the mask after it."""
    mask = op.get(which + 1, "u16") if op.flag("multicast::cluster") else "NO_MULTICAST"
    return f"{{{op.address(which)}, {mask}}}"


def _writing(op: Operation) -> str:
    """The `Writing` of bulk.h."""
    if "red" not in op.name:
        return "{}"
    if op.type not in _ELEMENTS:
        raise op.unsupported()
    if op.type in ("f16", "bf16"):
        op.flag("noftz")
    return f"{{{reduction(op)}, ELEMENT_{_ELEMENTS[op.type].upper()}}}"


@instruction("cp.async.bulk", "cp.reduce.async.bulk")
def copy(op: Operation) -> str:
    op.flag("L2::cache_hint")
    destination, source = op.required("global", *SHARED_SPACES), op.required("global", "shared::cta")
    start = f"thread, {op.site}, {op.address(0)}, {op.address(1)}, {op.get(2, 'u32')}, {_writing(op)}"
    if destination in SHARED_SPACES:
        op.required(ON_MBARRIER)
        return f"bulk_to_shared({start}, {'GLOBAL' if source == 'global' else 'SHARED'}, {recipients(op, 3)});"
    op.required("bulk_group")
    if source == "global":
        raise op.unsupported()
    return f"bulk_to_global({start});"


@instruction("cp.async.bulk.commit_group")
def commit_group(op: Operation) -> str:
    return "ptx_commit_group(thread, BULK_SOURCES); ptx_commit_group(thread, BULK_DESTINATIONS);"


@instruction("cp.async.bulk.wait_group")
def wait_group(op: Operation) -> str:
    queues = ("BULK_SOURCES",) if op.flag("read") else ("BULK_SOURCES", "BULK_DESTINATIONS")
    return " ".join(f"ptx_wait_groups(thread, {queue}, {op.get(0, 'u32')});" for queue in queues)


@instruction("cp.async.bulk.prefetch")
def prefetch(op: Operation) -> str:
    """Of a range or of a tensor's box. It changes only the speed."""
    op.ignore("")
    return ""


@instruction("st.async", "red.async", types=("b32", "b64", "u32", "u64", "s32", "s64", "f32", "f64"))
def store(op: Operation) -> str:
    op.required(ON_MBARRIER)
    op.choice("weak", "relaxed")
    op.flag("cluster")
    op.choice("v2", "v4")
    space, values = "SHARED" if op.flag("shared::cluster") else "GENERIC", [op.get(each) for each in op.elements(1)]
    if len(values) * types.size(op.type) not in (4, 8, 16):
        raise op.unsupported()
    return (
        f"{types.held_as(op.type)} values[] = {{{', '.join(values)}}}; "
        f"write_async(thread, {op.site}, {space} | sizeof values, {op.address(0)}, sizeof values, FOR_MBARRIER, "
        f"(const char*)values, {_writing(op)}); "
        f"ptx_mbarrier_transfer(thread, {op.site}, {{{space}, {op.address(2)}}}, sizeof values);"
    )
