"""Comparisons of numbers of any type."""

from harness.ptx import packed, types
from harness.ptx.instructions.floats import modifiers
from harness.ptx.instructions.halves import HALVES
from harness.ptx.operation import Operation, instruction

ORDERINGS = {"eq": "{} == {}", "ne": "{} != {}", "lt": "{} < {}", "le": "{} <= {}", "gt": "{} > {}", "ge": "{} >= {}"}
_OF_UNSIGNED = ORDERINGS | {"lo": "{} < {}", "ls": "{} <= {}", "hi": "{} > {}", "hs": "{} >= {}"}
_OF_FLOATS = ORDERINGS | {
    "ne": "__builtin_islessgreater({}, {})",
    "equ": "!__builtin_islessgreater({}, {})",
    "neu": "{} != {}",
    "ltu": "!({} >= {})",
    "leu": "!({} > {})",
    "gtu": "!({} <= {})",
    "geu": "!({} < {})",
    "num": "!__builtin_isunordered({}, {})",
    "nan": "__builtin_isunordered({}, {})",
}
_CONNECTIVES = {"and": "&", "or": "|", "xor": "^"}
_COMPARABLE = (*types.INTEGERS, "f32", "f64", *HALVES)
_TRUE = {"u16": "-1", "s16": "-1", "u32": "-1", "s32": "-1", "f32": "1", "f16": "0x3c00", "bf16": "0x3f80"}


def _outcomes(op: Operation, kind: str) -> list[str]:
    """For each lane of operands 1 and 2, whether the comparison holds."""
    if kind not in _COMPARABLE:
        raise op.unsupported()
    table = ORDERINGS if kind in types.SIGNED else _OF_UNSIGNED if kind in types.INTEGERS else _OF_FLOATS
    comparison, value = table[op.required(*table)], "{}"
    if kind in HALVES:
        value = f"half_value<{packed.lane_type(kind).upper()}, {modifiers(op, 'ftz')}>({{}})"
    elif kind == "f32" and op.flag("ftz"):
        value = "flushed({})"
    pairs = zip(packed.lanes(op, 1, kind), packed.lanes(op, 2, kind), strict=True)
    return [comparison.format(f"({value.format(a)})", f"({value.format(b)})") for a, b in pairs]


def _connected(op: Operation, outcomes: list[str]) -> list[str]:
    if connective := op.choice(*_CONNECTIVES):
        return [f"bool({each}) {_CONNECTIVES[connective]} {op.get(3, 'pred')}" for each in outcomes]
    return outcomes


@instruction("setp")
def set_predicate(op: Operation) -> str:
    """In `p|q`, q is for the upper lane, or else for the opposite comparison."""
    (p, q), outcomes = op.pair(0), _outcomes(op, op.type)
    first, second, *_ = _connected(op, [*outcomes, f"!({outcomes[0]})"])
    if op.text(q) == "_":
        return op.set(p, first, "pred")
    return f"bool p = {first}, q = {second}; {op.set(p, 'p', 'pred')} {op.set(q, 'q', 'pred')}"


@instruction("set")
def set_number(op: Operation) -> str:
    outcomes, lane = _connected(op, _outcomes(op, op.type_at(1))), packed.lane_type(op.type)
    if len(outcomes) == 2 and lane in ("u32", "s32"):
        lane = "u16"
    if lane not in _TRUE or types.BITS[lane] * len(outcomes) != types.BITS[op.type]:
        raise op.unsupported()
    return op.set(0, packed.joined([f"({each}) ? {_TRUE[lane]} : 0" for each in outcomes], lane))


@instruction("slct")
def select_by_sign(op: Operation) -> str:
    if (kind := op.type_at(1)) not in ("s32", "f32"):
        raise op.unsupported()
    sign = f"flushed({op.get(3, kind)})" if kind == "f32" and op.flag("ftz") else op.get(3, kind)
    return op.set(0, f"{sign} >= 0 ? {op.get(1)} : {op.get(2)}")
