"""Types such as f16x2, which hold two values in one register, the first in the lower bits."""

from collections.abc import Callable, Sequence

from harness.ptx import types
from harness.ptx.operation import Operation


def lane_type(kind: str) -> str:
    return kind.removesuffix("x2")


def lanes(op: Operation, which: int, kind: str) -> list[str]:
    """The values in an operand: two if its type is packed, and otherwise one."""
    whole, lane = op.get(which, kind), lane_type(kind)
    if lane == kind:
        return [whole]
    return [types.reinterpreted(part, "b128", lane) for part in (whole, f"{whole} >> {types.BITS[lane]}")]


def joined(values: Sequence[str], lane: str) -> str:
    """The opposite of `lanes`."""
    if len(values) == 1:
        return values[0]
    bits = types.BITS[lane]
    low, high = (types.reinterpreted(f"{types.held_as(lane)}({value})", lane, f"b{bits}") for value in values)
    return f"{low} | u{2 * bits}({high}) << {bits}"


def set_each(op: Operation, count: int, compute: Callable[..., str]) -> str:
    """A statement that computes each lane of the result from that lane of the `count` operands after it."""
    if len(op.types) != 1:
        raise op.unsupported()
    operands = [lanes(op, at, op.type) for at in range(1, 1 + count)]
    return op.set(0, joined([compute(*each) for each in zip(*operands, strict=True)], lane_type(op.type)))
