"""Integer arithmetic."""

from harness.ptx import packed, types
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Integer, Name
from harness.ptx.types import SIGNED, UNSIGNED

_NUMBERS = SIGNED + UNSIGNED
_PAIRS = ("u16x2", "s16x2")
_WORDS = ("u32", "s32")


@instruction("add", "sub", "addc", "subc", types=_NUMBERS + _PAIRS)
def add(op: Operation) -> str:
    sign = "+" if op.name.startswith("add") else "-"
    if op.name.endswith("c") or "cc" in op.modifiers:
        return _with_carry(op, op.get(1), op.get(2), subtracts=sign == "-")
    match op.name, op.operands:
        case "add", (_, Name(pointer), Integer(offset)) if local_array := op.names.in_frame(pointer, offset):
            return op.set(0, local_array)
    if op.type == "s32" and op.flag("sat"):
        return op.set(0, f"saturated<s32>(s64({op.get(1)}) {sign} {op.get(2)})")
    return packed.set_each(op, 2, lambda a, b: f"{a} {sign} {b}")


def _with_carry(op: Operation, a: str, b: str, *, subtracts: bool = False) -> str:
    """A GPU subtracts by adding the complement and one, so its flag is set if there is no borrow."""
    if op.type not in _NUMBERS:
        raise op.unsupported()
    bits, carry = types.BITS[op.type], "thread->carry" if op.name.endswith("c") else int(subtracts)
    carry_out = f"thread->carry = sum >> {bits};" if op.flag("cc") else ""
    total = f"u128(u{bits}({a})) + u{bits}({'~' if subtracts else ''}{b}) + {carry}"
    return f"u128 sum = {total}; {carry_out} {op.set(0, 'sum')}"


@instruction("mul", "mad", "madc", types=_NUMBERS)
def multiply(op: Operation) -> str:
    part, bits, a, b = op.required("lo", "hi", "wide"), types.BITS[op.type], op.get(1), op.get(2)
    wide = f"{op.type[0]}{2 * bits}"
    if part == "wide":
        if wide not in _NUMBERS:
            raise op.unsupported()
        return op.set(0, f"{wide}({a}) * {b}" + ("" if op.name == "mul" else f" + {op.get(3, wide)}"), wide)
    product = f"{a} * {b}" if part == "lo" else f"({wide}({a}) * {b} >> {bits})"
    if op.name == "mul":
        return op.set(0, product)
    if op.name == "madc" or "cc" in op.modifiers:
        return _with_carry(op, product, op.get(3))
    return _plus_addend(op, product, part)


@instruction("mul24", "mad24", types=_WORDS)
def multiply_24_bits(op: Operation) -> str:
    part, (a, b) = op.required("lo", "hi"), (f"s64({op.get(at)} << 8 >> 8)" for at in (1, 2))
    product = f"({a} * {b} >> {16 if part == 'hi' else 0})"
    return op.set(0, product) if op.name == "mul24" else _plus_addend(op, product, part)


def _plus_addend(op: Operation, product: str, part: str) -> str:
    saturates = part == "hi" and op.type == "s32" and op.flag("sat")
    return op.set(0, f"{'saturated<s32>' if saturates else ''}({product} + {op.get(3)})")


@instruction("sad", types=_NUMBERS)
def add_distance(op: Operation) -> str:
    a, b = op.get(1), op.get(2)
    return op.set(0, f"{op.get(3)} + ({a} < {b} ? {b} - {a} : {a} - {b})")


@instruction("div", "rem", types=_NUMBERS)
def divide(op: Operation) -> str:
    return op.set(0, f"integer_{op.name}<{op.type}>(thread, {op.get(1)}, {op.get(2)})")


@instruction("abs", "neg", types=SIGNED)
def change_sign(op: Operation) -> str:
    value = op.get(1)
    return op.set(0, f"-{value}" if op.name == "neg" else f"{value} < 0 ? -{value} : {value}")


@instruction("min", "max", types=_NUMBERS + _PAIRS)
def extreme(op: Operation) -> str:
    has_floor = op.flag("relu")

    def chosen(a: str, b: str) -> str:
        value = f"({a} {'<' if op.name == 'min' else '>'} {b} ? {a} : {b})"
        return f"{value} < 0 ? 0 : {value}" if has_floor else value

    return packed.set_each(op, 2, chosen)


@instruction("dp4a", "dp2a", types=_WORDS)
def dot_product(op: Operation) -> str:
    if op.type_at(1) not in _WORDS:
        raise op.unsupported()
    lanes = f"{op.type[0]}{8 if op.name == 'dp4a' else 16}, {op.type_at(1)[0]}8"
    skipped = 16 if op.name == "dp2a" and op.required("lo", "hi") == "hi" else 0
    return op.set(0, f"dot_product<{lanes}>({op.get(1)}, {op.get(2, 'u32')} >> {skipped}, {op.get(3)})")
