"""The approximate instructions, to within their documented errors."""

from ptx_probes import _tables
from ptx_probes._tables import BF16, F16, F32, F64, float_edges, float_rows, floats, near, paired, singly, spelt, table


def _arguments(kind, *around):
    return singly(float_edges(kind) + floats(kind, 2 * _tables.RANDOM_ROWS, around))


def _halves(name, kind, flush):
    rows, opcodes = _arguments(kind, -14, -4, 0, 2, 4, 6, -kind.bias), f"{{tanh.approx|ex2.approx{flush}}}"
    yield table(name, spelt(f"{opcodes}.{name} d16, a16"), rows, near(kind, 2))
    yield table(f"{name}x2", spelt(f"{opcodes}.{name}x2 d32, a32"), paired(rows, 16), near(kind, 2))


_FLUSH = "{|.ftz}"
_ANY, _MODERATE = _arguments(F32), _arguments(F32, -127, -20, -3, 0, 3, 6, 7)

PROBES = [
    table("quotients", spelt(f"div.{{approx|full}}{_FLUSH}.f32 d32, a32, b32"), float_rows(F32), near(F32, 2)),
    table("roots", spelt(f"{{rcp|sqrt|rsqrt}}.approx{_FLUSH}.f32 d32, a32"), _ANY, near(F32, 2)),
    table("logarithms", spelt(f"lg2.approx{_FLUSH}.f32 d32, a32"), _ANY, near(F32, 2, 2**-22)),
    table("powers", spelt(f"ex2.approx{_FLUSH}.f32 d32, a32"), _MODERATE, near(F32, 2)),
    table("tanh", ["tanh.approx.f32 d32, a32"], _MODERATE, near(F32, 2**13)),
    table(
        "angles",
        spelt(f"{{sin|cos}}.approx{_FLUSH}.f32 d32, a32"),
        _arguments(F32, -127, -20, -3, 0, 3, 10, 20, 40),
        near(F32, 0, 2**-20),
    ),
    table("f64", ["rsqrt.approx.f64 d64, a64"], _arguments(F64), near(F64, 2)),
    table("upper half of f64", spelt("{rcp|rsqrt}.approx.ftz.f64 d64, a64"), _arguments(F64), near(F64, 2**33)),
    *_halves("f16", F16, ""),
    *_halves("bf16", BF16, ".ftz"),
]
