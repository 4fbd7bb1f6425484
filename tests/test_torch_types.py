"""Torch's types in kernels. tests/kinds has the kernels that run."""

import re
import subprocess

import pytest
from support import TESTS

from harness import dtypes
from harness.compiler import nvcc, toolkit
from harness.compiler.binary import Kernel, Unit
from harness.compiler.members import bind_parameters
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.signature import Parameter
from harness.compiler.sources import snapshot
from harness.compiler.torch_types import as_dispatched
from harness.results import CellError
from harness.suite.model import Role
from harness.suite.plan import Plan, PlannedLaunch
from harness.suite.values import Array, Window

DISPATCH = 'void f(at::Tensor x) { AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "k", [&] { g<scalar_t>(); }); }'


def instructions(ptx):
    """In their order, with their constants, and with registers numbered as they first appear."""
    lines = re.findall(r"^\W*([a-z]+\.[\w.]+\s[^;]*);", ptx.partition(".entry")[2], re.M)
    numbers = {}
    return [
        re.sub(r"%\w+", lambda name: str(numbers.setdefault(name[0], len(numbers))), re.sub(r"\w+_param", "", line))
        for line in lines
    ]


@pytest.mark.skipif(toolkit.find_nvcc() is None, reason="needs a CUDA toolkit")
def test_the_stand_ins_give_the_instructions_of_the_installed_headers():
    compiler, source = Nvrtc(), TESTS / "torch_arithmetic.cu"
    if "release {}.{},".format(*compiler.release) not in subprocess.getoutput(f"{toolkit.find_nvcc()} --version"):
        pytest.skip("nvcc and NVRTC are of different releases")
    ours, theirs = (
        compiler.compile(Unit(source, options, (), ("arithmetic",)), snapshot(source, (), ()), 90, as_ptx=True)
        for options in ((), (nvcc.OPTION,))
    )
    assert b"harness_torch_types.cuh" in ours.image and b"TensorAccessor.h" in theirs.image
    assert ours.kernels["arithmetic"].parameters == theirs.kernels["arithmetic"].parameters
    assert len(instructions(ours.image.decode())) > 1000
    assert instructions(ours.image.decode()) == instructions(theirs.image.decode())


@pytest.mark.parametrize(
    ("text", "spelt"),
    [
        (DISPATCH, "k<at::Half, at::BFloat16>"),
        (
            DISPATCH + "auto p = reinterpret_cast<__half*>(q); auto h = static_cast<half>(1);",
            "k<at::Half, at::BFloat16>",
        ),
        (DISPATCH + "template <> struct Native<at::Half> { using type = __half; };", "k<__half, __nv_bfloat16>"),
        (DISPATCH + "void h() { g<half>(); }", "k<__half, __nv_bfloat16>"),
        (f"// {DISPATCH}", "k<__half, __nv_bfloat16>"),
    ],
)
def test_float16_is_torchs_type_only_where_the_file_can_ship_no_other(tmp_path, text, spelt):
    (source := tmp_path / "k.cu").write_text(text)
    assert as_dispatched("k<__half, __nv_bfloat16>", snapshot(source, (), ())) == spelt


@pytest.mark.parametrize(
    ("dtype", "shape", "strides", "words"),
    [
        ("int32", (2**16, 2**15), None, "beyond int32"),
        ("int32", (2, 3), (6, 4), "multiples of 4"),
        ("uint32", (2, 3), None, "is an array of uint32"),
    ],
)
def test_an_accessor_refuses_what_torch_could_not_give_it(dtype, shape, strides, words):
    array = Array("x", dtypes.find(dtype), shape, Role.IN, window=strides and Window("all", 0, strides))
    launch = PlannedLaunch("suite.yaml:1", "k", (1, 1, 1), (1, 1, 1), 0, (array,))
    kernel = Kernel("k", (Parameter("int", 4, pointer=True, vector=False, rank=2, index=4),))
    with pytest.raises(CellError, match=words):
        bind_parameters(launch, kernel, Plan({"x": array}, (launch,)))
