"""mma, dense and sparse, and the instructions that move its fragments."""

import itertools

import numpy as np

from ptx_probes import Probe
from ptx_probes import _matrices as matrices
from ptx_probes._matrices import CASES, bits_of, elements, fill_shared, load, random, start, store, vector


def product(opcode, kinds, counts, cases, selector=None):
    """`kinds` and `counts` give the type and the number of registers of D, A, B and C."""
    sizes = [count * 32 * (8 if kind == "f64" else 4) for kind, count in zip(kinds, counts, strict=True)]
    offsets = np.cumsum([0, *sizes[1:]])
    body, given = start(offsets[3] + 128, sizes[0]), []
    for name, kind, count, offset in zip("abc", kinds[1:], counts[1:], offsets, strict=False):
        body += load(name, kind, count, offset)
    operands = [vector(name, count) for name, count in zip("dabc", counts, strict=True)]
    if selector is not None:
        body += load("e", "b32", 1, offsets[3])
        operands += ["%e0", str(selector)]
    body += f".reg .{matrices.register_of(kinds[0])} %d<{counts[0]}>; {opcode} {', '.join(operands)};\n"
    for number, case in enumerate(cases):
        for at in (1, 2, 3):
            given.append(elements((opcode, number, at), kinds[at], sizes[at], case, kinds[3], at == 3))
        given.append(matrices.metadata((opcode, number), kinds[1], 32, "ordered" in opcode))
    body += store("d", kinds[0], counts[0])
    name = opcode if selector is None else f"{opcode} {selector}"
    return Probe(name, body, np.concatenate(given).tobytes(), sizes[0] * len(cases), grid=len(cases))


def mma(m, k, d, a, b, before="", after="", sparse="", selector=None):
    width = 64 if a == "f64" else 32
    elements_of = (m * 8, m * k // (2 if sparse else 1), 8 * k, m * 8)
    counts = [count * bits_of(kind) // 32 // width for count, kind in zip(elements_of, (d, a, b, d), strict=True)]
    opcode = f"mma{sparse}.sync.aligned.m{m}n8k{k}.row.col{before}.{d}.{a}.{b}.{d}{after}"
    return product(opcode, (d, a, b, d), counts, CASES[2:3] if d == "s32" else CASES, selector)


def dense():
    for k, d in itertools.product((8, 16), ("f16", "f32")):
        yield mma(16, k, d, "f16", "f16")
    for k, kind in (8, "bf16"), (16, "bf16"), (4, "tf32"), (8, "tf32"):
        yield mma(16, k, "f32", kind, kind)
    for k, d, a, b in itertools.product((16, 32), ("f16", "f32"), ("e4m3", "e5m2"), ("e4m3", "e5m2")):
        yield mma(16, k, d, a, b)
    for m, k in (8, 4), (16, 4), (16, 8), (16, 16):
        yield mma(m, k, "f64", "f64", "f64")
    for rounding in ".rn", ".rz", ".rm", ".rp":
        yield mma(8, 4, "f64", "f64", "f64", after=rounding)
    for bits, (m, k), a, b in itertools.product((8, 4), ((8, 128), (16, 128), (16, 256)), "su", "su"):
        for saturation in "", ".satfinite":
            yield mma(m, k // bits, "s32", f"{a}{bits}", f"{b}{bits}", saturation)
    for (m, k), operation in itertools.product(((8, 128), (16, 128), (16, 256)), ("and", "xor")):
        yield mma(m, k, "s32", "b1", "b1", after=f".{operation}.popc")


def by_quad_pairs():
    accumulators = ("f16", "f16"), ("f32", "f16"), ("f32", "f32")
    for (d, c), a, b in itertools.product(accumulators, ("row", "col"), ("row", "col")):
        opcode = f"mma.sync.aligned.m8n8k4.{a}.{b}.{d}.f16.f16.{c}"
        counts = bits_of(d) // 4, 2, 2, bits_of(c) // 4
        yield product(opcode, (d, "f16", "f16", c), counts, CASES if (a, b) == ("row", "col") else CASES[:1])


def sparse():
    ordered = ".sp::ordered_metadata"
    for d, kind in ("f16", "f16"), ("f32", "f16"), ("f32", "bf16"), ("f32", "tf32"):
        k = 256 // bits_of(kind)
        yield mma(16, k, d, kind, kind, sparse=".sp", selector=1 if kind == "f16" else 2)
        yield mma(16, k, d, kind, kind, sparse=ordered, selector=0 if kind == "f16" else 3)
        yield mma(16, 2 * k, d, kind, kind, sparse=".sp", selector=0)
        yield mma(16, 2 * k, d, kind, kind, sparse=ordered, selector=1)
    for bits, (a, b, saturation) in itertools.product((8, 4), (("s", "u", ""), ("u", "s", ".satfinite"))):
        for k, selector in (256, 0), (256, 1), (512, 0):
            yield mma(16, k // bits, "s32", f"{a}{bits}", f"{b}{bits}", saturation, sparse=ordered, selector=selector)
    for a, b in ("e4m3", "e5m2"), ("e5m2", "e4m3"):
        yield mma(16, 64, "f32", a, b, sparse=ordered, selector=0)


def moves():
    given = random("moves", 128).tobytes()
    # Each lane names another row.
    begin = f"""{start(0, 0)} {fill_shared(1024)}
        .reg .b32 %row; .reg .b64 %generic;
        mad.lo.u32 %row, %thread, 11, 5; and.b32 %row, %row, 63; mad.lo.u32 %row, %row, 16, %shared;
        cvt.u64.u32 %generic, %row; cvta.shared.u64 %generic, %generic;
    """
    for count, transposed, space in itertools.product((1, 2, 4), ("", ".trans"), (".shared", "")):
        form, address = f"sync.aligned.m8n8.x{count}{transposed}{space}.b16", "[%row]" if space else "[%generic]"
        body = f"{begin} .reg .b32 %d<4>; ldmatrix.{form} {vector('d', count)}, {address}; {store('d', 'b32', count)}"
        yield Probe(f"ldmatrix.{form}", body, given, 128 * count, shared=1024)
        body = f"""{begin} {load("a", "b32", count, 0)}
            stmatrix.{form} {address}, {vector("a", count)};
            bar.sync 0; .reg .b32 %d<8>; mad.lo.u32 %row, %thread, 32, %shared;
            ld.shared.v4.b32 {{%d0, %d1, %d2, %d3}}, [%row]; ld.shared.v4.b32 {{%d4, %d5, %d6, %d7}}, [%row+16];
            {store("d", "b32", 8)}
        """
        yield Probe(f"stmatrix.{form}", body, given, 1024, shared=1024)
    move = "movmatrix.sync.aligned.m8n8.trans.b16 %a0, %a0;"
    yield Probe("movmatrix", f"{start(0, 0)} {load('a', 'b32', 1, 0)} {move} {store('a', 'b32', 1)}", given, 128)


PROBES = [*dense(), *by_quad_pairs(), *sparse(), *moves()]
