"""Textures and surfaces give on the CPU device what they gave on a real GPU, and their faults are found."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ptx_probes import RECORDED, aligned, load_ptx, run_with
from ptx_probes._texture_cases import (
    LINEAR,
    Case,
    cases,
    creations,
    fetch,
    module_of,
    operands,
    place,
    texture_of,
)

from harness.device.protocol import Span
from harness.errors import Place
from harness.results import CellError, Reason
from harness.suite.plan import PlannedLaunch

CASES = cases()
ROW = np.arange(8, dtype="f4").reshape(1, 1, 8, 1)
FETCH = fetch("1d", coordinate="s32")
STORE = "mov.b32 %v0, 77; st.global.b32 [%q0], %v0;"
TEXELS_ADDRESS = "ld.global.u64 %q0, [%t+8];"  # from the descriptor
SURFACE_LOAD = f"suld.b.2d.b32.trap {{%d0}}, {place('2d')};"
SURFACE_STORE = f"mov.b32 %v0, 77; sust.b.2d.b32.trap {place('2d')}, {{%v0}};"


def on_row(code, *columns, extent=(8, 0, 0), **how):
    return Case(code, code, texture_of(ROW, extent, **how), ROW, operands(*columns))


def on_linear(code, *columns, extent=(8, 0, 0)):
    return on_row(code, *columns, extent=extent, resource=LINEAR)


# The case, the memory that is gone, the reason, and words of the message.
FAULTS = {
    "own store": (on_linear(f"{TEXELS_ADDRESS} {STORE} {FETCH}", [0]), None, Reason.RACE, "its own launch writes"),
    "store before a barrier": (
        on_row(f"{SURFACE_STORE} bar.sync 0; {fetch('2d', coordinate='s32')}", [0], [0], extent=(8, 1, 0)),
        None,
        Reason.RACE,
        "its own launch writes",
    ),
    "later store of another thread": (
        on_linear(f"{FETCH} {TEXELS_ADDRESS} setp.eq.u32 %p, %i, 1; @!%p ret; {STORE}", [0, 1]),
        None,
        Reason.RACE,
        "its own launch writes",
    ),
    "too large": (on_linear(FETCH, [8], extent=(9, 0, 0)), None, Reason.OUT_OF_BOUNDS, "past the end of texels"),
    "freed": (on_linear(FETCH, [0]), "texels", Reason.OUT_OF_BOUNDS, "has been freed"),
    "freed surface": (on_row(SURFACE_LOAD, [0], [0]), "texels", Reason.OUT_OF_BOUNDS, "has been freed"),
    "destroyed": (on_linear(FETCH, [0]), "handle", Reason.CRASH, "has been destroyed"),
    "right of a surface": (on_row(SURFACE_LOAD, [32], [0]), None, Reason.OUT_OF_BOUNDS, "outside its width"),
    "above a surface": (on_row(SURFACE_STORE, [0], [-1]), None, Reason.OUT_OF_BOUNDS, "outside its height"),
    "x in elements": (on_row(SURFACE_LOAD, [1], [0]), None, Reason.MISALIGNED, "4-byte alignment"),
    "surface race": (on_row(f"{SURFACE_LOAD} {SURFACE_STORE}", [0, 0], [0, 0]), None, Reason.RACE, "no barrier"),
    "other dimensions": (on_row(fetch("3d"), [0.0]), None, Reason.UNSUPPORTED, "other dimensions"),
    "tex1D on linear memory": (on_linear(fetch("1d"), [0.0]), None, Reason.UNSUPPORTED, "other than tex1Dfetch"),
    "tex1Dfetch on an array": (on_row(FETCH, [0]), None, Reason.UNSUPPORTED, "but linear memory"),
}


@pytest.fixture(scope="module")
def program():
    return load_ptx(module_of(CASES + [case for case, *_ in FAULTS.values()]))


@pytest.fixture(scope="module")
def recording():
    with np.load(RECORDED / "textures.npz") as file:
        return dict(file)


def run_on_cpu(program, case, without=None):
    """The bytes of the threads' results, or those of the texels after a store."""
    arrays = {}

    def span(name, content):
        arrays[name] = aligned(len(content))
        arrays[name][:] = np.frombuffer(content, np.uint8)
        return Span(name, arrays[name].ctypes.data, len(content), 0, name in ("texels", "out"))

    texels, threads = span("texels", case.texels.tobytes()), len(case.operands)
    handle = span("handle", replace(case.texture, address=texels.address).descriptor())
    given = [handle, span("in", case.operands.tobytes()), span("out", bytes(16 * threads))]
    launch = PlannedLaunch(Place(case.name), case.kernel, (1, 1, 1), (threads, 1, 1), 0, ())
    spans = [each for each in (texels, *given) if each.name != without]
    run_with(program, launch, [each.address for each in given], spans)
    return arrays["texels" if "sust" in case.code else "out"]


def words_of(case, output):
    """A NaN's sign and payload are left out."""
    if "sust" in case.code:
        return output
    return np.where(np.isnan(output.view("f4")) & (case.texels.dtype.kind == "f"), 0x7FFFFFFF, output.view("u4"))


def test_every_case_gives_the_bits_of_the_gpu(program, recording):
    sizes = json.loads(str(recording["sizes"]))
    on_gpu = dict(zip(sizes, np.split(recording["outputs"], np.cumsum([*sizes.values()])[:-1]), strict=True))
    assert [case.name for case in CASES if case.key not in on_gpu] == [], "Record them: see ptx_probes/_textures.py"
    wrong = [
        case.name
        for case in CASES
        if not np.array_equal(words_of(case, run_on_cpu(program, case)), words_of(case, on_gpu[case.key]))
    ]
    assert wrong == []


def test_the_textures_that_the_gpu_refuses_are_refused_with_its_errors(recording):
    assert [texture.refusal() for texture in creations()] == recording["refusals"].tolist()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_named(name, program):
    case, without, reason, words = FAULTS[name]
    with pytest.raises(CellError, match=words) as caught:
        run_on_cpu(program, case, without)
    assert caught.value.reason is reason
