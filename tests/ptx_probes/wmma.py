"""wmma. PTX does not say which lane holds which element, but kernels rely on it, so that is recorded too."""

import itertools

import numpy as np

from ptx_probes import Probe
from ptx_probes._matrices import CASES, bits_of, fill_shared, load, register_of, start, store, vector
from ptx_probes.mma import product

USUAL = (16, 16, 16), (32, 8, 16), (8, 32, 16)
# The shapes, the types of A and B, and those of the accumulators.
FORMS = (
    (USUAL, ("f16",), ("f16", "f32")),
    (USUAL, ("bf16",), ("f32",)),
    (USUAL, ("s8", "u8"), ("s32",)),
    ([(16, 16, 8)], ("tf32",), ("f32",)),
    ([(8, 8, 4)], ("f64",), ("f64",)),
    ([(8, 8, 32)], ("s4", "u4"), ("s32",)),
    ([(8, 8, 128)], ("b1",), ("s32",)),
)
ROOM = 4608
NUMBERED = np.arange(ROOM // 2, dtype="<u2")


def extent(matrix, shape):
    m, n, k = shape
    return {"a": (m, k), "b": (k, n)}.get(matrix, (m, n))


def registers(matrix, shape, kind):
    if kind == "f16" and matrix in "ab":
        return 8
    rows, columns = extent(matrix, shape)
    return rows * columns * bits_of(kind) // 32 // (64 if kind == "f64" else 32)


def transfer(matrix, shape, kind, layout, space):
    """In shared memory the rows are padded, and in global memory they have the stride that PTX assumes."""
    count, length = registers(matrix, shape, kind), extent(matrix, shape)[layout == "row"]
    form = f"{matrix}.sync.aligned.{layout}.m{shape[0]}n{shape[1]}k{shape[2]}{space}.{kind}"
    stride = "" if space == ".global" else f", {max(length, 128 // bits_of(kind)) + 128 // bits_of(kind)}"
    given = (NUMBERED.view(np.uint8) if bits_of(kind) > 8 else np.arange(ROOM) * 256 // 255).astype(np.uint8).tobytes()
    if matrix == "d":
        body = f"{start(0, 0)} {load('d', kind, count, 0)} wmma.store.{form} [%out], {vector('d', count)}{stride};"
        return Probe(f"wmma.store.{form}", body, given, 2048)
    body = f"""{start(0, 0)} {fill_shared(ROOM)} .reg .{register_of(kind)} %d<{count}>;
        wmma.load.{form} {vector("d", count)}, [{"%shared" if space == ".shared" else "%in"}]{stride};
        {store("d", kind, count)}
    """
    return Probe(f"wmma.load.{form}", body, given, 256 * count, shared=ROOM)


def transfers():
    seen = set()
    for shapes, inputs, accumulators in FORMS:
        for shape, matrix, layout in itertools.product(shapes, "abcd", ("row", "col")):
            for kind in inputs if matrix in "ab" else accumulators:
                if bits_of(kind) < 8 and (matrix, layout) not in (("a", "row"), ("b", "col")):
                    continue
                if (form := (matrix, shape, kind, layout)) not in seen:
                    seen.add(form)
                    yield transfer(*form, (".global", "", "" if matrix == "d" else ".shared")[len(seen) % 3])


def multiply(shape, kind, d, c, layouts="row.col", before="", after="", cases=CASES[:4]):
    types = f"{d}.{c}" if kind == "f16" else f"{d}.{kind}.{kind}.{c}"
    opcode = f"wmma.mma{before}.sync.aligned.{layouts}.m{shape[0]}n{shape[1]}k{shape[2]}.{types}{after}"
    kinds = d, kind, kind, c
    counts = [registers(matrix, shape, each) for matrix, each in zip("dabc", kinds, strict=True)]
    return product(opcode, kinds, counts, CASES[2:3] if d == "s32" else cases)


def products():
    for shapes, inputs, accumulators in FORMS[:-1]:
        for shape, kind, d, c in itertools.product(shapes, inputs, accumulators, accumulators):
            yield multiply(shape, kind, d, c, cases=CASES[:4] if shape[0] == shape[1] else CASES[:1])
            if d == "s32":
                yield multiply(shape, kind, d, c, after=".satfinite")
            if d == c and bits_of(kind) >= 8:
                yield multiply(shape, kind, d, c, "col.row", cases=CASES[:1])
    yield multiply((8, 8, 4), "f64", "f64", "f64", after=".rz")
    for operation in "and", "xor":
        yield multiply((8, 8, 128), "b1", "s32", "s32", before=f".{operation}.popc")


PROBES = [*transfers(), *products()]
