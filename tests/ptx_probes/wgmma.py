"""wgmma: its types, its operands' places, and the layouts that a descriptor can give."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptx_probes import Probe
from ptx_probes import _matrices as matrices
from ptx_probes._matrices import CASES, bits_of, elements, fill_shared, load, start, store, vector

ROOM = 16384  # of each operand in shared memory


class Tile(NamedTuple):
    swizzle: int = 0  # in bytes
    leading: int = 128
    stride: int = 512
    start: int = 0
    base: int = 0
    transposed: int = 0

    def descriptor(self, name, offset):
        mode = {0: 0, 128: 1, 64: 2, 32: 3}[self.swizzle]
        fields = mode << 62 | self.base << 49 | self.stride >> 4 << 32 | self.leading >> 4 << 16
        return f"""
            .reg .b64 %{name}; add.u32 %to, %shared, {offset + self.start}; shr.u32 %to, %to, 4;
            cvt.u64.u32 %{name}, %to; or.b64 %{name}, %{name}, {fields:#x};
        """


PLAIN = Tile()


def wgmma(d, a, b, n=8, tiles=(PLAIN, PLAIN), scales=(1, 1, 1), cases=CASES[:1], extra="", selector=None, repeats=1):
    """A is in registers if its tile is None."""
    is_sparse = selector is not None
    k, count = (512 if is_sparse else 256) // bits_of(a), n * bits_of(d) // 64
    opcode = f"wgmma.mma_async{'.sp' if is_sparse else ''}.sync.aligned.m64n{n}k{k}.{d}.{a}.{b}{extra}"
    name = f"{opcode} {tiles} {scales} {selector} {repeats}"
    operands = [vector("d", count), "%left" if tiles[0] else vector("a", 4), "%right"]
    operands += ["%e0", selector, "%adds"] if is_sparse else ["%adds"]
    if d != "s32":
        operands += scales[1:]
    if bits_of(a) == 16:
        operands += [tile.transposed for tile in tiles if tile]
    body = f"""{start(2 * ROOM + 512 * (count + 1), 512 * count)} {fill_shared(2 * ROOM, threads=128)}
        {tiles[0].descriptor("left", 0) if tiles[0] else load("a", a, 4, 0, 128)} {tiles[1].descriptor("right", ROOM)}
        {load("d", d, count, 2 * ROOM + 512, 128)} {load("e", "b32", 1, 2 * ROOM, 128)}
        .reg .pred %adds; setp.lt.u32 %adds, %block, {1000 * scales[0]};
        wgmma.fence.sync.aligned;
        {f"{opcode} {', '.join(map(str, operands))};" * repeats}
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        {store("d", d, count, 0, 128)}
    """
    given = []
    for number, case in enumerate(cases):
        given += [elements((name, number, at), kind, ROOM, case, d) for at, kind in enumerate((a, b))]
        given += [matrices.metadata(name, a, 128), elements((name, number), d, 512 * count, case, d, True)]
    return Probe(
        name, body, np.concatenate(given).tobytes(), 512 * count * len(cases), 128, len(cases), shared=2 * ROOM
    )


def types():
    for d, a, b in (
        *(("f32", kind, kind) for kind in ("f16", "bf16", "tf32")),
        ("f16", "f16", "f16"),
        *itertools.product(("f32", "f16"), ("e4m3", "e5m2"), ("e4m3", "e5m2")),
    ):
        yield wgmma(d, a, b, cases=CASES if a == b else CASES[:1])
        yield wgmma(d, a, b, tiles=(None, PLAIN), scales=(int(d == "f32"), -1, 1 if a == b else -1))
    for a, b, extra in itertools.product(("s8", "u8"), ("s8", "u8"), ("", ".satfinite")):
        yield wgmma("s32", a, b, tiles=(None if a == b else PLAIN, PLAIN), cases=CASES[2:3], extra=extra)
    for tile in PLAIN, None:
        yield wgmma("s32", "b1", "b1", tiles=(tile, PLAIN), extra=".and.popc")
    yield wgmma("f32", "f16", "f16", scales=(0, 1, -1), cases=CASES[3:4])
    yield wgmma("f32", "bf16", "bf16", n=24, repeats=3)
    yield wgmma("f16", "f16", "f16", n=256, tiles=(PLAIN, Tile(stride=256)))


def layouts():
    for swizzle in 0, 32, 64, 128:
        along_k = Tile(swizzle, 256, 1024, start=max(0, swizzle - 32))
        across_k = Tile(swizzle, 2048, 1024, transposed=1)
        yield wgmma("f16", "f16", "f16", 16, (along_k, along_k))
        yield wgmma("f16", "f16", "f16", 80, (across_k, across_k))
        yield wgmma("f32", "tf32", "tf32", 8, (along_k, PLAIN))
        yield wgmma("f16", "e4m3", "e4m3", 16, (None, along_k))
        for base in (0, 3) if swizzle else ():
            shifted = along_k._replace(start=384, base=base), across_k._replace(start=384, base=base)
            yield wgmma("f16", "f16", "f16", 16, shifted)
    yield wgmma("f32", "bf16", "bf16", 16, (None, Tile(128, 2048, 1024, start=32, transposed=1)))


def sparse():
    for d, kind, selector in (
        ("f16", "f16", 0),
        ("f32", "bf16", 1),
        ("f32", "tf32", 1),
        ("f32", "e4m3", 0),
        ("s32", "s8", 0),
    ):
        yield wgmma(d, kind, kind, selector=selector)
        yield wgmma(d, kind, kind, tiles=(None, Tile(128, 16, 1024, start=64)), selector=selector)
    for swizzle in 0, 32, 64, 128:
        across_k = Tile(swizzle, 2048, 1024, transposed=1)
        yield wgmma("f16", "f16", "f16", 16, (across_k, across_k), selector=1)
        yield wgmma("f16", "f16", "f16", 16, (PLAIN, Tile(swizzle, 256, 1024)), selector=0)


def late_warps():
    """One warp clears a part of B after a delay, and no barrier follows. The other warps still read its zeros."""
    probe = wgmma("f32", "f16", "f16")
    for warp in 0, 3:
        late = f"""
            .reg .b32 %warp, %count; .reg .pred %on;
            shr.u32 %warp, %thread, 5; setp.ne.u32 %on, %warp, {warp}; @%on bra issue;
            mov.u32 %count, 0;
            delay: nanosleep.u32 1000; add.u32 %count, %count, 1; setp.lt.u32 %on, %count, 20; @%on bra delay;
            and.b32 %to, %thread, 31; mad.lo.u32 %to, %to, 4, %shared; st.shared.b32 [%to+{ROOM}], 0;
            fence.proxy.async;
            issue: wgmma.fence"""
        yield replace(probe, name=f"warp {warp} is late", body=probe.body.replace("wgmma.fence", late))


PROBES = [*types(), *layouts(), *sparse(), *late_warps()]
