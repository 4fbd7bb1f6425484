"""Bulk copies and reductions, and asynchronous stores within a cluster."""

from ptx_probes._asynchronous import (
    CLUSTER_SYNC,
    REDUCTIONS,
    SYNC,
    clear_shared,
    noise,
    pairs,
    probe,
    show_shared,
    to_output,
    to_shared,
    wait,
)

_ON = "mbarrier::complete_tx::bytes"
_INIT = "@%lead mbarrier.init.shared.b64 [%bar], 1;"
_EXPECT = "@%lead mbarrier.arrive.expect_tx.shared.b64 _, [%bar], "
_FINISH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.wait_group 0;"


def _load(form, rest=""):
    body = f"""{_INIT} {clear_shared(512)} {SYNC} createpolicy.fractional.L2::evict_first.b64 %d1, 1.0;
    cp.async.bulk.prefetch.L2.global [%in], 512; {_EXPECT}272;
    @%lead cp.async.bulk.{form} [%s+32], [%in+16], 256, [%bar]{rest};
    @%lead cp.async.bulk.{form} [%s+400], [%in], 16, [%bar]{rest}; {wait()} {show_shared(512)}"""
    return probe(f"cp.async.bulk.{form}", body, noise(512), 512, shared=512)


def _multicast():
    body = f"""{_INIT} {clear_shared(256)} {CLUSTER_SYNC} setp.eq.u32 %p1, %b, 1; selp.u32 %r0, 0, 128, %p1;
    {_EXPECT}%r0; mov.b16 %h, 13; and.pred %p1, %p1, %lead;
    @%p1 cp.async.bulk.shared::cluster.global.{_ON}.multicast::cluster [%s+64], [%in], 128, [%bar], %h;
    {wait()} {show_shared(256)} {CLUSTER_SYNC}"""
    return probe("multicast by a block that gets nothing", body, noise(128), 1024, grid=4, cluster=4, shared=256)


def _to_global(form, old, new):
    size = len(old)
    body = f"""{to_output(0, 0, size)} {to_shared(0, size, size)} {SYNC}
    @%lead {form} [%out], [%s], {size}; {_FINISH}"""
    return probe(form, body, old + new, size, shared=size)


def _to_other_block(name, old, new, statements):
    """Both blocks hold `old` and then `new`. %r0 and %r1 are the other's `dynamic` and mbarrier."""
    size = len(old)
    body = f"""{_INIT} {to_shared(0, 0, 2 * size)} {CLUSTER_SYNC} {_EXPECT}{size}; xor.b32 %r2, %b, 1;
    mapa.shared::cluster.u32 %r0, %s, %r2; mapa.shared::cluster.u32 %r1, %bar, %r2;
    {statements} {wait()} {show_shared(size)} {CLUSTER_SYNC}"""
    return probe(name, body, old + new, 2 * size, block=256, grid=2, cluster=2, shared=2 * size)


def _between_blocks(form, old, new):
    return _to_other_block(form, old, new, f"@%lead {form} [%r0], [%s+{len(old)}], {len(old)}, [%r1];")


def _from_registers(form, kind, value, old, new):
    width = len(old) // 256
    statements = f"""mad.lo.u32 %r0, %t, {width}, %r0; mad.wide.u32 %d0, %t, {width}, %in;
    ld.global.{kind} {value}, [%d0+{len(old)}]; {form}.{kind} [%r0], {value}, [%r1];"""
    return _to_other_block(f"{form}.{kind}", old, new, statements)


def _reductions(kinds):
    return [(kind, reduction) for kind in kinds for reduction in REDUCTIONS[kind]]


def _to_global_form(kind, reduction):
    keeps_subnormals = ".noftz" if reduction == "add" and kind.endswith("f16") else ""
    return f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{reduction}{keeps_subnormals}.{kind}"


_IN_SHARED = [*_reductions(("u32", "s32", "b32")), ("u64", "add")]
_STORES = {
    "b32": ("%r4", 4),
    "f64": ("%d4", 8),
    "v2.b64": ("{%d4, %d5}", 16),
    "v2.u32": ("{%r4, %r5}", 8),
    "v4.f32": ("{%r4, %r5, %r6, %r7}", 16),
}

PROBES = [
    _load(f"shared::cluster.global.{_ON}"),
    _load(f"shared::cta.global.{_ON}.L2::cache_hint", ", %d1"),
    _multicast(),
    _to_global("cp.async.bulk.global.shared::cta.bulk_group", bytes(272), noise(272)),
    *(_to_global(_to_global_form(kind, how), *pairs(kind)) for kind, how in _reductions(REDUCTIONS)),
    _between_blocks(f"cp.async.bulk.shared::cluster.shared::cta.{_ON}", bytes(272), noise(272)),
    *(
        _between_blocks(f"cp.reduce.async.bulk.shared::cluster.shared::cta.{_ON}.{how}.{kind}", *pairs(kind))
        for kind, how in _IN_SHARED
    ),
    *(
        _from_registers(f"st.async.weak.shared::cluster.{_ON}", kind, value, bytes(256 * width), noise(256 * width))
        for kind, (value, width) in _STORES.items()
    ),
    *(
        _from_registers(
            f"red.async.relaxed.cluster.shared::cluster.{_ON}.{how}",
            kind,
            "%d4" if "64" in kind else "%r4",
            *pairs(kind),
        )
        for kind, how in _IN_SHARED
    ),
]
