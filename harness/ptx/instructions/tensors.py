"""The tensor memory accelerator (TMA) in tile mode, and the instructions that edit its descriptors, the tensor maps."""

from typing import NamedTuple

from harness.ptx.instructions.bulk import ON_MBARRIER, SHARED_SPACES, recipients, reduction
from harness.ptx.instructions.memory import address_in
from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Address

_RANKS = ("1d", "2d", "3d", "4d", "5d")


@instruction("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
def copy(op: Operation) -> str:
    op.ignore("L2::cache_hint", "cta_group::1")
    op.flag("tile")
    rank = _RANKS.index(op.required(*_RANKS)) + 1
    if op.required("global", *SHARED_SPACES) == "global":
        op.required("shared::cta")
        op.required("bulk_group")
        return f"store_box(thread, {op.site}, {_box(op, 0, rank)}, {op.address(1)}, {reduction(op)});"
    op.required("global")
    op.required(ON_MBARRIER)
    return f"load_box(thread, {op.site}, {_box(op, 1, rank)}, {op.address(0)}, {recipients(op, 2)});"


def _box(op: Operation, which: int, rank: int) -> str:
    """The `BoxAt` of tensors.h, from `[map, {x, y}]`."""
    operand = op.operand(which)
    if not isinstance(operand, Address) or len(operand.rest) != 1 or len(op.elements(operand.rest[0])) != rank:
        raise op.unsupported()
    corner = ", ".join(op.get(each, "s32") for each in op.elements(operand.rest[0]))
    return f"{{{op.address(which)}, {rank}, {{{corner}}}}}"


class _Field(NamedTuple):
    name: str  # in tensors.h
    value: str = "value"
    dimensions: int = 0  # for how many a map has it


_FIELDS = {
    "global_address": (_Field("MAP_ADDRESS_LOW"), _Field("MAP_ADDRESS_HIGH", "value >> 32")),
    "rank": (_Field("MAP_RANK"),),
    "box_dim": (_Field("MAP_BOX", "value - 1", 5),),
    "global_dim": (_Field("MAP_EXTENT", "value - 1", 5),),
    "global_stride": (_Field("MAP_STRIDE_LOW", "value >> 4", 4), _Field("MAP_STRIDE_HIGH", "value >> 36", 4)),
    "element_stride": (_Field("MAP_STEP", "value - 1", 5),),
    "interleave_layout": (_Field("MAP_INTERLEAVE"),),
    "swizzle_mode": (_Field("MAP_SWIZZLE"), _Field("MAP_SWIZZLE_96", "value >> 2")),
    "swizzle_atomicity": (_Field("MAP_ATOMICITY"),),
    "fill_mode": (_Field("MAP_FILLS_NAN"),),
}
_FIRST_TF32 = 11  # it and the next are f32 and f32.ftz, with a flag


@instruction("tensormap.replace", types=("b32", "b64"))
def replace(op: Operation) -> str:
    op.required("tile")
    op.required("b1024")
    fields = _element_fields(op) if op.flag("elemtype") else _FIELDS[op.required(*_FIELDS)]
    dimension = op.constant(1) if fields[0].dimensions else 0
    if not 0 <= dimension < max(1, fields[0].dimensions):
        raise op.unsupported()
    space = op.space()
    start = f"thread, {op.site}, {space}, {address_in(op, 0, space)}"
    calls = (f"replace_field({start}, {field.name}, {dimension}, {field.value});" for field in fields)
    return f"u64 value = {op.get(2 if fields[0].dimensions else 1)}; {' '.join(calls)}"


def _element_fields(op: Operation) -> tuple[_Field, ...]:
    if op.constant(1) < _FIRST_TF32:
        return (_Field("MAP_ELEMENT"),)
    if op.constant(1) > _FIRST_TF32 + 1:
        raise op.unsupported()
    return _Field("MAP_ELEMENT", f"value - {_FIRST_TF32} + ELEMENT_F32"), _Field("MAP_ROUNDS_TO_TF32", "1")


@instruction("tensormap.cp_fenceproxy")
def publish(op: Operation) -> str:
    for modifier in ("global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"):
        op.required(modifier)
    is_for_block = op.required("cta", "cluster", "gpu", "sys") == "cta"
    if op.constant(2) != 128:
        raise op.unsupported()
    return (
        f"copy_map(thread, {op.site}, {op.address(0)}, {op.address(1)}); "
        f"ptx_fence(thread, {'true' if is_for_block else 'false'});"
    )
