"""cp.async and mbarriers."""

from ptx_probes._asynchronous import CLUSTER_SYNC, clear_shared, noise, probe, show_shared, wait

_PLACES = "mad.lo.u32 %r0, %t, 16, %s; mad.wide.u32 %d0, %t, 16, %in;"
_POLICY = "createpolicy.fractional.L2::evict_first.b64 %d1, 1.0;"


def _copy(form, size, rest):
    body = f"""{clear_shared(512)} bar.sync 0; {_PLACES} {_POLICY}
    rem.u32 %r1, %t, {size + 1}; setp.lt.u32 %p1, %t, 11;
    cp.async.{form} [%r0], [%d0], {size}{rest}; cp.async.wait_all; bar.sync 0; {show_shared(512)}"""
    return probe(f"cp.async.{form} {size}{rest}", body, noise(512), 512, shared=512)


def _groups():
    copies = (f"cp.async.ca.shared.global [%r0+{at}], [%d0+{at}], 4; cp.async.commit_group;" for at in (0, 4, 8, 12))
    reads = (
        f"cp.async.wait_group {4 - at // 4}; ld.shared.u32 %r1, [%r0+{at}]; st.global.u32 [%d1+{at}], %r1;"
        for at in (0, 4, 8, 12)
    )
    body = f"{_PLACES} mad.wide.u32 %d1, %t, 16, %out; {' '.join(copies)} cp.async.commit_group; {' '.join(reads)}"
    return probe("groups, the last of them empty", body, noise(512), 512, shared=512)


def _copy_with_arrival(form, then):
    body = f"""@%lead mbarrier.init.shared.b64 [%bar], 64; bar.sync 0; {_PLACES}
    cp.async.cg.shared.global [%r0], [%d0], 16; cp.async.mbarrier.arrive{form}.shared.b64 [%bar]; {then}
    {wait()} {show_shared(1024)}"""
    return probe(f"cp.async.mbarrier.arrive{form}", body, noise(1024), 1024, block=64, shared=1024)


def _steps(name, count, *steps):
    """One thread uses an mbarrier, at %bar or at the generic %d2. After each step it notes what every wait says."""
    tests = (
        "mbarrier.test_wait.parity.shared.b64 %p0, [%bar], 0;",
        "mbarrier.try_wait.parity.acquire.cta.shared::cta.b64 %p0, [%bar], 1, 10;",
        "mbarrier.test_wait.b64 %p0, [%d2], %d0;",
        "mbarrier.try_wait.relaxed.cluster.shared::cta.b64 %p0, [%bar], %d0, 10;",
    )
    body = f"""cvt.u64.u32 %d2, %bar; cvta.shared.u64 %d2, %d2; mov.u32 %r2, 0;
    mbarrier.init.shared.b64 [%bar], {count};"""
    for at, step in enumerate(steps):
        body += f"\n{step}; st.global.u32 [%out+{8 * at + 4}], %r2;"
        for which, test in enumerate(tests):
            body += f"{test} selp.u32 %r1, 1, 0, %p0; st.global.u8 [%out+{8 * at + which}], %r1;"
    return probe(name, body + "mbarrier.inval.shared.b64 [%bar];", b"", 8 * len(steps), block=1)


def _remote():
    """Each block hands its part of the input to the next, and then arrives at that block's mbarrier."""
    body = f"""@%lead mbarrier.init.shared.b64 [%bar], 64; fence.mbarrier_init.release.cluster;
    barrier.cluster.arrive.relaxed; barrier.cluster.wait;
    add.u32 %r2, %b, 1; and.b32 %r2, %r2, 3; mad.lo.u32 %r0, %t, 4, %s;
    mad.lo.u32 %r1, %b, 32, %t; mad.wide.u32 %d0, %r1, 4, %in; ld.global.u32 %r1, [%d0];
    mapa.shared::cluster.u32 %r0, %r0, %r2; mapa.shared::cluster.u32 %r3, %bar, %r2; st.shared::cluster.u32 [%r0], %r1;
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r3], 2;
    {wait()} fence.acq_rel.cluster; {show_shared(128)} {CLUSTER_SYNC}"""
    return probe("remote arrival", body, noise(512), 512, grid=4, cluster=4, shared=128)


_ARRIVE = "mbarrier.arrive.shared.b64 %d0, [%bar]"
_COUNT = "; mbarrier.pending_count.b64 %r2, %d0"
_EXPECT = "mbarrier.expect_tx.relaxed.cta.shared.b64 [%bar], "
_COMPLETE = "mbarrier.complete_tx.relaxed.cta.shared.b64 [%bar], "

PROBES = [
    *(_copy("ca.shared.global", size, rest) for size in (4, 8, 16) for rest in ("", ", %r1", ", %p1")),
    _copy("cg.shared::cta.global.L2::128B", 16, ", %r1"),
    _copy("cg.shared.global.L2::cache_hint", 16, ", %d1"),
    _copy("cg.shared.global.L2::cache_hint.L2::64B", 16, ", 0, %d1"),
    _groups(),
    _copy_with_arrival("", f"{_ARRIVE};"),
    _copy_with_arrival(".noinc", ""),
    _steps("phases", 2, *[_ARRIVE] * 3, "mbarrier.arrive.b64 %d0, [%d2]", f"{_ARRIVE}, 2"),
    _steps(
        "pending counts",
        1000,
        f"mbarrier.arrive.noComplete.shared.b64 %d0, [%bar], 7{_COUNT}",
        f"mbarrier.arrive_drop.noComplete.shared.b64 %d0, [%bar], 900{_COUNT}",
        f"{_ARRIVE}, 93",
        f"mbarrier.arrive.noComplete.shared.b64 %d0, [%bar], 1{_COUNT}",
    ),
    _steps(
        "drops",
        4,
        "mbarrier.arrive_drop.shared.b64 %d0, [%bar]",
        "mbarrier.arrive_drop.release.cta.shared.b64 %d0, [%bar], 2",
        "mbarrier.arrive.relaxed.cta.shared.b64 %d0, [%bar]",
        _ARRIVE,
    ),
    _steps(
        "bytes",
        2,
        "mbarrier.arrive.expect_tx.shared.b64 %d0, [%bar], 100",
        f"{_EXPECT}28",
        _ARRIVE,
        f"{_COMPLETE}127",
        f"{_COMPLETE}1",
        f"{_ARRIVE}; {_COMPLETE}48",
        "mbarrier.arrive_drop.expect_tx.shared.b64 %d0, [%bar], 48",
        _ARRIVE,
    ),
    _remote(),
]
