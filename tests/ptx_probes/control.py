"""Branches, calls, barriers and the special registers."""

from ptx_probes import Probe

_START = """
.reg .pred p, q; .reg .b32 t, x, y, z, own; .reg .b64 to, at;
mov.u32 t, %tid.x; mov.u32 x, %ctaid.x; mov.u32 y, %ntid.x; mad.lo.u32 x, x, y, t; mad.wide.u32 to, x, {}, %out;
mov.u32 own, dynamic; mad.lo.u32 own, t, 4, own;
"""


def _probe(name, *steps, block=32, grid=1, cluster=1, functions=""):
    """Each step leaves a result in x. The thread's index is t, and its word of shared memory is at `own`."""
    lines = (f"{{ {step}; }} st.global.u32 [to+{4 * at}], x;" for at, step in enumerate(steps))
    body, size = _START.format(4 * len(steps)) + "\n".join(lines), 4 * len(steps) * block * grid
    return Probe(name, body, b"", size, block, grid, cluster, shared=4 * block, functions=functions)


_FUNCTIONS = """
.func (.param .b32 result) triangle(.param .b32 n) {
    .reg .b32 x, y; .reg .pred p; .local .align 4 .b32 kept[1];
    ld.param.b32 x, [n]; st.local.b32 [kept], x; setp.eq.u32 p, x, 0; @p bra done;
    { .param .b32 less; .param .b32 sum; sub.u32 y, x, 1; st.param.b32 [less], y;
      call (sum), triangle, (less); ld.param.b32 y, [sum]; }
    ld.local.b32 x, [kept]; add.u32 x, x, y;
    done: st.param.b32 [result], x; ret;
}
.func (.param .b32 result) square(.param .b32 n) {
    .reg .b32 x; ld.param.b32 x, [n]; mul.lo.u32 x, x, x; st.param.b32 [result], x; ret;
}
.func (.param .align 8 .b8 result[8]) swapped(.param .align 8 .b8 pair[8], .param .b64 pointer) {
    .reg .b32 x, y; .reg .b64 at;
    ld.param.v2.b32 {x, y}, [pair]; ld.param.b64 at, [pointer]; st.u32 [at], y; st.param.v2.b32 [result], {y, x}; ret;
}
"""
_CALL = ".param .b32 n; .param .b32 got; and.b32 y, t, 7; st.param.b32 [n], y; {}; ld.param.b32 x, [got]".format
_ODD = "and.b32 y, t, 1; setp.ne.u32 p, y, 0"

_REGISTERS = [
    *(f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"),
    *(f"%{name}.{axis}" for name in ("clusterid", "nclusterid", "cluster_ctaid", "cluster_nctaid") for axis in "xz"),
    *(f"%lanemask_{which}" for which in ("eq", "lt", "le", "gt", "ge")),
    *("%laneid", "%nwarpid", "%cluster_ctarank", "%cluster_nctarank", "%dynamic_smem_size"),
]
_SPECIAL = [*(f"mov.u32 x, {name}" for name in _REGISTERS), "mov.pred p, %is_explicit_cluster; selp.u32 x, 1, 0, p"]
_CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait"
_NEIGHBOUR = "mov.u32 z, %cluster_ctarank; xor.b32 z, z, 1"

PROBES = [
    _probe(
        "branches",
        "mov.u32 x, 1; mov.u32 y, t; again: mad.lo.u32 x, x, 3, y; sub.s32 y, y, 3; setp.gt.s32 p, y, 0; @p bra again",
        "rem.u32 y, t, 3; mov.u32 x, 0; targets: .branchtargets two, one, none; brx.idx y, targets; "
        "two: add.u32 x, x, 10; one: add.u32 x, x, 1; none: nanosleep.u32 10",
        f"{_ODD}; @!p exit; mov.u32 x, 5",
        "setp.gt.u32 p, t, 9; @p ret; mov.u32 x, 6",
    ),
    _probe(
        "calls",
        _CALL("call (got), triangle, (n)"),
        f"{_ODD}; mov.u64 at, triangle; @p mov.u64 at, square; "
        "shape: .callprototype (.param .b32 _) _ (.param .b32 _); " + _CALL("call (got), at, (n), shape"),
        ".local .align 4 .b32 cell[1]; .param .align 8 .b8 pair[8]; .param .b64 pointer; .param .align 8 .b8 got[8]; "
        "st.param.b32 [pair], t; st.param.b32 [pair+4], 9; cvta.local.u64 at, cell; st.param.b64 [pointer], at; "
        "call.uni (got), swapped, (pair, pointer); ld.param.b32 x, [got+4]; ld.local.u32 y, [cell]; mul.lo.u32 x, x, y",
        functions=_FUNCTIONS,
    ),
    _probe(
        "barriers",
        "rem.u32 y, t, 5; setp.eq.u32 p, y, 0; bar.red.popc.u32 x, 0, p",
        "setp.lt.u32 p, t, 7; barrier.cta.red.popc.aligned.u32 x, 1, 128, !p",
        *(
            f"setp.lt.u32 p, t, {limit}; bar.red.{how}.pred q, 0, p; selp.u32 x, 1, 0, q"
            for how in ("and", "or")
            for limit in (0, 127, 128)
        ),
        "shr.u32 z, t, 6; add.u32 z, z, 2; setp.lt.u32 p, t, 70; barrier.red.popc.u32 x, z, 64, p",
        "mov.u32 x, 0; setp.lt.u32 p, t, 64; @p st.shared.u32 [own], t; @p bar.arrive 5, 128; @!p bar.sync 5, 128; "
        "@!p ld.shared.u32 x, [own+-256]",
        "setp.ge.u32 p, t, 96; @p exit; bar.red.popc.u32 x, 0, !p",
        block=128,
    ),
    _probe(
        "clusters",
        f"st.shared.u32 [own], x; {_CLUSTER_SYNC}; {_NEIGHBOUR}; mapa.shared::cluster.u32 y, own, z; "
        "ld.shared::cluster.u32 x, [y]",
        f"{_NEIGHBOUR}; mapa.shared::cluster.u32 y, own, z; getctarank.shared::cluster.u32 x, y",
        "getctarank.shared::cluster.u32 x, own",
        f"cvt.u64.u32 at, own; cvta.shared.u64 at, at; {_NEIGHBOUR}; mapa.u64 at, at, z; ld.u32 x, [at]",
        "getctarank.u64 x, at",
        "isspacep.shared p, at; isspacep.shared::cluster q, at; selp.u32 x, 1, 0, p; @q add.u32 x, x, 2",
        "barrier.cluster.arrive.release.aligned; barrier.cluster.wait.acquire.aligned; "
        f"mapa.shared::cluster.u32 y, own, 0; red.shared::cluster.add.u32 [y], 1000; "
        f"{_CLUSTER_SYNC}; ld.shared.u32 x, [own]",
        grid=8,
        cluster=4,
    ),
    _probe("special registers", *_SPECIAL, block=40, grid=2),
    _probe("special registers in clusters", *_SPECIAL, grid=6, cluster=2),
]
