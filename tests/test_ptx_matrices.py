"""What the CPU device makes of the uses of tensor cores that a GPU's recording cannot judge."""

import random
import re

import pytest
from ptx_probes import Probe, load_on_cpu, mma, module_of, run_on_cpu, wgmma, wmma
from ptx_probes._matrices import fill_shared, start, vector

from harness.ptx.translate import translate
from harness.results import CellError

COMMIT = "wgmma.commit_group.sync.aligned;"
MOVE = "movmatrix.sync.aligned.m8n8.trans.b16 %a0, %a0;"
COPY = " ".join(f"mov.b32 %b{at}, %a{at};" for at in range(4))
OVERWRITE = "@%first st.shared.b32 [%shared], 1;"


def product(name):
    return f"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {vector(name, 4)}, %tile, %tile, 1, 1, 1, 0, 0;"


def wait(newest):
    return f"wgmma.wait_group.sync.aligned {newest};"


def use(name):
    return f"add.f32 %c0, %{name}0, %{name}1;"


def kernel(*statements, threads=128):
    body = f"""{start(0, 0)} {fill_shared(4096, threads=threads)} {wgmma.PLAIN.descriptor("tile", 0)}
        .reg .b32 %a<4>, %b<4>, %c<4>; .reg .pred %first; setp.eq.u32 %first, %thread, 0;
    """
    return Probe(
        "",
        body + "\n".join((*statements, "@%first st.global.u8 [%out], 1;")),
        bytes(4096),
        4,
        block=threads,
        shared=4096,
    )


RIGHT = {
    "a copy that is used after the wait": kernel(product("a"), COMMIT, COPY, wait(0), use("b")),
    "a product that adds to a copy": kernel(product("a"), COPY, product("b"), COMMIT, wait(0), use("b")),
    "the older of two groups": kernel(product("a"), COMMIT, product("b"), COMMIT, wait(1), use("a"), wait(0)),
    "a copy of the last result": kernel(product("a"), COMMIT, wait(0), COPY, product("a"), COMMIT, use("b"), wait(0)),
    "a choice of another value": kernel(product("a"), COMMIT, "selp.b32 %b0, %c1, %a0, 1;", use("b"), wait(0)),
    "one thread refills the tile after its wait": kernel(product("a"), COMMIT, wait(0), OVERWRITE),
    "a tile from the same warpgroup": kernel(OVERWRITE, product("a"), COMMIT, wait(0)),
}
TOO_EARLY = "uses the result of a wgmma that may not have finished"
WRONG = {
    "a copy that is used before the wait": (kernel(product("a"), COMMIT, COPY, use("b"), wait(0)), TOO_EARLY),
    "the newer of two groups": (kernel(product("a"), COMMIT, product("b"), COMMIT, wait(1), use("b")), TOO_EARLY),
    "a choice of the result": (kernel(product("a"), COMMIT, "selp.b32 %b0, %a0, %c1, 1;", use("b")), TOO_EARLY),
    "a tile that the newer group reads": (
        kernel(product("a"), COMMIT, product("b"), COMMIT, wait(1), OVERWRITE),
        "has not been waited for",
    ),
    "a tile from another warpgroup": (kernel(OVERWRITE, product("a"), COMMIT, wait(0), threads=256), "no barrier"),
    "a product in place of a barrier": (kernel(OVERWRITE, product("a"), "ld.shared.b32 %c0, [%shared];"), "no barrier"),
    "a warp that has exited": (kernel("setp.lt.u32 %first, %thread, 32; @%first exit;", product("a")), "never reaches"),
    "a tile past the end": (kernel("add.u64 %tile, %tile, 32;", product("a")), "past the end"),
    "lanes at two instructions": (kernel(f"@%first {MOVE} @!%first {MOVE}"), "execute another"),
    "a misaligned row": (kernel("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%a0}, [%shared+8];"), "16-byte alignment"),
    "a row in global memory": (kernel("ldmatrix.sync.aligned.m8n8.x1.b16 {%a0}, [%in];"), "outside shared memory"),
}


@pytest.fixture(scope="module")
def program():
    return load_on_cpu([*RIGHT.values(), *(probe for probe, _ in WRONG.values())])


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_runs_to_its_end(name, program):
    assert run_on_cpu(RIGHT[name], program)[0] == 1


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_is_told_its_fault(name, program):
    probe, words = WRONG[name]
    with pytest.raises(CellError, match=words):
        run_on_cpu(probe, program)


def lacking(statement):
    return translate(module_of([kernel(statement)]), None, lambda path: path).unsupported


@pytest.mark.parametrize(
    "opcode",
    [
        "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32",
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.bf16.f32",
        "mma.sync.aligned.m16n8k16.col.col.f32.f16.f16.f32",
        "tcgen05.mma.cta_group::1.kind::f16",
    ],
)
def test_a_form_without_a_translation_is_named(opcode):
    statement = f"{opcode} {vector('c', 4)}, {vector('a', 4)}, {vector('b', 2)}, {vector('c', 4)};"
    assert lacking(statement) == (f"the instruction {opcode}",)


def test_an_instruction_that_lacks_a_part_is_unsupported():
    chance, pattern = random.Random(0), r"\b(w?g?mma\.(?!fence|commit|wait)\S+) ([^;]*);"
    probes = [probe for probe in (*mma.PROBES, *wmma.PROBES, *wgmma.PROBES) if re.search(pattern, probe.body)]
    for probe in chance.sample(probes, 40):
        whole, opcode, operands = re.search(pattern, probe.body).group(0, 1, 2)
        words = opcode.split(".")
        optional = "satfinite", "shared", "global", "rn", "rz", "rm", "rp"
        words.remove(chance.choice([word for word in words[1:] if word not in optional]))
        for damaged in f"{'.'.join(words)} {operands};", f"{opcode} {re.sub(r'^({.*?}|.*?), ', '', operands)};":
            text = module_of([probe]).replace(whole, damaged)
            assert translate(text, None, lambda path: path).unsupported, damaged
