"""Arithmetic on f32 and f64."""

from harness.ptx import packed
from harness.ptx.operation import Operation, instruction

ROUNDINGS = ("rn", "rz", "rm", "rp")
OPERAND_COUNTS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "sqrt": 1, "min": 2, "max": 2}
_PLAIN = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}"}
_PLAIN |= {"fma": "__builtin_fma{f}({}, {}, {})", "sqrt": "__builtin_sqrt{f}({})"}
_APPROXIMATIONS = {"div_full_f32", "rcp_approx_f64", "rsqrt_approx_f64"}  # of approximate.h
_APPROXIMATIONS |= {
    f"{name}_approx_f32" for name in ("div", "rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2", "tanh")
}
_CLASSES = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0})",
    "number": "!__builtin_isnan({0})",
    "notanumber": "__builtin_isnan({0})",
    "normal": "__builtin_isnormal({0}) || {0} == 0",
    "subnormal": "__builtin_fpclassify(0, 0, 0, 1, 0, {0})",
}


def modifiers(op: Operation, *flags: str, rounding: str | None = None) -> str:
    """The parameter `M` of narrow.h: a rounding, and those of these flags that the instruction has."""
    return " | ".join(f"modifier::{name}" for name in (rounding or "rn", *filter(op.flag, flags)))


def computed(name: str, kind: str, how: str, *operands: str) -> str:
    """An expression for one of floats.h's `Arithmetic`, with the modifiers `how`."""
    if how == "modifier::rn" and name in _PLAIN:
        return _PLAIN[name].format(*operands, f="f" if kind == "f32" else "")
    return f"{kind}_arithmetic<Arithmetic::{name}, {how}>({', '.join(operands)})"


def _single_only(op: Operation, *flags: str) -> tuple[str, ...]:
    return () if op.type == "f64" else flags


@instruction("add", "sub", "mul", "fma", "mad", types=("f32", "f64", "f32x2"))
def arithmetic(op: Operation) -> str:
    name, kind = "fma" if op.name == "mad" else op.name, packed.lane_type(op.type)
    rounding = op.required(*ROUNDINGS) if name == "fma" else op.choice(*ROUNDINGS)
    how, count = modifiers(op, *_single_only(op, "ftz", "sat"), rounding=rounding), OPERAND_COUNTS[name]
    if op.types[1:] in (["f16"], ["bf16"]) and op.type == "f32":  # all operands but the last are narrow
        narrow = (f"widened<{op.types[1].upper()}>({op.get(at, op.types[1])})" for at in range(1, count))
        return op.set(0, computed(name, kind, how, *narrow, op.get(count)))
    return packed.set_each(op, count, lambda *operands: computed(name, kind, how, *operands))


@instruction("div", "rcp", "sqrt", types=("f32", "f64"))
def divide_or_root(op: Operation) -> str:
    if method := op.choice("approx", "full"):
        return _approximated(op, method)
    how = modifiers(op, *_single_only(op, "ftz"), rounding=op.required(*ROUNDINGS))
    if op.name == "rcp":
        return op.set(0, computed("div", op.type, how, "1", op.get(1)))
    return op.set(0, computed(op.name, op.type, how, *map(op.get, range(1, 1 + OPERAND_COUNTS[op.name]))))


@instruction("rsqrt", "sin", "cos", "lg2", "ex2", "tanh", types=("f32", "f64"))
def transcendental(op: Operation) -> str:
    return _approximated(op, op.required("approx"))


def _approximated(op: Operation, method: str) -> str:
    function, flushes = f"{op.name}_{method}_{op.type}", op.flag("ftz")
    if function not in _APPROXIMATIONS:
        raise op.unsupported()
    operands = ", ".join(map(op.get, (1, 2) if op.name == "div" else (1,)))
    return op.set(0, f"{function}<{'true' if flushes else 'false'}>({operands})")


@instruction("min", "max", types=("f32", "f64"))
def extreme(op: Operation) -> str:
    how = modifiers(op, *_single_only(op, "ftz", "NaN", "abs", "xorsign"))
    result = computed(op.name, op.type, how, op.get(1), op.get(2))
    return op.set(0, computed(op.name, op.type, how, result, op.get(3)) if len(op.operands) > 3 else result)


@instruction("abs", "neg", types=("f32", "f64"))
def change_sign(op: Operation) -> str:
    value = f"flushed({op.get(1)})" if op.type == "f32" and op.flag("ftz") else op.get(1)
    return op.set(0, f"-{value}" if op.name == "neg" else f"__builtin_fabs{'f' if op.type == 'f32' else ''}({value})")


@instruction("copysign", types=("f32", "f64"))
def copy_sign(op: Operation) -> str:
    return op.set(0, f"__builtin_copysign{'f' if op.type == 'f32' else ''}({op.get(2)}, {op.get(1)})")


@instruction("testp", types=("f32", "f64"))
def classify(op: Operation) -> str:
    return op.set(0, _CLASSES[op.required(*_CLASSES)].format(op.get(1)), "pred")
