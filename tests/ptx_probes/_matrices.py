"""Operands for the tensor cores' probes. Each block of a probe gets one of CASES."""

import hashlib
from typing import NamedTuple

import numpy as np

# The bits of a floating-point type's exponent and of its fraction.
FLOATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 23),
    "f32": (8, 23),
    "f64": (11, 52),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
}
INTEGERS = {"b1": 1, "s4": 4, "u4": 4, "s8": 8, "u8": 8, "s32": 32}


class Case(NamedTuple):
    centre: float  # of the products' exponents, as a share of the accumulator's range
    spread: int  # of the operands' exponents
    zeros: float = 0
    specials: float = 0  # the share of infinities and NaNs
    signed: bool = True


CASES = (
    Case(0, 2),
    Case(0, 40, zeros=0.7),
    Case(-1.05, 4, zeros=0.3),
    Case(0.97, 2, specials=0.02),
    Case(0, 0, signed=False),
    Case(-1.25, 6, zeros=0.85),
)


def bits_of(kind):
    return INTEGERS.get(kind) or 1 + sum(FLOATS[kind])


def random(seed, count):
    return np.frombuffer(hashlib.shake_256(repr(seed).encode()).digest(8 * count), "<u8")


def elements(seed, kind, size, case, accumulator, is_accumulator=False):
    """`size` bytes of them."""
    if kind in INTEGERS:
        words = random(seed, size // 4).astype("<u4")
        if kind == "s32" and case.centre:  # near the limits, where a sum saturates
            words = (words >> 20) + np.uint32(2**31 - 2**11)
        return words.view(np.uint8)
    (exponent_bits, fraction_bits), width = FLOATS[kind], bits_of(kind) // 8
    fraction, spread, luck = random(seed, 3 * size // width).reshape(3, -1)
    top = 2**exponent_bits - 1
    centre = top // 2 + int(case.centre * 2 ** (FLOATS[accumulator][0] - (1 if is_accumulator else 2)))
    reach = min(case.spread, top // 2)
    exponent = np.clip(centre, 0, top - 1) + (spread % np.uint64(2 * reach + 1)).astype(int) - reach
    fraction = fraction >> np.uint64(64 - fraction_bits) >> np.clip(-exponent, 0, 63).astype("<u8")
    magnitude = np.clip(exponent, 0, top - 1).astype("<u8") << np.uint64(fraction_bits) | fraction
    share = (luck >> np.uint64(48)) / 2**16
    magnitude[share < case.zeros] = 0
    magnitude[share > 1 - case.specials] = top << fraction_bits
    magnitude[share > 1 - case.specials / 4] = ((top + 1) << fraction_bits) - 1
    sign = (luck & np.uint64(case.signed)) << np.uint64(8 * width - 1)
    return (sign | magnitude).astype(f"<u{width}").view(np.uint8)


def metadata(seed, kind, count, is_ordered=True):
    """Words that say which elements of a sparse matrix are kept."""
    choices = [0b0100, 0b1110] if kind == "tf32" else [0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110]
    if not is_ordered and kind != "tf32":
        choices += [each >> 2 | (each & 3) << 2 for each in choices]
    nibbles = np.array(choices, np.uint8)[random(seed, 8 * count) % np.uint64(len(choices))]
    return nibbles[::2] | nibbles[1::2] << 4


def register_of(kind):
    return "f64" if kind == "f64" else "f32" if kind == "f32" else "b32"


def vector(name, count):
    return "{" + ", ".join(f"%{name}{at}" for at in range(count)) + "}"


def start(given_bytes, output_bytes):
    """Moves %in and %out to the block's own part, and declares %thread."""
    return f"""
        .reg .b32 %thread, %block; .reg .b64 %at;
        mov.u32 %thread, %tid.x; mov.u32 %block, %ctaid.x;
        mad.wide.u32 %in, %block, {given_bytes}, %in; mad.wide.u32 %out, %block, {output_bytes}, %out;
    """


def load(name, kind, count, offset, threads=32):
    """Declares registers, and fills them from the input, in which each register's values lie side by side."""
    register = register_of(kind)
    size = int(register[1:]) // 8
    loads = (f"ld.global.{register} %{name}{at}, [%at+{offset + at * threads * size}];" for at in range(count))
    return f".reg .{register} %{name}<{count}>; mad.wide.u32 %at, %thread, {size}, %in; {' '.join(loads)}\n"


def store(name, kind, count, offset=0, threads=32):
    register = register_of(kind)
    size = int(register[1:]) // 8
    stores = (f"st.global.{register} [%at+{offset + at * threads * size}], %{name}{at};" for at in range(count))
    return f"mad.wide.u32 %at, %thread, {size}, %out; {' '.join(stores)}\n"


def fill_shared(size, offset=0, threads=32):
    """Copies a part of the input to `dynamic`, whose address it leaves in %shared."""
    return f"""
        .reg .b32 %shared, %byte, %to, %word<4>; .reg .pred %more;
        mov.u32 %shared, dynamic; shl.b32 %byte, %thread, 4;
        fill:
        mad.wide.u32 %at, %byte, 1, %in; add.u32 %to, %shared, %byte;
        ld.global.v4.b32 {vector("word", 4)}, [%at+{offset}]; st.shared.v4.b32 [%to], {vector("word", 4)};
        add.u32 %byte, %byte, {16 * threads}; setp.lt.u32 %more, %byte, {size};
        @%more bra fill;
        fence.proxy.async; bar.sync 0;
    """
