"""What the CPU device makes of asynchronous kernels that no GPU can judge, as they may hang, fault or pass by luck."""

import json
import re

import pytest
from ptx_probes import RECORDED, load_on_cpu, run_on_cpu, tensors
from ptx_probes._asynchronous import CLUSTER_SYNC, noise, probe
from ptx_probes._tensor_maps import MAPS

from harness.device.protocol import Order
from harness.ptx.translate import translate
from harness.results import CellError

ON = "mbarrier::complete_tx::bytes"
COPY = "mad.lo.u32 %r0, %t, 4, %s; mad.wide.u32 %d0, %t, 4, %in; cp.async.ca.shared.global [%r0], [%d0], 4;"
BULK = f"@%lead cp.async.bulk.shared::cluster.global.{ON} [%s], [%in], 256, [%bar];"
STORE = "@%lead cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 256; cp.async.bulk.commit_group;"
READ = "ld.shared.u32 %r1, [%s+252];"
WRITE = "@%lead st.shared.u32 [%s+252], 1;"
ARRIVE = "mbarrier.arrive.shared.b64 _, [%bar];"
SYNC = "bar.sync 0;"
OTHER = "xor.b32 %r2, %b, 1; mapa.shared::cluster.u32 %r3, %s, %r2; mapa.shared::cluster.u32 %r4, %bar, %r2;"
MATRIX = tensors.dense("uint16", (80, 20), (16, 4))


def init(count, at=0):
    return f"@%lead mbarrier.init.shared.b64 [%bar+{at}], {count};"


def expect(size):
    return f"@%lead mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {size};"


def wait(parity=0, at=0, between=""):
    return f"{{ poll: {between} mbarrier.try_wait.parity.shared.b64 %p0, [%bar+{at}], {parity}; @!%p0 bra poll; }}"


def only(thread, *statements):
    return f"{{ setp.ne.u32 %p3, %t, {thread}; @%p3 bra past; {' '.join(statements)} past: }}"


def kernel(*statements, blocks=1):
    return probe("", "\n".join(statements), noise(256), 256, block=64, grid=blocks, cluster=blocks, shared=256)


