"""PTX's types, and the C++ types that hold them."""

BITS = {
    "pred": 1,
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    **{"b128": 128, "u16x2": 32, "s16x2": 32},
    **{"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "tf32": 32, "f32": 32, "f64": 64, "f32x2": 64},
    **{"e4m3": 8, "e5m2": 8, "e4m3x2": 16, "e5m2x2": 16},
    **{"e2m1x2": 8, "e2m3x2": 16, "e3m2x2": 16, "ue8m0x2": 16},
}
SIGNED = ("s8", "s16", "s32", "s64")
UNSIGNED = ("u8", "u16", "u32", "u64")
UNTYPED = ("b8", "b16", "b32", "b64")
INTEGERS = SIGNED + UNSIGNED + UNTYPED


def held_as(kind: str) -> str:
    """The C++ type of machine.h. A type that C++ lacks, such as f16, is held as its bits."""
    if kind == "pred":
        return "bool"
    return kind if kind in (*SIGNED, "f32", "f64") else f"u{BITS[kind]}"


def size(kind: str) -> int:
    return max(1, BITS[kind] // 8)


def reinterpreted(value: str, source: str, target: str) -> str:
    """A C++ expression of one PTX type as another. Its bits are kept, and cut off or extended to fit."""
    old, new = held_as(source), held_as(target)
    if old == new:
        return value
    if old.startswith("f"):
        value = f"BITS(u{BITS[source]}, {value})"
    if new.startswith("f"):
        return f"BITS({new}, u{BITS[target]}({value}))"
    return f"{new}({value})"
