"""The video instructions."""

from ptx_probes._tables import integer_rows, paired, spelt, table

_SCALAR = spelt(
    "{vadd|vsub|vabsdiff|vmin|vmax}.{u32.u32.u32|s32.s32.s32.sat|u32.s32.u32} d32, a32, b32",
    "{vadd|vsub}.{s32.u32.s32|s32.s32.s32.sat} d32, a32.b1, b32.h1",
    "{vabsdiff|vsub}.{u32.u32.u32|s32.s32.s32|s32.s32.s32.sat}.add d32, {a32.h0, b32.b3|a32, b32}, c32",
    "{vshl|vshr}.{u32.u32|s32.s32|u32.s32|s32.u32}.u32{.clamp|.wrap} d32, a32, b32.b0",
    "{vshl|vshr}.u32.u32.u32.clamp.add d32, a32, b32, c32",
    "vshl.u32.u32.u32.wrap.add d32, a32.b1, b32.b2, c32",
    "vset.{u32.u32|s32.u32}.{lt|ne} d32, a32, b32",
    "vset.s32.s32.ge.add d32, a32.b0, b32.h1, c32",
    "vmad.s32.s32.s32{|.sat|.po.shr7|.sat.shr15} d32, {a32.h0, b32.h1|a32, b32}, c32",
    "vmad.{u32.u32.u32|s32.u32.s32}{|.po} d32, {a32.b3, b32.h1|a32, b32}, c32",
)
_SIMD = spelt(
    "{vadd|vsub|vavrg|vabsdiff|vmin|vmax}{2|4}.{u32.u32.u32|s32.s32.s32.sat} d32, a32, b32, c32",
    "{vadd|vsub}{2|4}.u32.u32.u32.sat d32, a32, b32, c32",
    "{vsub|vabsdiff}{2|4}.{u32.u32.u32|s32.s32.s32}.add d32, a32, b32, c32",
    "vset{2|4}.{u32.u32.eq|s32.s32.lt|u32.u32.ge.add} d32, a32, b32, c32",
    "vadd4.s32.u32.s32{.sat|.add} d32.b31, a32.b0527, b32.b1144, c32",
    "vmax2.u32.s32.u32{.sat|.add} d32.h1, a32.h21, b32.h03, c32",
)

PROBES = [
    table("scalar", _SCALAR, integer_rows(32)),
    table("simd", _SIMD, paired(integer_rows(16), 16) + paired(paired(integer_rows(8), 8), 16)),
]
