"""Barriers in shared memory, which count arrivals and the bytes of asynchronous copies."""

from harness.ptx.instructions.memory import address_in
from harness.ptx.operation import Operation, instruction

_SPACES = ("shared", "shared::cta", "shared::cluster")


def _start(op: Operation, which: int) -> str:
    """The arguments that all calls begin with. An mbarrier orders the threads that use it, whatever the scope."""
    op.choice("cta", "cluster")
    space = "SHARED" if op.choice(*_SPACES) else "GENERIC"
    return f"thread, {op.site}, {{{space}, {address_in(op, which, space)}}}"


@instruction("mbarrier.init", types=("b64",))
def initialise(op: Operation) -> str:
    return f"ptx_mbarrier_init({_start(op, 0)}, {op.get(1, 'u32')});"


@instruction("mbarrier.inval", types=("b64",))
def invalidate(op: Operation) -> str:
    return f"ptx_mbarrier_invalidate({_start(op, 0)});"


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx", types=("b64",))
def count_bytes(op: Operation) -> str:
    op.flag("relaxed")
    sign = "-" if op.name == "mbarrier.complete_tx" else ""
    return f"ptx_mbarrier_expect({_start(op, 0)}, {sign}s64({op.get(1, 'u32')}));"


@instruction("mbarrier.arrive", "mbarrier.arrive_drop", types=("b64",))
def arrive(op: Operation) -> str:
    start, count, before = _start(op, 1), op.get(2, "u32") if len(op.operands) > 2 else "1", ""
    if op.flag("expect_tx"):
        before, count = f"ptx_mbarrier_expect({start}, {op.get(2, 'u32')});", "1"
    flags = {
        "RELAXED": op.choice("release", "relaxed") == "relaxed",
        "DROPS": op.name == "mbarrier.arrive_drop",
        "MUST_NOT_COMPLETE": op.flag("noComplete"),
    }
    arriving = " | ".join(name for name, holds in flags.items() if holds) or "0"
    return f"{before} u64 state = ptx_mbarrier_arrive({start}, {count}, {arriving}); {op.set(0, 'state')}"


@instruction("cp.async.mbarrier.arrive", types=("b64",))
def arrive_after_copies(op: Operation) -> str:
    return f"ptx_mbarrier_arrive_after_copies({_start(op, 0)}, {'false' if op.flag('noinc') else 'true'});"


@instruction("mbarrier.test_wait", "mbarrier.try_wait", types=("b64",))
def wait(op: Operation) -> str:
    """A relaxed wait acquires too, as a relaxed load does here."""
    op.choice("acquire", "relaxed")
    parity = op.get(2, "u32") if op.flag("parity") else f"{op.get(2)} >> 63"
    return f"bool is_complete = ptx_mbarrier_test({_start(op, 1)}, {parity}); {op.set(0, 'is_complete', 'pred')}"


@instruction("mbarrier.pending_count", types=("b64",))
def pending_count(op: Operation) -> str:
    return op.set(0, op.get(1), "u32")
