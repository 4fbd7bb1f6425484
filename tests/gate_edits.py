"""Edits to the files of `gate_support.py`, from which the scenarios of a gate are put together."""

from gate_support import KERNEL


def suite(old, new):
    return "suite.yaml", old, new


def kernel(old, new):
    return "kernel.cu", old, new


def work(amount):
    return suite("work: 100", f"work: {amount}")


def variant(key):
    return suite("    params", f"    {key}\n    params")


def reference(old, new):
    return "reference.py", old, new


REWRITTEN = kernel("FACTOR * x[i]", "fmaf(FACTOR - 1, x[i], x[i]) + (work < 0)")
A_LITTLE_WRONG = ("factor.cuh", "2", "2.002f")
THRICE = [("factor.cuh", "2", "3"), reference("2 * x", "3 * x")]
LOOSE = suite("args:\n", "tolerance: {rtol: 0.1}\nargs:\n")
NO_TAIL = kernel("i < n", "i < n / 64 * 64")
EVEN_CASE = suite("n: 70", "n: 64")
SECOND_OUTPUT = [
    kernel("float* y)", "float* y, float* z)"),
    kernel("    if (i", "    if (i < n) z[i] = x[i];\n    if (i"),
    suite("variants:", "  z: {dtype: float32, shape: n, role: out}\nvariants:"),
    suite("x, y]", "x, y, z]"),
    reference("2 * x", '{"y": 2 * x, "z": x}'),
]
RENAMED = [
    suite("  x: {", "  a: {"),
    suite("x, y]", "a, y]"),
    reference("(x):\n    return 2 * x", "(a):\n    return 2 * a"),
]
AXIS_RENAMED = [
    suite("n: 70", "m: 70"),
    suite("n: 128", "m: 128"),
    suite("n: int32", "m: int32"),
    suite("shape: n", "shape: m"),
    suite("(n,", "(m,"),
    suite("[n,", "[m,"),
]
SCALED = [
    kernel("float* y)", "float* y, float scale)"),
    kernel("FACTOR * x[i]", "FACTOR * scale * x[i]"),
    suite("x, y]", "x, y, scale]"),
    reference("(x):\n    return", "(x, scale):\n    return scale *"),
    suite("70}", "70, scale: [0.5, 1]}"),
    suite("128}", "128, scale: [0.5, 1]}"),
]
TEMPLATE = [
    kernel('extern "C" ', "template <class T> "),
    kernel("float*", "T*"),
    suite("kernel: twice", 'kernel: "twice<{t}>"'),
    suite("float32", "t"),
]
NEW_AXIS = [suite("70}", "70, layout: rows}"), suite("128}", "128, layout: rows}")]
OTHER = [
    kernel("", KERNEL.partition("\n")[2].replace("twice", "again").replace("FACTOR *", "2.0f *")),
    suite("", "  other: {params: {block: 64}, let: {work: 100}, launch: {<<: *launch, kernel: again}}\n"),
]
UNREADABLE, READABLE = suite("variants", "varients"), suite("varients", "variants")
CALL = [
    suite("", "  python: {call: call.py:run}\n"),
    ("call.py", "", "def run(x):\n    return 2 * x\n"),
]
CALL_RENAMED = [*RENAMED, ("call.py", "x", "a")]
NEEDS_AMPERE = kernel("#include", "#if __CUDA_ARCH__ < 800\n#error needs Ampere\n#endif\n#include")
