"""Atomic updates. Each thread updates memory of its own, so the order of the threads does not matter."""

from dataclasses import replace

from ptx_probes._tables import (
    BF16,
    F16,
    F32,
    F64,
    float_rows,
    integer_rows,
    paired,
    same_bits,
    same_or_nan,
    spelt,
    table,
)

_IN_SHARED = ".reg .b32 own; mov.u32 own, %tid.x; mov.u64 at, dynamic; mad.wide.u32 at, own, 16, at"
_PLACES = {  # by the state space of the accesses
    "global": (".global", "mov.u64 at, result"),
    "shared": (".shared", _IN_SHARED),
    "generic global": ("", "cvta.global.u64 at, result"),
    "generic shared": ("", f"{_IN_SHARED}; cvta.shared.u64 at, at"),
}


def _updates(name, bits, places, patterns, rows, agree=same_bits):
    """Memory holds `a` before each. The result is what it holds then, unless `old` is another value than `a`."""
    forms = [
        f".reg .b# old; {where}; st.S.b# [at], a#; mov.b# old, a#; {update}; ld.S.b# d#, [at]; "
        "setp.ne.b# dp, old, a#; @dp mov.b# d#, 0x1234".replace(".S", space).replace("#", str(bits))
        for space, where in map(_PLACES.get, places)
        for update in spelt(*patterns)
    ]
    return replace(table(name, forms, rows, agree), shared=32 * 16)


def _halves(name, kind):
    yield _updates(name, 16, _BOTH, [f"atom.S.add.noftz.{name} old, [at], b16"], float_rows(kind))
    patterns = [f"atom.S.add.noftz.{name}x2 old, [at], b32", f"red.S.add.noftz.{name}x2 [at], b32"]
    yield _updates(f"{name}x2", 32, _BOTH, patterns, paired(float_rows(kind), 16))
    split = ".reg .b{0} x, y, u, v; mov.b64 {{x, y}}, b64".format
    patterns = [
        f"{split(32)}; atom.S.{{add|min|max}}.noftz.v2.{name}x2 {{u, v}}, [at], {{x, y}}; mov.b64 old, {{u, v}}",
        f".reg .b16 x<4>; mov.b64 {{x0, x1, x2, x3}}, b64; red.S.add.noftz.v4.{name} [at], {{x0, x1, x2, x3}}",
    ]
    yield _updates(f"vectors of {name}", 64, ["global"], patterns, paired(paired(float_rows(kind), 16), 32))


_BOTH = ("global", "shared")
_INTEGERS = [
    "atom.S.{add.u|min.u|min.s|max.u|max.s|and.b|or.b|xor.b|exch.b}# old, [at], b#",
    "atom.S.cas.b# old, [at], b#, c#",
    "red.release.gpu.S.{add.u|max.s}# [at], b#",
]
_COUNTERS = ["atom.acq_rel.cta.S.{inc|dec}.u32 old, [at], b32", "red.S.{inc|dec}.u32 [at], b32"]
_VECTOR = ".reg .b32 x, y, u, v; mov.b64 {x, y}, b64; atom.S.add.v2.f32 {u, v}, [at], {x, y}; mov.b64 old, {u, v}"
_WIDEST = [
    f".reg .b128 x, y, z; .reg .b64 u, v; {_IN_SHARED}; st.shared.v2.b64 [at], {{a64, a64}}; "
    f"mov.b128 x, {{a64, b64}}; mov.b128 y, {{c64, e64}}; atom.shared.{update}; {result}; mad.lo.u64 d64, u, 3, v"
    for update in ("cas.b128 z, [at], x, y", "exch.b128 z, [at], y")
    for result in ("mov.b128 {u, v}, z", "ld.shared.v2.b64 {u, v}, [at]")
]


def _same_pairs(form, cpu, gpu):
    return same_or_nan(F32)(form, cpu.view("u4"), gpu.view("u4"))


PROBES = [
    _updates("16 bits", 16, _BOTH, ["atom.S.cas.b16 old, [at], b16, c16"], integer_rows(16)[:64]),
    _updates("32 bits", 32, _BOTH, _INTEGERS + _COUNTERS, integer_rows(32)[:64]),
    _updates("64 bits", 64, _BOTH, _INTEGERS, integer_rows(64)[:64]),
    replace(table("128 bits", _WIDEST, integer_rows(64)[:64]), shared=32 * 16),
    _updates(
        "f32",
        32,
        _PLACES,
        ["atom.S.add.f32 old, [at], b32", "red.S.add.f32 [at], b32"],
        float_rows(F32),
        same_or_nan(F32),
    ),
    _updates("f64", 64, _BOTH, ["atom.S.add.f64 old, [at], b64"], float_rows(F64), same_or_nan(F64)),
    _updates("vectors of f32", 64, ["global"], [_VECTOR], paired(float_rows(F32), 32), _same_pairs),
    *_halves("f16", F16),
    *_halves("bf16", BF16),
]
