"""Conversions between types."""

from harness.ptx import packed, types
from harness.ptx.instructions.floats import ROUNDINGS, modifiers
from harness.ptx.operation import Operation, instruction

_INTEGERS = types.SIGNED + types.UNSIGNED
_FLOATS = ("f16", "bf16", "f32", "f64")
_PAIRS = ("f16x2", "bf16x2", "e4m3x2", "e5m2x2", "e3m2x2", "e2m3x2", "e2m1x2", "ue8m0x2")
_TO_INTEGRAL = tuple(f"{rounding}i" for rounding in ROUNDINGS)


@instruction("cvt", types=_INTEGERS)
def to_integer(op: Operation) -> str:
    source, saturates = op.type_at(1), op.flag("sat")
    if source in _INTEGERS:
        value = op.get(1, source)
        return op.set(0, f"saturated<{op.type}, s128>({value})" if saturates else value)
    value, how = _float_operand(op, op.flag("ftz")), modifiers(op, rounding=op.required(*_TO_INTEGRAL)[:2])
    return op.set(0, f"to_integer<{op.type}, {how}>({value})")


@instruction("cvt", types=_FLOATS)
def to_float(op: Operation) -> str:
    source, flushes, rounding = op.type_at(1), op.flag("ftz"), op.choice(*ROUNDINGS) or "rn"
    flushes &= op.type != "f16"  # there a GPU ignores it
    value = _integer_operand(op, rounding) if source in _INTEGERS else _float_operand(op, flushes)
    if source == op.type and (to_integral := op.choice(*_TO_INTEGRAL)):
        value = f"to_integral<modifier::{to_integral[:2]}>({value})"
    if op.type in ("f16", "bf16"):
        return op.set(0, _narrowed(value, op.type, modifiers(op, "sat", "relu", "satfinite", rounding=rounding)))
    if op.type == "f32" and (rounding != "rn" or (flushes and source == "f64")):
        how = f"modifier::{rounding}" + (" | modifier::ftz" if flushes else "")
        value = f"BITS(f32, ({_narrowed(value, 'f32', how)}))"
    elif op.type == "f32" and flushes:
        value = f"flushed({value})"
    return op.set(0, f"clamped<modifier::sat>({op.type}({value}))" if op.flag("sat") else value)


@instruction("cvt", types=("tf32",))
def to_tf32(op: Operation) -> str:
    if op.type_at(1) != "f32":
        raise op.unsupported()
    if op.flag("rna"):
        return op.set(0, f"to_tf32_away<{modifiers(op, 'satfinite')}>({op.get(1, 'b32')})")
    how = modifiers(op, "relu", "satfinite", rounding=op.required("rn", "rz"))
    return op.set(0, f"{_narrowed(op.get(1, 'f32'), 'tf32', how)} << 13")


@instruction("cvt", types=_PAIRS)
def to_pair(op: Operation) -> str:
    """From another pair, or from two f32, of which the first goes into the upper half."""
    source = op.type_at(1)
    if source == "f32":
        values = [op.get(2, source), op.get(1, source)]
    elif source in _PAIRS:
        parts = (f"{op.get(1, source)} >> {shift}" for shift in (0, types.BITS[source] // 2))
        values = [_widened(part, packed.lane_type(source)) for part in parts]
    else:
        raise op.unsupported()
    if op.type == "ue8m0x2":
        how = modifiers(op, "satfinite", rounding=op.required("rz", "rp"))
    else:
        how = modifiers(op, "relu", "satfinite", rounding=op.required("rn", "rz"))
    low, high = (_narrowed(value, packed.lane_type(op.type), how) for value in values)
    return op.set(0, f"{low} | {high} << {types.BITS[op.type] // 2}")


@instruction("cvt.pack.sat")
def pack_integers(op: Operation) -> str:
    """Two integers go into the lowest bits, the first above the second, and push up those of a third operand."""
    kind = op.choice("u2", "s2", "u4", "s4") or op.type
    if kind not in ("u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"):
        raise op.unsupported()
    bits = int(kind[1:])
    lowest, mask = -(2 ** (bits - 1)) if kind.startswith("s") else 0, 2**bits - 1
    high, low = (f"u32(within({op.get(at, 's32')}, {lowest}, {lowest + mask}) & {mask})" for at in (1, 2))
    rest = f" | {op.get(3, 'u32')} << {2 * bits}" if bits < 16 else ""
    return op.set(0, f"{low} | {high} << {bits}{rest}", "u32")


def _float_operand(op: Operation, flushes: bool) -> str:
    """As an f32 or an f64. `.ftz` applies to no other type than f32."""
    if (source := op.type_at(1)) not in _FLOATS:
        raise op.unsupported()
    value = op.get(1, source)
    if source in ("f16", "bf16"):
        return _widened(value, source)
    return f"flushed({value})" if source == "f32" and flushes else value


def _integer_operand(op: Operation, rounding: str) -> str:
    """As a number that needs at most the rounding to a type that is narrower than f64."""
    value = op.get(1, op.type_at(1))
    if rounding == "rn" and op.type in ("f32", "f64"):
        return f"{op.type}({value})"
    if types.BITS[op.type_at(1)] < 64:
        return f"f64({value})"
    return f"rounded_f64<modifier::{rounding}>({value})" if op.type == "f64" else f"odd_f64({value})"


def _widened(bits: str, kind: str) -> str:
    if kind == "bf16":
        return f"BITS(f32, u32({bits}) << 16)"
    return f"from_ue8m0({bits})" if kind == "ue8m0" else f"from_format<{kind.upper()}>({bits})"


def _narrowed(value: str, kind: str, how: str) -> str:
    return f"to_ue8m0<{how}>({value})" if kind == "ue8m0" else f"to_format<{kind.upper()}, {how}>({value})"
