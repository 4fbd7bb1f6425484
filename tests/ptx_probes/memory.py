"""Moves, loads and stores, in every state space."""

from dataclasses import replace

from ptx_probes._tables import noise, spelt, table

_ROWS = list(zip(*[iter(noise("memory", 4 * 32))] * 4, strict=True))
_PLACES = {
    "shared": ".reg .b32 own; mov.u32 own, %tid.x; mov.u64 at, dynamic; mad.wide.u32 at, own, 16, at",
    "local": ".local .align 16 .b8 array[32]; mov.u64 at, array; @p add.u64 at, at, 16",
}
_MIXED = "mad.lo.u64 d64, u, 3, v"

_MOVES = spelt(
    "mov.b32 d32, {a16, b16}",
    "mov.b64 d64, {a32, b32}",
    "mov.b64 d64, {a16, b16, c16, e16}",
    "mov.b32 {_, d16}, a32",
    "mov.b64 {d32, _}, a64",
    "mov.b64 {_, _, d16, _}, a64",
    ".reg .b8 x<4>; mov.b32 {x0, x1, x2, x3}, a32; mov.b32 d32, {x2, x0, x3, x1}",
    f".reg .b128 x; .reg .b64 u, v; mov.b128 x, {{a64, b64}}; mov.b128 {{v, u}}, x; {_MIXED}",
    "mov.f32 d32, {0f7FC00001|0d3FF0000010000001|0.1|-0.0}",
    "mov.f64 d64, {0d8000000000000001|0.1|-1.5e300}",
    "mov.u16 d16, {-2|0x7fff|010|0b101}",
    "mov.s64 d64, {-1|0xffffffffffffffffU|WARP_SZ|1 << 40}",
    "mov.pred dp, {p|0|1|-1}",
    ".reg .f32 x; .reg .s32 y; mov.b32 x, a32; mov.b32 y, x; selp.s32 d32, y, -3, p",
    "selp.f64 d64, 0d3FF0000000000000, a64, p",
)
_LOADS = spelt(
    "ld.global.{u8|s8|b8} d16, [row+3]",
    "ld.global.{u8|s8|u16|s16|b16} d32, [row+6]",
    "ld.global.{s8|s16|u32|s32|b32|f64} d64, [row+8]",
    "add.u64 at, row, 16; ld{.global.nc|.global.cg|.volatile.global|.acquire.gpu.global|.relaxed.sys|}.f32 "
    "d32, [at+-4]",
    "ld.global.nc.L1::no_allocate.L2::128B.u32 d32, [row]",
    "ldu.global.u32 d32, [%in+4]",
    "ld.param.u64 at, [in]; sub.u64 d64, row, at",
    ".reg .b16 x<4>; ld.global.v4.{u8|s8|u16} {x0, x1, x2, x3}, [row+8]; mov.b64 d64, {x3, x1, x0, x2}",
    ".reg .b32 x<4>; ld.global.v4.f32 {x0, x1, x2, x3}, [row+16]; mov.b64 d64, {x3, x1}",
    ".reg .b32 x<2>; ld.global.v2.s16 {x0, x1}, [row+4]; mov.b64 d64, {x1, x0}",
    f".reg .b64 u, v; ld.global.v2.u64 {{u, v}}, [row+16]; {_MIXED}",
    f".reg .b128 x; .reg .b64 u, v; ld.global.b128 x, [row]; mov.b128 {{u, v}}, x; {_MIXED}",
    "st.global.u8 [result+1], a32; st.global.s16 [result+2], b64; ld.global.u32 d32, [result]",
    "prefetch.global.L2 [row]; st.global.wt.v2.u32 [result], {a32, 7}; membar.gl; ld.global.cv.u64 d64, [result]",
)
_STORES = spelt(
    "st.S.{u8|u16|u32} [at+4], c32",
    "st.S.s8 [at+15], -2",
    "st.S.f32 [at+12], 0f3F800000",
    "st.S.v4.u8 [at+8], {c16, e16, a16, 300}",
    "st.S.{v2.u8|v2.s16} [at+4], {c16, e16}",
    "st.S.v4.s16 [at+8], {c16, e16, a16, b16}",
    "st.S.v4.f32 [at], {e32, c32, b32, a32}",
    "st.S.v2.f64 [at], {e64, c64}",
    ".reg .b128 x; mov.b128 x, {c64, e64}; st.S.b128 [at], x",
)


def _in_space(space, place):
    """The stores change parts of 16 bytes, through the space's own addresses and through generic ones."""
    generic, fill = f"cvta.{space}.u64 at, at", f"{place}; st.{space}.v2.b64 [at], {{a64, b64}}"
    result = f".reg .b64 u, v; ld.S.v2.b64 {{u, v}}, [at]; {_MIXED}"
    forms = [f"{fill}; {store}; {result}".replace(".S", f".{space}") for store in _STORES]
    forms += [f"{fill}; {generic}; {store}; {result}".replace(".S", "") for store in _STORES]
    forms.append(f"{fill}; {generic}; add.u64 at, at, 6; cvta.to.{space}.u64 at, at; ld.{space}.s16 d32, [at]")
    forms += spelt(f"{place}; {generic}; isspacep.{{global|shared|local|shared::cluster}} dp, at")
    return replace(table(space, forms, _ROWS), shared=32 * 16)


_NAMED = spelt(
    ".local .align 4 .b32 x[4]; st.local.u32 [x+8], a32; st.u32 [x+4], b32; ld.u32 d32, [x+{4|8}]",
    ".shared .align 8 .b64 x[32]; .reg .b32 own, y; mov.u32 own, %tid.x; mov.u32 y, x; mad.lo.u32 y, own, 8, y; "
    "st.shared.u64 [y], a64; bar.sync 0; ld{.shared|.volatile.shared|}.u64 d64, [x+24]",
    "cvta.global.u64 at, row; isspacep.{global|shared|local} dp, at",
)

PROBES = [
    table("moves", _MOVES, _ROWS),
    table("global", _LOADS, _ROWS),
    *(_in_space(space, place) for space, place in _PLACES.items()),
    table("variables by name", _NAMED, _ROWS),
]
