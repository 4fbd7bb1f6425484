"""The parser reads what compilers and inline assembly write, and refuses anything else with its line."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.ptx.parser import parse
from harness.ptx.syntax import Address, Integer, Name, Pair, PtxError, Real, UnsupportedError, Vector
from harness.ptx.translate import translate

MODULE = """\
.version 8.0
.target sm_90a
.address_size 64
.extern .func (.param .b32 result) vprintf(.param .b64 text, .param .b64 values);
.const .align 4 .f32 weights[2] = {0f3F800000, 2.5};
.global .align 8 .u64 second = generic(weights)+4;
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 result) twice(.param .b32 value) {
    .reg .f32 %f<2>;
    ld.param.f32 %f0, [value];
    add.rn.f32 %f1, %f0, %f0;
    st.param.f32 [result+0], %f1;
    ret;
}
.visible .entry k(.param .u64 .ptr .global .align 4 y, .param .align 4 .b8 pair[8]) .maxntid 64, 1, 1 {
    .local .align 4 .b8 __local_depot0[32];
    .reg .b64 %SPL, %rd<4>;
    .reg .b32 %r<6>;
    .reg .pred %p<2>;
    .shared .align 4 .b8 tile[256];
    .loc 1 7 3
    mov.u64 %SPL, __local_depot0; /* its arrays */
    add.u64 %rd2, %SPL, 16;
    ld.param.u64 %rd1, [y];
    mov.u32 %r1, %tid.x; // the lane
    .loc 2 9 1, function_name $L__info_string0, inlined_at 1 7 3
    shfl.sync.bfly.b32 %r2|%p1, %r1, (1 << 2) + 1, 0x1f, -1;
$L__again:
    ld.global.v2.u32 {%r3, %r4}, [%rd1+-8];
    mul.f32 %r5, %r3, %r4;
    add.f32 %r5, %r5, 0f3F800000;
    cvt.rn.f16x2.f32 %r3, %r5, %r4;
    atom.shared.cas.b32 %r3, [tile+4], %r1, 017;
    cp.async.ca.shared.global [dynamic], [%rd1], 4;
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1, %r2}, {%r3, %r4}, {%r5}, {%r1, %r2};
    @!%p1 bra $L__again;
    { .param .b32 given; .param .b32 got; st.param.b32 [given], %r3; call.uni (got), twice, (given); }
    bar.sync 0;
    st.local.u32 [%rd2], %r3;
    ret;
}
.file 1 "kernel.cu"
.section .debug_str { $L__info_string0: .b8 95,0 }
"""
PIECES = re.findall(r"\s+|[\w$%]+|.", MODULE)
STRAY = ["", "{", "}", "(", "[", "-", "|", '"', "/*", "\0", "é", "9" * 5000, "0f1", "1e999", "1.0e999", ".b128", "_"]


def operands_of(opcode):
    statements = parse(MODULE).functions["k"].body.statements
    return next(each.operands for each in statements if getattr(each, "opcode", "").startswith(opcode))


def test_operands_are_read_as_ptx_defines_them():
    assert operands_of("shfl") == (Pair(Name("%r2"), Name("%p1")), Name("%r1"), Integer(5), Integer(31), Integer(-1))
    assert operands_of("ld.global") == (Vector((Name("%r3"), Name("%r4"))), Address(Name("%rd1"), -8))
    assert operands_of("add.f32")[2] == Real(0x3F800000, 32)
    assert operands_of("atom")[3] == Integer(15)


def test_the_layout_has_initial_values_and_the_users_lines():
    translation = translate(MODULE, None, lambda path: path)
    weights, second, *_ = translation.layout.variables
    assert (translation.unsupported, weights.initial.hex()) == ((), "0000803f00002040")
    assert [(pointer.variable, pointer.offset) for pointer in second.pointers] == [(0, 4)]
    assert [(frame.file, frame.line) for frame in translation.layout.sites[0].frames] == [("kernel.cu", 7)]


@pytest.mark.parametrize("opcode", ["frobnicate.f32", "add.rn.wrap.f32", "add.e4m3"])
def test_an_unknown_instruction_modifier_or_type_is_named(opcode):
    translation = translate(MODULE.replace("add.rn.f32", opcode), None, lambda path: path)
    assert translation.unsupported == (f"the instruction {opcode}",)


def test_an_error_gives_the_line_and_what_was_expected():
    with pytest.raises(PtxError, match=r"line 11: expected ';', but found 'add.rn.f32'"):
        parse(MODULE.replace("[value];", "[value]"))


EDITS = st.lists(st.tuples(st.integers(0, len(PIECES) - 1), st.sampled_from(STRAY + sorted(set(PIECES)))), max_size=3)


@settings(max_examples=1000, derandomize=True, database=None, deadline=None)
@given(edits=EDITS, length=st.none() | st.integers(0, len(PIECES)))
def test_damaged_ptx_is_translated_or_refused_cleanly(edits, length):
    pieces = list(PIECES)
    for at, piece in edits:
        pieces[at] = piece
    text = "".join(pieces[:length])
    try:
        translate(text, None, lambda path: path)
    except PtxError as error:
        assert 1 <= int(re.match(r"line (\d+): expected", str(error))[1]) <= text.count("\n") + 1
    except UnsupportedError as error:
        assert str(error)
