"""Fetches from texture objects, and questions about them. Cubemaps, mipmaps and depth comparisons are left out."""

from harness.ptx.operation import Operation, instruction
from harness.ptx.syntax import Address, Vector

# How many coordinates each has, besides a layer.
_GEOMETRIES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 1, "a2d": 2}
_EXTENTS = ("width", "height", "depth")


def position(op: Operation, which: int, kind: str) -> str:
    """The `Position` of texels.h, from `[handle, {layer, x, y}]`."""
    geometry, operand = op.required(*_GEOMETRIES), op.operand(which)
    rank, has_layer = _GEOMETRIES[geometry], geometry.startswith("a")
    if not isinstance(operand, Address) or len(operand.rest) != 1:
        raise op.unsupported()
    given = list(op.elements(operand.rest[0]))
    layer = op.get(given.pop(0), "u32") if has_layer else "0"
    if len(given) < rank:
        raise op.unsupported()
    coordinates = ", ".join(op.get(each, kind) for each in given[:rank])
    return f"Position<{kind}>{{{op.address(which)}, {rank}, {int(has_layer)}, {layer}, {{{coordinates}}}}}"


@instruction("tex", types=("f32", "s32", "u32", "f16", "f16x2"))
def fetch(op: Operation) -> str:
    """With no mipmaps, the level of detail and the gradients choose nothing."""
    level_operands = {None: 0, "base": 0, "level": 1, "grad": 2}[op.choice("base", "level", "grad")]
    op.required("v2" if op.type == "f16x2" else "v4")
    at, offsets = position(op, 1, op.type_at(1)), _offsets(op, 2 + level_operands)
    return _results(op, f"fetch_texture(thread, {op.site}, {at}, {offsets})")


@instruction("tld4", types=("f32", "s32", "u32"))
def gather(op: Operation) -> str:
    channel = "rgba".index(op.required(*"rgba"))
    op.required("v4")
    return _results(op, f"gather_texels(thread, {op.site}, {position(op, 1, 'f32')}, {_offsets(op, 2)}, {channel})")


@instruction("txq", "suq")
def query(op: Operation) -> str:
    dimension = _EXTENTS.index(op.required(*_EXTENTS))
    is_surface = int(op.instruction.opcode.startswith("suq"))
    return op.set(0, f"extent_of(texture_at(thread, {op.site}, {op.address(1)}), {dimension}, {is_surface})")


def _offsets(op: Operation, which: int) -> str:
    """A further operand, or one that is no vector, asks for a depth comparison."""
    if len(op.operands) <= which:
        return "{}"
    if len(op.operands) > which + 1 or not isinstance(op.operand(which), Vector):
        raise op.unsupported()
    return f"{{{', '.join(op.get(each, 's32') for each in op.elements(which)[:3])}}}"


def _results(op: Operation, texel: str) -> str:
    """All memory is resident."""
    targets, is_resident = op.pair(0)
    values = [f"texel.channels[{at}]" for at in range(4)]
    if op.type.startswith("f16"):
        values = [f"half_of({each})" for each in values]
    if op.type == "f16x2":
        values = [f"{values[0]} | {values[1]} << 16", f"{values[2]} | {values[3]} << 16"]
    kind = "b16" if op.type == "f16" else "b32"
    statements = [op.set(target, value, kind) for target, value in zip(op.elements(targets), values, strict=False)]
    return f"Texel texel = {texel}; {' '.join(statements)} {op.set(is_resident, 'true', 'pred')}"
