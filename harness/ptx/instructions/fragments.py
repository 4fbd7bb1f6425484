"""What the matrix instructions share: their shapes and types, and the structs of fragments.h and tensor_core.h."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.ptx.operation import Operation
from harness.ptx.syntax import Operand
from harness.ptx.types import held_as

# The bits of each type of element, in the order of the enum in tensor_core.h.
BITS = {
    **{"e4m3": 8, "e5m2": 8, "f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64},
    **{"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "s32": 32},
}
FP8 = ("e4m3", "e5m2")
# The types that A and B may have together, and those of their accumulators.
_ACCUMULATORS = {
    FP8: ("f16", "f32"),
    ("f16",): ("f16", "f32"),
    ("bf16",): ("f32",),
    ("tf32",): ("f32",),
    ("f64",): ("f64",),
    ("b1",): ("s32",),
    ("s4", "u4"): ("s32",),
    ("s8", "u8"): ("s32",),
}


class Shape(NamedTuple):
    m: int
    n: int
    k: int


class Types(NamedTuple):
    d: str
    a: str
    b: str
    c: str


class Fragment(NamedTuple):
    rows: int
    columns: int
    size: int
    run: int
    band: int
    is_transposed: bool

    @property
    def word(self) -> str:
        """The type of its registers."""
        return "b64" if self.size == 8 else "b32"

    @property
    def registers(self) -> int:
        return self.rows * self.columns * self.size // 32 // max(4, self.size)


def factor(kind: str, rows: int, k: int, band: int, *, is_b: bool = False) -> Fragment:
    """A, or B with its columns as `rows`."""
    size = max(1, BITS[kind] // 8)
    return Fragment(rows, k * BITS[kind] // 8 // size, size, max(1, 4 // size), min(rows, band), is_b)


def accumulator(kind: str, m: int, n: int) -> Fragment:
    return Fragment(m, n, BITS[kind] // 8, 2, min(m, 16), False)


def shape_of(op: Operation) -> Shape:
    for modifier in op.modifiers:
        if match := re.fullmatch(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})", modifier):
            op.flag(modifier)
            return Shape(*map(int, match.groups()))
    raise op.unsupported()


def types_of(op: Operation) -> list[str]:
    """In their order, with those that only matrices have."""
    kinds = [word for word in op.instruction.opcode.split(".") if word in BITS]
    if not set(op.types) <= set(kinds):
        raise op.unsupported()
    op.modifiers = [modifier for modifier in op.modifiers if modifier not in BITS]
    return kinds


def require_warp(op: Operation) -> None:
    op.required("sync")
    op.required("aligned")


def product(op: Operation, kinds: Types, fragments: Sequence[Fragment], summation: str = "AT_ONCE") -> str:
    """A `Product`, with the fragments of A, B, C and D. It takes the modifiers that bear on the arithmetic."""
    if not any({kinds.a, kinds.b} <= {*ab} and {kinds.c, kinds.d} <= {*cd} for ab, cd in _ACCUMULATORS.items()):
        raise op.unsupported()
    rounding = op.choice("rn", "rz", "rm", "rp") if kinds.a == "f64" else None
    saturates = kinds.d == "s32" and op.flag("satfinite")
    is_xor = kinds.a == "b1" and op.required("popc") and op.required("and", "xor") == "xor"
    a, b, _, _ = fragments
    fields = [int(field) for fragment in fragments for field in fragment]
    fields += [list(BITS).index(kind) for kind in (kinds.a, kinds.b, kinds.c, kinds.d)]
    fields += [a.rows, b.rows, b.columns]
    return form("Product", (*fields, summation, f"modifier::{rounding or 'rn'}", int(saturates), int(is_xor)))


def form(struct: str, fields: Iterable[int | str]) -> str:
    return f"FORM<{struct}, {', '.join(map(str, fields))}>"


def registers_of(op: Operation, which: int, count: int) -> tuple[Operand, ...]:
    if len(registers := op.elements(which)) != count:
        raise op.unsupported()
    return registers


def through_array(
    op: Operation, call: str, sources: Sequence[Operand | None], results: Sequence[Operand], word: str = "b32"
) -> str:
    """Puts `sources` into the array `registers`, makes the call, and takes `results` from there. None leaves a gap."""
    values = ", ".join("0" if source is None else op.get(source, word) for source in sources)
    array = f"{held_as(word)} registers[{max(len(sources), len(results))}]{f' = {{{values}}}' if sources else ''};"
    return " ".join((array, call, *(op.set(each, f"registers[{at}]", word) for at, each in enumerate(results))))
