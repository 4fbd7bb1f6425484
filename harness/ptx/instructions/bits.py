"""Logic, shifts, and operations on fields of bits."""

from harness.ptx import types
from harness.ptx.operation import Operation, instruction
from harness.ptx.types import INTEGERS, UNTYPED

_OPERATORS = {"and": "&", "or": "|", "xor": "^"}
_WORDS = ("u32", "s32", "u64", "s64")
# The four selectors that a mode of `prmt` chooses among, the first in the lowest digits.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


@instruction(*_OPERATORS, types=(*UNTYPED, "pred"))
def logic(op: Operation) -> str:
    return op.set(0, f"{op.get(1)} {_OPERATORS[op.name]} {op.get(2)}")


@instruction("not", "cnot", types=(*UNTYPED, "pred"))
def invert(op: Operation) -> str:
    return op.set(0, f"{'!' if op.type == 'pred' or op.name == 'cnot' else '~'}{op.get(1)}")


@instruction("lop3", types=("b32",))
def logic_by_table(op: Operation) -> str:
    value = f"looked_up<{op.constant(4) % 256}>({op.get(1)}, {op.get(2)}, {op.get(3)})"
    if (connective := op.choice("and", "or")) is None:
        return op.set(0, value)
    (result, predicate), outcome = op.pair(0), f"(value != 0) {_OPERATORS[connective]} {op.get(5, 'pred')}"
    return f"u32 value = {value}; {op.set(result, 'value')} {op.set(predicate, outcome, 'pred')}"


@instruction("shl", "shr", types=INTEGERS)
def shift(op: Operation) -> str:
    """A shift by the width or more shifts all bits out."""
    value, by, bits = op.get(1), op.get(2, "u32"), types.BITS[op.type]
    beyond = f"{value} >> {bits - 1}" if op.name == "shr" and op.type in types.SIGNED else "0"
    return op.set(0, f"{by} < {bits} ? {value} {'<<' if op.name == 'shl' else '>>'} {by} : {beyond}")


def amounts(op: Operation, *values: str) -> list[str]:
    """Numbers of bits, brought within a word as `.clamp` or `.wrap` says."""
    if op.required("clamp", "wrap") == "wrap":
        return [f"({value} & 31)" for value in values]
    return [f"({value} < 32 ? {value} : 32)" for value in values]


@instruction("shf", types=("b32",))
def funnel_shift(op: Operation) -> str:
    both, (by,) = f"(u64({op.get(2)}) << 32 | {op.get(1)})", amounts(op, op.get(3))
    return op.set(0, f"{both} << {by} >> 32" if op.required("l", "r") == "l" else f"{both} >> {by}")


@instruction("popc", types=("b32", "b64"))
def count_ones(op: Operation) -> str:
    return op.set(0, f"population({op.get(1)})", "u32")


@instruction("clz", types=("b32", "b64"))
def count_leading_zeros(op: Operation) -> str:
    return op.set(0, f"{types.BITS[op.type] - 1} - highest_set_bit({op.get(1)})", "u32")


@instruction("bfind", types=_WORDS)
def find_highest_bit(op: Operation) -> str:
    value = op.get(1)
    result = f"at < 0 ? at : {types.BITS[op.type] - 1} - at" if op.flag("shiftamt") else "at"
    return f"s32 at = highest_set_bit({value} < 0 ? ~{value} : {value}); {op.set(0, result, 'u32')}"


@instruction("fns", types=("b32",))
def find_nth_bit(op: Operation) -> str:
    return op.set(0, f"nth_set_bit(thread, {op.get(1)}, {op.get(2)}, {op.get(3)})")


@instruction("brev", types=("b32", "b64"))
def reverse(op: Operation) -> str:
    return op.set(0, f"reversed_bits({op.get(1)}) >> {64 - types.BITS[op.type]}")


@instruction("bfe", types=_WORDS)
def extract(op: Operation) -> str:
    return op.set(0, f"extracted<{op.type}>({op.get(1)}, {op.get(2, 'u32')}, {op.get(3, 'u32')})")


@instruction("bfi", types=("b32", "b64"))
def insert(op: Operation) -> str:
    return op.set(0, f"inserted({op.get(1)}, {op.get(2)}, {op.get(3, 'u32')}, {op.get(4, 'u32')})")


@instruction("szext", types=("u32", "s32"))
def extend(op: Operation) -> str:
    (length,) = amounts(op, op.get(2, "u32"))
    return op.set(0, f"extracted<{op.type}>({op.get(1)}, 0, {length})")


@instruction("bmsk", types=("b32",))
def mask(op: Operation) -> str:
    start, length = amounts(op, op.get(1), op.get(2))
    return op.set(0, f"lowest_bits({length}) << {start}")


@instruction("prmt", types=("b32",))
def permute(op: Operation) -> str:
    selector = op.get(3)
    if mode := op.choice(*_PERMUTATIONS):
        selector = f"u32({_PERMUTATIONS[mode]:#x}ull >> 16 * ({selector} & 3))"
    return op.set(0, f"permuted({op.get(1)}, {op.get(2)}, {selector})")
