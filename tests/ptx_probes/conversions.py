"""Conversions between types."""

from ptx_probes import _tables
from ptx_probes._tables import (
    BF16,
    F16,
    F32,
    F64,
    float_edges,
    floats,
    integers,
    paired,
    same_or_nan,
    singly,
    spelt,
    table,
)

_ROUNDINGS, _TO_INTEGRAL = "{rn|rz|rm|rp}", "{rni|rzi|rmi|rpi}"
_INTEGERS = "{u8 d16|s8 d32|u16 d32|s16 d16|u32 d32|s32 d32|u64 d64|s64 d64}"
_LIMITS = (-1, 0, 1, 7, 8, 15, 16, 31, 32, 63, 64)  # the exponents at which rounding to an integer changes
_NARROW_LIMITS = (-133, -126, -25, -15, -10, -7, 0, 8, 15, 127)


def _forms(source, operand, *patterns):
    """A pattern such as `rn.f16 d16` leaves out the source."""
    return [
        "cvt.{}.{source} {}, {operand}".format(*form.split(), source=source, operand=operand)
        for form in spelt(*patterns)
    ]


def _floats(kind, around):
    around = [exponent for exponent in around if abs(exponent) <= kind.bias + 7]
    powers = [kind.power(each) + step for each in around if abs(each) < kind.bias for step in (-1, 0)]
    signalling = kind.power(kind.bias + 1) | 1 << kind.bits - 1 | 1
    return singly([*float_edges(kind), signalling, *powers, *floats(kind, _tables.RANDOM_ROWS * 3 // 2, around)])


def _from_integers(bits):
    edges = [value % 2**bits for power in (7, 8, 15, 16, 24, 31, 32, 53, 63) for value in (2**power, ~(2**power))]
    forms, operand = [], f"a{max(16, bits)}"
    for source in (f"u{bits}", f"s{bits}"):
        forms += _forms(source, operand, _INTEGERS, "rn.{f16 d16|f32 d32|f64 d64}")
        forms += _forms(source, operand, "sat.s8 d16" if source[0] == "u" else "sat.u8 d16")
        if bits > 8:
            forms += _forms(source, operand, "{rz|rm|rp}.f16 d16", "{rn|rp}.bf16 d16")
        if bits > 16:
            forms += _forms(source, operand, "{rz|rm|rp}.f32 d32", "sat.{u16|s16} d16", "rn.sat.f32 d32")
        if bits > 32:
            forms += _forms(source, operand, "{rz|rm|rp}.f64 d64", "sat.{u32|s32} d32")
    forms += _forms(f"s{bits}", operand, "sat.u64 d64") + _forms(f"u{bits}", "a64", "u64 d64")
    return table(f"from {bits} bits", forms, singly([0, 1, 2**bits - 1, *edges, *integers(bits, _tables.RANDOM_ROWS)]))


def _to_integers(name, kind):
    results = "{u16 d16|s16 d16|u32 d32|s32 d32|u64 d64|s64 d64}" if kind == BF16 else _INTEGERS
    patterns = [f"rzi.{results}", "{rni|rmi|rpi}.s32 d32", "rni.{u32 d32|s64 d64}", "rpi.u16 d16"]
    if kind == F32:
        patterns.append("{rmi.ftz|rpi.ftz|rni.sat}.s32 d32")
    return table(f"{name} to integers", _forms(name, f"a{kind.bits}", *patterns), _floats(kind, _LIMITS))


def _to_integral(name, kind):
    patterns = [f"{_TO_INTEGRAL}.{name} d{kind.bits}", f"{name} d{kind.bits}"]
    if kind != BF16:
        patterns.append(f"{{sat|rni.sat}}.{name} d{kind.bits}")
    if kind == F32:
        patterns.append("{ftz|rpi.ftz|ftz.sat}.f32 d32")
    forms = _forms(name, f"a{kind.bits}", *patterns)
    return table(f"{name} to itself", forms, _floats(kind, (-1, 0, 1, kind.fraction_bits)), same_or_nan(kind))


_SPECIAL = "{rn|rz}{.relu|.satfinite|.relu.satfinite}"
_FROM_F32 = [
    *_forms("f32", "a32", f"{_ROUNDINGS}.{{f16|bf16}} d16", "{rn.sat|rp.ftz}.f16 d16", "rp.ftz.bf16 d16"),
    *_forms("f32", "a32", f"{_SPECIAL}.{{f16|bf16}} d16"),
    *_forms("f32", "a32", "{rna|rna.satfinite|rn|rz|rn.relu|rz.relu}.tf32 d32"),
    *_forms("f32", "a32, b32", "{rn|rz|rn.relu|rn.satfinite}.{f16x2|bf16x2} d32"),
    *_forms("f32", "a32, b32", "rn.satfinite{|.relu}.{e4m3x2|e5m2x2} d16"),
]
_PACKS = spelt(
    "cvt.pack.sat.{u16|s16}.s32 d32, a32, b32", "cvt.pack.sat.{u8|s8|u4|s4|u2|s2}.s32.b32 d32, a32, b32, c32"
)
_KINDS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64}
_NARROW = {name: _floats(kind, _NARROW_LIMITS) for name, kind in _KINDS.items()}
_NARROW["f64"] += singly([F64.power(-126) - 2**bit for bit in (27, 28, 29, 30)])  # just below f32's normal numbers


def _with_any_nan(source, result, pattern):
    forms = _forms(source, f"a{_KINDS[source].bits}", pattern)
    return table(f"{source} to {result}", forms, _NARROW[source], same_or_nan(_KINDS[result]))


PROBES = [
    *map(_from_integers, (8, 16, 32, 64)),
    *(_to_integers(name, kind) for name, kind in _KINDS.items()),
    *(_to_integral(name, kind) for name, kind in _KINDS.items()),
    table("from f32", _FROM_F32, _NARROW["f32"]),
    _with_any_nan("f32", "f64", "{f64|ftz.f64|sat.f64} d64"),
    _with_any_nan("f16", "f64", "f64 d64"),
    _with_any_nan("bf16", "f32", "ftz.f32 d32"),
    _with_any_nan("f64", "f32", "{rn|rz|rm|rp|rn.ftz|rp.ftz|rn.sat}.f32 d32"),
    _with_any_nan("f64", "f16", f"{_ROUNDINGS}.f16 d16"),
    _with_any_nan("f64", "bf16", f"{_ROUNDINGS}.bf16 d16"),
    table("from f16", _forms("f16", "a16", "{f32|ftz.f32|sat.f32} d32", "{rn|rz}.bf16 d16"), _NARROW["f16"]),
    table("from bf16", _forms("bf16", "a16", "f32 d32", "f64 d64", "{rn|rz}.f16 d16"), _NARROW["bf16"]),
    table("from f16x2", _forms("f16x2", "a32", "rn.satfinite{|.relu}.{e4m3x2|e5m2x2} d16"), paired(_NARROW["f16"], 16)),
    table(
        "from 8-bit floats",
        spelt("cvt.rn{|.relu}.f16x2.{e4m3x2|e5m2x2} d32, a16"),
        paired(singly(list(range(256))), 8),
    ),
    table("packs", _PACKS, singly([value % 2**32 for value in (*range(-10, 18), *integers(32, 100))])),
]