RIGHT = {
    "all copy one value": kernel("cp.async.ca.shared.global [%s+252], [%in], 4; cp.async.wait_all;", SYNC, READ),
    "each reads its copy of one value": kernel(
        "cp.async.ca.shared.global [%s+252], [%in], 4;", SYNC, "cp.async.wait_all;", READ
    ),
    "no source": kernel("mov.u64 %d0, 1; cp.async.cg.shared.global [%s], [%d0], 16, 0; cp.async.wait_all;"),
    "a short source at the end": kernel(only(0, "cp.async.cg.shared.global [%s], [%in+240], 16, 1;")),
    "own wait before the arrival": kernel(
        init(64), SYNC, COPY, "cp.async.wait_all; cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];", wait(), READ
    ),
    "own wait after another's": kernel(
        init(64),
        SYNC,
        COPY,
        "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];",
        only(0, wait()),
        "nanosleep.u32 1; nanosleep.u32 1; nanosleep.u32 1; cp.async.wait_all; ld.shared.u32 %r1, [%r0];",
    ),
    "producers exit": kernel(
        init(64), SYNC, COPY, "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];", only(0, wait(), READ)
    ),
    "one waits for all": kernel(init(1), SYNC, expect(256), BULK, only(33, wait()), SYNC, READ),
    "bytes expected after the copy": kernel(init(1), SYNC, BULK, expect(256), wait(), READ),
    "all initialise alike": kernel("mbarrier.init.shared.b64 [%bar], 64;", SYNC, ARRIVE, wait()),
    "initialised again": kernel(
        *[init(64), SYNC, ARRIVE, wait(), SYNC, "@%lead mbarrier.inval.shared.b64 [%bar];"] * 2,
    ),
    "order is passed on": kernel(
        init(1),
        init(1, at=8),
        SYNC,
        WRITE,
        only(0, ARRIVE),
        only(32, wait(), "mbarrier.arrive.shared.b64 _, [%bar+8];"),
        wait(at=8),
        READ,
    ),
    "a store is read back": kernel(COPY, "cp.async.wait_all;", SYNC, STORE, "cp.async.bulk.wait_group 0;", WRITE),
}
IN_FLIGHT = "has not been waited for"
WRONG = {
    "own copy": (kernel(COPY, "ld.shared.u32 %r1, [%r0];"), "race", IN_FLIGHT),
    "not committed": (kernel(COPY, "cp.async.wait_group 0;", SYNC, READ), "race", IN_FLIGHT),
    "the other kind of group": (
        kernel(COPY, "cp.async.commit_group; cp.async.bulk.wait_group 0;", SYNC, READ),
        "race",
        IN_FLIGHT,
    ),
    "source overwritten": (
        kernel(only(0, "cp.async.ca.shared.global [%s], [%out], 4; st.global.u32 [%out], 1;")),
        "race",
        IN_FLIGHT,
    ),
    "copy after the arrival": (
        kernel(init(64), SYNC, "cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];", COPY, wait(), READ),
        "race",
        IN_FLIGHT,
    ),
    "plain arrival": (kernel(init(64), SYNC, COPY, ARRIVE, wait(), READ), "race", IN_FLIGHT),
    "no bytes expected": (kernel(init(1), SYNC, BULK, only(0, ARRIVE), wait(), READ), "race", IN_FLIGHT),
    "wrong parity": (kernel(init(1), SYNC, expect(256), BULK, SYNC, wait(1), READ), "race", IN_FLIGHT),
    "source read by many, then overwritten": (
        kernel(STORE, SYNC, READ, SYNC, READ, "nanosleep.u32 1;", READ, SYNC, WRITE),
        "race",
        IN_FLIGHT,
    ),
    "only read": (
        kernel(SYNC, STORE, "cp.async.bulk.wait_group.read 0; @%lead ld.global.u32 %r1, [%out];"),
        "race",
        IN_FLIGHT,
    ),
    "the issuer does not wait": (
        kernel(init(1), SYNC, expect(256), BULK, only(33, wait()), "nanosleep.u32 1; nanosleep.u32 1;", only(0, READ)),
        "race",
        "asynchronous",
    ),
    "a wait orders no waiters": (
        kernel(init(1), SYNC, only(1, ARRIVE), WRITE, wait(), only(32, READ)),
        "race",
        "no barrier",
    ),
    "relaxed arrival": (
        kernel(init(1), SYNC, WRITE, only(0, "mbarrier.arrive.relaxed.cta.shared.b64 _, [%bar];"), wait(), READ),
        "race",
        "no barrier",
    ),
    "never initialised": (kernel(ARRIVE), "race", "not initialised"),
    "no barrier after initialising": (kernel(init(64), ARRIVE), "race", "barrier"),
    "invalid": (kernel(only(0, init(1), "mbarrier.inval.shared.b64 [%bar];", ARRIVE)), "race", "not initialised"),
    "too few arrive": (kernel(init(65), SYNC, ARRIVE, wait()), "race", "lacks 1 of its 65 arrivals"),
    "it watches the clock": (
        kernel(init(1), SYNC, only(0, wait(between="mov.u64 %d0, %globaltimer; nanosleep.u32 9;")), SYNC),
        "race",
        "waits for ever",
    ),
    "half the bytes": (
        kernel(init(1), SYNC, expect(128), BULK, wait()),
        "race",
        "expects 128 bytes, while the copies bring 256",
    ),
    "too many arrive": (kernel(init(1), SYNC, expect(16), only(0, ARRIVE)), "race", "no such arrival left"),
    "noComplete": (
        kernel(only(0, init(1), "mbarrier.arrive.noComplete.shared.b64 %d0, [%bar], 1;")),
        "crash",
        ".noComplete",
    ),
    "the other block has gone": (
        kernel(init(64), CLUSTER_SYNC, OTHER, "mbarrier.arrive.shared::cluster.b64 _, [%r4];", blocks=2),
        "race",
        "has exited",
    ),
    "st.async without a wait": (
        kernel(
            init(1),
            CLUSTER_SYNC,
            OTHER,
            f"st.async.shared::cluster.{ON}.b32 [%r3+252], 1, [%r4];",
            CLUSTER_SYNC,
            READ,
            blocks=2,
        ),
        "race",
        IN_FLIGHT,
    ),
    "source too short": (kernel("cp.async.cg.shared.global [%s], [%in+256], 16, 1;"), "out_of_bounds", "end of in"),
    "range too long": (kernel(init(1), BULK.replace("[%s]", "[%s+16]")), "out_of_bounds", "256 bytes at byte 16"),
    "misaligned source": (kernel("cp.async.cg.shared.global [%s], [%in+8], 16, 4;"), "misaligned", "16-byte"),
    "odd size": (kernel(init(1), BULK.replace("256", "24")), "crash", "multiple of 16"),
    "misaligned box": (tensors.load(MATRIX, (0, 0), offset=64), "misaligned", "128-byte"),
    "misaligned corner": (tensors.load(MATRIX, (3, 1)), "crash", "multiple of 16"),
    "negative corner": (tensors.store(MATRIX, (0, -1)), "crash", "negative"),
    "another rank": (tensors.load(MATRIX, (0, 0, 0)), "crash", "rank"),
    "map larger than its array": (tensors.load(MATRIX, (0, 16), content=noise(3000)), "out_of_bounds", "end of in"),
    "no such reduction": (tensors.reduce("float32", "f32", "min"), "crash", "reduction"),
}


