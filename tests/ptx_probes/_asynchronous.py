"""What the probes of the asynchronous instructions share."""

import hashlib

import numpy as np

from ptx_probes import Probe

# %t is the thread, %b the block, %lead holds for thread 0, %s is the start of `dynamic`, and %bar an mbarrier's place.
START = """
.reg .b32 %t, %b, %s, %bar, %r<12>;
.reg .b64 %d<8>;
.reg .b16 %h;
.reg .pred %lead, %p<4>;
.shared .align 8 .b64 barriers[4];
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %lead, %t, 0;
mov.u32 %s, dynamic; mov.u32 %bar, barriers;
"""
SYNC = "fence.proxy.async; bar.sync 0;"
CLUSTER_SYNC = "fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;"
REDUCTIONS = {
    "u32": ("add", "min", "max", "inc", "dec"),
    "s32": ("add", "min", "max"),
    "b32": ("and", "or", "xor"),
    "u64": ("add", "min", "max"),
    "s64": ("min", "max"),
    "b64": ("and", "or", "xor"),
    "f16": ("add", "min", "max"),
    "bf16": ("add", "min", "max"),
    "f32": ("add",),
    "f64": ("add",),
}
_FORMATS = {"f16": (16, 10), "bf16": (16, 7), "f32": (32, 23), "f64": (64, 52)}


def probe(name, body, given, output_bytes, **launch):
    return Probe(name, START + body, given, output_bytes, **launch)


def noise(size, seed=""):
    return hashlib.shake_256(seed.encode()).digest(size)


def pairs(kind):
    """Two arrays of 256 elements, as bytes, in which each of 14 edge cases meets each, and noise follows."""
    bits, fraction = _FORMATS.get(kind) or (int(kind[1:]), 3)
    sign, least = 1 << bits - 1, 1 << fraction
    infinity, one = sign - least, (sign // 2 - least)
    edges = [0, sign, 1, sign + least - 1, least, sign + least + 1, one, one + 1, one - (fraction + 1) * least]
    edges += [infinity - 1, infinity, sign + infinity, infinity + 5, 2 * sign - 1]
    first, second = (np.array(each, f"<u{bits // 8}").tobytes() for each in (edges * 14, sorted(edges * 14)))
    return first + noise(60 * bits // 8, "first"), second + noise(60 * bits // 8, "second")


def wait(parity=0, barrier="%bar"):
    """It gives up in the end, so that no probe hangs a GPU. %p0 says whether the phase is complete."""
    return f"""{{
    .reg .b32 tries; .reg .pred again; mov.u32 tries, 0;
    poll: mbarrier.test_wait.parity.shared.b64 %p0, [{barrier}], {parity};
    add.u32 tries, tries, 1; setp.lt.and.u32 again, tries, 1000000, !%p0; @again bra poll;
    }}"""


def for_words(size, statements):
    """The block's threads share the words of `size` bytes. `at` and `wide` hold a word's offset."""
    return f"""{{
    .reg .b32 at, step, word, near; .reg .b64 wide, far; .reg .pred done;
    shl.b32 at, %t, 2; mov.u32 step, %ntid.x;
    next: setp.ge.u32 done, at, {size}; @done bra finished; cvt.u64.u32 wide, at;
    {statements}
    mad.lo.u32 at, step, 4, at; bra next;
    finished:
    }}"""


def to_shared(offset, source, size):
    """Plain loads and stores from %in, to `dynamic`."""
    load = f"add.u64 far, %in, wide; ld.global.u32 word, [far+{source}];"
    return for_words(size, f"{load} add.u32 near, %s, at; st.shared.u32 [near+{offset}], word;")


def to_output(offset, source, size):
    """From %in."""
    load = f"add.u64 far, %in, wide; ld.global.u32 word, [far+{source}];"
    return for_words(size, f"{load} add.u64 far, %out, wide; st.global.u32 [far+{offset}], word;")


def clear_shared(size):
    return for_words(size, "add.u32 near, %s, at; st.shared.u32 [near], 0x55555555;")


def show_shared(size, offset=0):
    """Each block writes the start of `dynamic` to its own part of the output."""
    place = f"mad.wide.u32 far, %b, {size}, %out; add.u64 far, far, wide;"
    return for_words(
        size, f"add.u32 near, %s, at; ld.shared.u32 word, [near]; {place} st.global.u32 [far+{offset}], word;"
    )
