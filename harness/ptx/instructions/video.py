"""The video instructions, which work on bytes and half-words of their operands, as in `vadd4 d.b10, a.b3210, b, c`."""

import re

from harness.ptx.instructions.bits import amounts
from harness.ptx.instructions.comparisons import ORDERINGS
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Name, Operand

_WORDS = ("u32", "s32")
_RESULTS = {
    "vadd": "a + b",
    "vsub": "a - b",
    "vabsdiff": "a < b ? b - a : a - b",
    "vmin": "a < b ? a : b",
    "vmax": "a > b ? a : b",
    "vavrg": "(a + b + (a + b >= 0)) >> 1",
}
_PART_BITS = {"b": 8, "h": 16, "": 32}


@instruction("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset", types=_WORDS)
def scalar(op: Operation) -> str:
    """With `.min`, `.max`, a part as the result, or `.sat` on any u32, a GPU departs from the ISA."""
    (_, *kinds), value = _types(op), _result(op, op.name)
    if op.types == ["s32"] * 3 and op.flag("sat"):
        value = f"saturated<s32>({value})"
    if op.flag("add"):
        value = f"({value}) + {op.get(3)}"
    return f"s64 a = {_part(op, 1, kinds[0])}, b = {_part(op, 2, kinds[1])}; {op.set(0, value)}"


@instruction("vmad", types=_WORDS)
def multiply_add(op: Operation) -> str:
    """It scales and saturates only products of two s32, since with others a GPU departs from the ISA."""
    _, *kinds = _types(op)
    value = f"s128({_part(op, 1, kinds[0])}) * {_part(op, 2, kinds[1])} + {op.get(3, 's32')} + {int(op.flag('po'))}"
    if "u32" not in kinds and (scale := op.choice("shr7", "shr15")):
        value = f"({value}) >> {scale.removeprefix('shr')}"
    return op.set(0, f"saturated<s32>({value})" if "u32" not in kinds and op.flag("sat") else value)


@instruction(*(f"{name}{lanes}" for name in (*_RESULTS, "vset") for lanes in (2, 4)), types=_WORDS)
def simd(op: Operation) -> str:
    """Each lane of `a` and `b` may be any part of either operand. The lanes outside the mask are those of `c`."""
    (result, *kinds), (target, mask), count = _types(op), _selected(op, 0), int(op.name[-1])
    bits, value = 32 // count, _result(op, op.name[:-1])
    value = f"saturated<{result[0]}{bits}>({value})" if op.flag("sat") else value
    adds = op.flag("add")
    (a, from_a), (b, from_b) = _selected(op, 1), _selected(op, 2)
    parts = [
        [int(digit) for digit in reversed(selector[1:])] or range(first, first + count)
        for selector, first in ((from_a, 0), (from_b, count))
    ]
    if any(len(each) != count or max(each) >= 2 * count for each in parts):
        raise op.unsupported()
    lines = [f"u64 both = u64({op.get(b, 'u32')}) << 32 | {op.get(a, 'u32')}; u32 d = {op.get(3, 'u32')};"]
    for lane in range(count):
        if not mask or str(lane) in mask:
            x, y = (f"{kind[0]}{bits}(both >> {bits * each[lane]})" for kind, each in zip(kinds, parts, strict=True))
            merged = f"(d & ~{(2**bits - 1) << bits * lane:#x}u) | u32(u{bits}(t)) << {bits * lane}"
            lines.append(f"{{ s32 a = {x}, b = {y}, t = {value}; d = {'d + t' if adds else merged}; }}")
    return " ".join([*lines, op.set(target, "d")])


def _types(op: Operation) -> list[str]:
    """Those of the result, of `a` and of `b`."""
    kinds = ["u32", *op.types] if op.name.startswith("vset") else op.types
    if len(kinds) != 3 or not set(kinds) <= set(_WORDS):
        raise op.unsupported()
    return kinds


def _result(op: Operation, name: str) -> str:
    if name == "vset":
        return ORDERINGS[op.required(*ORDERINGS)].format("a", "b")
    if name in ("vshl", "vshr"):
        return f"a {'<<' if name == 'vshl' else '>>'} {amounts(op, 'b')[0]}"
    return _RESULTS[name]


def _selected(op: Operation, which: int) -> tuple[Operand, str]:
    """An operand, and its selector, such as `b0`. That is empty if it has none."""
    operand = op.operand(which)
    if isinstance(operand, Name) and (match := re.fullmatch(r"(.+)\.([bh][0-7]{1,4})", operand.text)):
        return Name(match[1]), match[2]
    return operand, ""


def _part(op: Operation, which: int, kind: str) -> str:
    """The byte, the half-word or the word that an operand selects."""
    operand, selector = _selected(op, which)
    bits = _PART_BITS[selector[:1]]
    if (shift := bits * int(selector[1:] or 0)) >= 32:
        raise op.unsupported()
    return f"{kind[0]}{bits}({op.get(operand, 'u32')} >> {shift})"
