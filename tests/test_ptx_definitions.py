"""The scalar instructions that no recording can cover: those of sm_100 and later, and those that are refused."""

import ml_dtypes
import numpy as np
import pytest
from ptx_probes import Probe, load_on_cpu, module_of, run_on_cpu
from ptx_probes._tables import F16, F32, floats, singly, table

from harness.ptx.translate import translate

_MINIFLOATS = {"e2m1": ml_dtypes.float4_e2m1fn, "e2m3": ml_dtypes.float6_e2m3fn, "e3m2": ml_dtypes.float6_e3m2fn}


def defined(rows, results):
    """A probe of the forms that are the keys, and the output that the values make."""
    output = np.concatenate([each.view(np.uint8) for each in results.values()])
    return table("", list(results), [tuple(map(int, row)) for row in rows]), output


def arithmetic():
    rows = np.array(floats(F32, 4 * 64, around=[0]), "u8").reshape(-1, 4)
    a, b, c, _ = (column.astype("u4").view("f4") for column in rows.T)
    fused = np.stack([a * c.astype("f8") + a, b * a.astype("f8") + b], 1)
    pairs = ".reg .b64 x, y; mov.b64 x, {a32, b32}; mov.b64 y, {c32, a32}"
    return defined(
        rows,
        {
            f"{pairs}; sub.rn.f32x2 d64, x, y": np.stack([a - c, b - a], 1).ravel(),
            f"{pairs}; fma.rn.ftz.f32x2 d64, x, y, x": fused.astype("f4").ravel(),
            "min.f32 d32, a32, b32, c32": np.min([a, b, c], 0),
            "max.abs.f32 d32, a32, b32, c32": np.abs([a, b, c]).max(0),
            "redux.sync.max.abs.f32 d32, a32, -1": abs(a).reshape(-1, 32).max(1).repeat(32),
            "redux.sync.min.NaN.f32 d32, a32, -1": a.reshape(-1, 32).min(1).repeat(32),
        },
    )


def mixed_precision():
    halves, singles = np.array(floats(F16, 64, around=[0]), "u2"), np.array(floats(F32, 32, around=[0]), "u4")
    (a, b), c = halves.view("f2").astype("f4").reshape(2, 32), singles.view("f4")
    rows = zip(halves[:32], halves[32:], singles, singles, strict=True)
    return defined(rows, {"sub.f32.f16 d32, a16, c32": a - c, "fma.rn.f32.f16 d32, a16, b16, c32": a * b + c})


def to_minifloats():
    rows = np.array(singly([0x7F800000, 0x7FC00000, *floats(F32, 254, around=[-4, -1, 2, 4])]), "u4")
    values, results = rows.view("f4")[:, :2], {}
    for name, kind in _MINIFLOATS.items():
        largest = float(ml_dtypes.finfo(kind).max)
        high, low = np.nan_to_num(values, nan=largest).clip(-largest, largest).astype(kind).view("u1").astype("u2").T
        results[f"cvt.rn.satfinite.{name}x2.f32 d16, a32, b32"] = low | high << (4 if name == "e2m1" else 8)
    return defined(rows, results)


def from_minifloats():
    codes, results = np.arange(64, dtype="u1"), {}
    for name, kind in _MINIFLOATS.items():
        lanes = np.stack([codes & 15, codes >> 4] if name == "e2m1" else [codes, 63 - codes], 1)
        results[f"cvt.rn.f16x2.{name}x2 d32, a16"] = lanes.view(kind).astype("f2").ravel()
    return defined([(code | 63 - code << 8, 0, 0, 0) for code in range(64)], results)


def scales():
    values = np.array([0, 2.0**-127, 1.5 * 2.0**-127, 1, -1.25, 3e38, np.inf, np.nan] * 4, "f4")
    codes = np.array([0, 1, 127, 130, 254, 255, 126, 2] * 4, "u1")
    widened = np.where(codes == 255, 0x7FFF, np.maximum(codes.astype("u2") << 7, 0x40)).astype("u4")
    return defined(
        [(value, 0, code, 0) for value, code in zip(values.view("u4"), codes, strict=True)],
        {
            "cvt.rz.ue8m0x2.f32 d16, b32, a32": np.array([0, 0, 0, 127, 127, 254, 255, 255] * 4, "u2"),
            "cvt.rp.satfinite.ue8m0x2.f32 d16, b32, a32": np.array([0, 0, 1, 127, 128, 254, 254, 255] * 4, "u2"),
            "shr.b32 b32, a32, 16; cvt.rp.ue8m0x2.bf16x2 d16, b32": np.array(
                [0, 0, 1, 127, 128, 255, 255, 255] * 4, "u2"
            ),
            "cvt.rn.bf16x2.ue8m0x2 d32, c16": widened | 0x40 << 16,
        },
    )


def test_the_instructions_of_later_gpus_follow_their_definitions():
    cases = [make() for make in (arithmetic, mixed_precision, to_minifloats, from_minifloats, scales)]
    program = load_on_cpu([probe for probe, _ in cases])
    for probe, expected in cases:
        probe.compare(run_on_cpu(probe, program), expected)


def test_a_division_that_would_trap_on_the_host_does_not():
    forms = ["div.s32 d32, a32, b32", "rem.s32 d32, a32, b32", "div.u64 d64, a64, c64", "rem.s32 d32, a32, c32"]
    output = run_on_cpu(table("", forms, [(2**31, 2**32 - 1, 0, 0)] * 32))
    assert output[:256].view("u4").tolist() == [2**31] * 32 + [0] * 32


@pytest.mark.parametrize(
    "instruction",
    [
        "add.f32.f64 x, x, x",
        "add.sat.u32 x, x, x",
        "fma.f32 x, x, x, x",
        "fma.rn.oob.f16x2 x, x, x, x",
        "sin.approx.f64 x, x",
        "mul.wide.u64 x, x, x",
        "cvt.u32 x, x",
        "cvt.s32.f32 x, x",
        "cvt.rs.f16x2.f32 x, x, x, x",
        "set.eq.f64.s32 x, x, x",
        "lop3.b32 x, x, x, x, x",
        "atom.add.v2.f32 x, [x], x",
        "vadd.u32.u32.u32.min x, x, x, x",
        "vadd.u32.u32.u32 x.h1, x, x, x",
        "vadd4.u32.u32.u32 x, x.b10, x, x",
        "min.f32 x, x",
    ],
)
def test_a_form_without_a_translation_is_refused_by_name(instruction):
    module = module_of([Probe("", f".reg .b32 x; {instruction};", b"", 0)])
    assert translate(module, None, str).unsupported == (f"the instruction {instruction.split()[0]}",)
