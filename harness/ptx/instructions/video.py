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
_SECONDARY = {"add": "t + c", "min": "t < c ? t : c", "max": "t > c ? t : c"}
_PART_BITS = {"b": 8, "h": 16}


@instruction("vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vset", types=_WORDS)
def scalar(op: Operation) -> str:
    (result, *kinds), (target, selector) = _types(op), _selected(op, 0)
    bits, shift = _place(op, selector)
    lines = [f"s128 a = {_part(op, 1, kinds[0])}, b = {_part(op, 2, kinds[1])}, t = {_result(op, op.name)};"]
    if op.flag("sat"):
        lines.append(f"t = saturated<{result[0]}{bits}>(t);")
    if secondary := op.choice(*_SECONDARY):
        lines.append(f"s128 c = {op.get(3, result)}; t = {_SECONDARY[secondary]};")
    if selector:
        lines.append(f"t = {_merged(op.get(3, 'u32'), bits, shift)};")
    return " ".join([*lines, op.set(target, "t")])


@instruction("vmad", types=_WORDS)
def multiply_add(op: Operation) -> str:
    _, *kinds = _types(op)
    result, scale = "s32" if "s32" in kinds else "u32", op.choice("shr7", "shr15") or "shr0"
    total = f"s128({_part(op, 1, kinds[0])}) * {_part(op, 2, kinds[1])} + {op.get(3, result)} + {int(op.flag('po'))}"
    value = f"({total}) >> {scale.removeprefix('shr')}"
    return op.set(0, f"saturated<{result}>({value})" if op.flag("sat") else value)


@instruction(*(f"{name}{lanes}" for name in (*_RESULTS, "vset") for lanes in (2, 4)), types=_WORDS)
def simd(op: Operation) -> str:
    """Each lane of `a` and `b` may be any part of either operand. The lanes outside the mask are those of `c`."""
    (result, *kinds), (target, mask), count = _types(op), _selected(op, 0), int(op.name[-1])
    bits, value = 32 // count, _result(op, op.name[:-1])
    value = f"saturated<{result[0]}{bits}>({value})" if op.flag("sat") else value
    update = "d + t" if op.flag("add") else None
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
            lines.append(f"{{ s32 a = {x}, b = {y}, t = {value}; d = {update or _merged('d', bits, bits * lane)}; }}")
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


def _place(op: Operation, selector: str) -> tuple[int, int]:
    """The width and the lowest bit of the one part that it selects."""
    if not selector:
        return 32, 0
    bits = _PART_BITS[selector[0]]
    if (shift := bits * int(selector[1:])) >= 32:
        raise op.unsupported()
    return bits, shift


def _part(op: Operation, which: int, kind: str) -> str:
    operand, selector = _selected(op, which)
    bits, shift = _place(op, selector)
    return f"{kind[0]}{bits}({op.get(operand, 'u32')} >> {shift})"


def _merged(word: str, bits: int, shift: int) -> str:
    """The word, with `t` in place of one part."""
    return f"({word} & ~{(2**bits - 1) << shift:#x}u) | u32(u{bits}(t)) << {shift}"
