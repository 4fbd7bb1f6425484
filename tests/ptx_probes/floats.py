"""Arithmetic and comparisons on f32 and f64."""

from ptx_probes._tables import F32, F64, float_rows, same_or_nan, spelt, table

COMPARISONS = "{eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan}"
_CLASSES = "{finite|infinite|number|notanumber|normal|subnormal}"

_SINGLE = spelt(
    "{add|sub|mul}{|.ftz|.sat|.rn.ftz.sat}.f32 d32, a32, b32",
    "{add|sub|mul|div}.{rn|rz|rm|rp}.f32 d32, a32, b32",
    "{add|mul|div}.{rn|rp}.ftz.f32 d32, a32, b32",
    "fma.{rn|rz|rm|rp}{|.ftz}.f32 d32, a32, b32, c32",
    "{mad.rn|fma.rn.sat|mad.rz.ftz.sat}.f32 d32, a32, b32, c32",
    "{rcp|sqrt}.{rn|rz|rm|rp|rn.ftz}.f32 d32, a32",
    "{abs|neg}{|.ftz}.f32 d32, a32",
    "add.f32 d32, a32, {0f3F800001|-1.5}",
)
_SINGLE_EXACT = spelt(
    "{min|max}{|.ftz|.NaN|.xorsign.abs|.ftz.NaN.xorsign.abs}.f32 d32, a32, b32",
    "copysign.f32 d32, a32, b32",
    f"testp.{_CLASSES}.f32 dp, a32",
    f"setp.{COMPARISONS}{{|.ftz}}.f32 dp, a32, b32",
    "setp.ltu.and.f32 dp|dq, a32, b32, !p",
    "set.le{|.ftz}.{u32|s32|f32}.f32 d32, a32, b32",
    "set.gt.{f16|bf16}.f32 d16, a32, b32",
    "slct{|.ftz}.b32.f32 d32, a32, b32, c32",
)
_DOUBLE = spelt(
    "{add|sub|mul}.f64 d64, a64, b64",
    "{add|mul|div}.{rn|rz|rm|rp}.f64 d64, a64, b64",
    "{fma.rn|fma.rz|fma.rm|fma.rp|mad.rn}.f64 d64, a64, b64, c64",
    "{rcp|sqrt}.{rn|rz|rm|rp}.f64 d64, a64",
    "{min|max|copysign|sub.rm}.f64 d64, a64, b64",
    "{abs|neg}.f64 d64, a64",
)
_DOUBLE_EXACT = spelt(
    f"testp.{_CLASSES}.f64 dp, a64", f"setp.{COMPARISONS}.f64 dp, a64, b64", "set.neu.or.f32.f64 d32, a64, b64, p"
)

PROBES = [
    table("f32", _SINGLE, float_rows(F32), same_or_nan(F32)),
    table("choices among f32", _SINGLE_EXACT, float_rows(F32)),
    table("f64", _DOUBLE, float_rows(F64), same_or_nan(F64)),
    table("choices among f64", _DOUBLE_EXACT, float_rows(F64)),
]