@pytest.fixture(scope="module")
def program():
    return load_on_cpu([*RIGHT.values(), *(each for each, _, _ in WRONG.values())])


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_is_not_blamed(name, program):
    assert len({run_on_cpu(RIGHT[name], program, order).tobytes() for order in Order}) == 1


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_told_what_is_wrong(name, program):
    wrong, reason, words = WRONG[name]
    with pytest.raises(CellError, match=re.escape(words)) as raised:
        run_on_cpu(wrong, program)
    assert raised.value.reason == reason


@pytest.mark.parametrize(
    "instruction",
    [
        f"cp.async.bulk.tensor.3d.shared::cluster.global.im2col.{ON} [r], [d, {{r, r, r}}], [r], {{r}}",
        f"cp.async.bulk.tensor.2d.shared::cluster.global.{ON} [r], [d, {{r}}], [r]",
        f"cp.async.bulk.tensor.2d.shared::cluster.global.{ON}.cta_group::2 [r], [d, {{r, r}}], [r]",
        "cp.async.bulk.global.shared::cta.bulk_group.cp_mask [d], [r], 16, r",
        "cp.async.cg.shared.global [r], [d], 4",
        "tensormap.replace.tile.global_stride.global.b1024.b64 [d], 4, d",
        "st.async.release.gpu.global.u32 [d], r",
    ],
)
def test_a_form_that_is_not_executed_is_named(instruction):
    code = f".version 8.7\n.target sm_100a\n.address_size 64\n.entry k() {{ .reg .b32 r; .reg .b64 d; {instruction}; }}"
    assert translate(code, None, lambda path: path).unsupported == (f"the instruction {instruction.split()[0]}",)


def test_a_tensor_map_is_encoded_or_refused_as_by_the_driver():
    by_driver = json.loads((RECORDED / "tensor_maps.json").read_text())
    for tensor in MAPS:
        if by_driver[repr(tensor)] is None:
            with pytest.raises(ValueError, match="A tensor map needs"):
                tensor.encode()
        else:
            assert tensor.encode().hex() == by_driver[repr(tensor)], tensor
