"""Conversions between types."""

from harness.ptx.operation import Operation, instruction
from harness.ptx.types import INTEGERS


@instruction("cvt", types=INTEGERS)
def convert(op: Operation) -> str:
    if op.types[1] not in INTEGERS:
        raise op.unsupported()
    return op.set(0, op.get(1, op.types[1]))
