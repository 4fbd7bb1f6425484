"""What a launch can pass to a kernel, and what it is told where it cannot. tests/kinds has the kernels that run."""

import struct
from dataclasses import replace

import pytest
from support import write_suite
from test_suite import entries

from harness.compiler import nvcc, toolkit
from harness.compiler.binary import Unit
from harness.compiler.limits import require_signatures, resources
from harness.compiler.members import bind_parameters
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.overloads import chosen
from harness.compiler.sources import snapshot
from harness.results import CellError

SOURCE = """\
namespace physics {
template <class T> struct Built {
    int n;
    T gain, *unused;
    explicit Built(int size) : n(size), gain(2), unused(nullptr) {}
};
}
struct Outer { char tag; physics::Built<float> inner; };
__global__ void built(Outer o, float* y) {}

float setting();
struct Read { int n; float gain[2]; Read(); };
Read::Read() { gain[0] = gain[1] = setting(); }
__global__ void reads(Read r, float* y) {}

struct Pair { float first, second; Pair(float a, float b) : first(a), second(b) {} };
class Hidden { int secret = 7; public: int n; Pair pair{1, 2}; };
__global__ void hidden(Hidden h, dim3 size, float* y) {}

struct Table { float cells[4]; Pair pair; };
__global__ void table(Table t, float* y) {}

namespace {
__global__ void twice(const void* x, float* y) {}
__global__ void twice(const float* x, float* y) {}
__global__ void twice(float gain, const float* x, float* y) {}
__global__ void twice(double gain, const float* x, float* y) {}
}

template <class T> __global__ void read(const T* x, float* y) {}
__global__ void read(const char* x, float* y) {}
__global__ void read(const double* x, float* y) {}

struct Extent { int w = 4; };
struct Image : Extent { int h = 2, pitch = w; };
__global__ void image(Image i, float* y) {}
struct Sided {
#ifdef __CUDA_ARCH__
    int side = 1;
#else
    int side = 7;
#endif
};
__global__ void sided(Sided s, float* y) {}

struct Mesh { const float* u; const Pair* pairs; };
struct Sampled { int n; cudaTextureObject_t texture; };
__global__ void rows(const float* const* x, float* y) {}
__global__ void mesh(Mesh m, const Mesh* others, float* y) {}
__global__ void sampled(Sampled s, cudaSurfaceObject_t out, unsigned long long seed, float* y) {
    surf1Dwrite(y[seed] = tex1Dfetch<float>(s.texture, 0), out, 0);
}
"""
HEAD = """\
source: kernel.cu
reference: reference.py:twice
cases: {check: {n: 4}}
args:
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
  bytes: {dtype: uint8, shape: 64}
  doubles: {dtype: float64, shape: n}
  room: {dtype: int64, shape: 2, role: scratch}
  wide: {dtype: float64, value: 2}
variants:
"""
# Each launch, with what its refusal says.
LAUNCHES = {
    ("built", "{tag: 0, inner: {n: n, gain: 2, unused: 0}}"): None,
    ("built", "{tag: 0, inner: {n: n, unused: 0}}"): 'no value for "inner.gain"',
    ("built", "{}"): 'no value for "tag", "inner"',
    ("reads", "{n: n, gain: [1, 2]}"): None,
    ("reads", "{n: n}"): 'no value for "gain"',
    ("reads", "{n: n, gain: [1]}"): 'no value for a part of "gain"',
    ("hidden", "{n: n}, [5]"): None,
    ("hidden", "{secret: 1}, [5]"): 'the member "secret" of parameter 1 of hidden does not exist, or is not public',
    ("table", "{cells: x, pair: {first: 1, second: 2}}"): None,
    ("table", "{cells: y}"): 'the kernel cannot write "y"',
    ("table", "{cells: bytes}"): 'holds float32, but "bytes" is an array of uint8',
    ("twice", "x"): None,
    ("twice", "bytes"): None,
    ("twice", "wide, x"): None,
    ("twice", "2, x"): "fits 2 overloads of twice: (float32, a pointer to float32, a pointer to float32) and (float64",
    ("twice", "2"): "fits no overload of twice",
    ("read", "x"): "so C++ may take the template of that name",
    ("read", "doubles"): None,
    ("image", "{w: 7}"): 'no value for "pitch", whose default may depend on "w"',
    ("image", "{w: 7, pitch: 8}"): None,
    ("image", "{h: 7}"): None,
    ("sided", "{}"): None,
    ("rows", "room"): None,
    ("rows", "x"): 'host: (see "An array of structs"',
    ("rows", "[x, x]"): 'host: (see "An array of structs"',
    ("mesh", "{u: x, pairs: bytes}, bytes"): None,
    ("mesh", "{u: x}, {u: x}"): 'host: (see "An array of structs"',
    ("mesh", "{u: x}, 7"): 'host: (see "An array of structs"',
    ("mesh", "{pairs: {first: 1}}, 0"): 'at "pairs", is a pointer, but is given a list or a mapping',
    ("sampled", "{n: n}, {}, 3"): None,
    ("sampled", "{n: n}, 0, 3"): "parameter 2 of sampled is a texture or a surface object",
    ("sampled", "{texture: x}, {}, 3"): 'host: (see "A texture"',
}
needs_nvcc = pytest.mark.skipif(toolkit.find_nvcc() is None, reason="needs a CUDA toolkit")


@pytest.fixture(scope="module")
def nvrtc():
    return Nvrtc()


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """The plan of each launch, and one unit for them all."""
    variants = "".join(
        f"  v{number}: {{launch: {{kernel: {kernel}, grid: 1, block: 1, args: [{args}, y]}}}}\n"
        for number, (kernel, args) in enumerate(LAUNCHES)
    )
    found = entries(write_suite(tmp_path_factory.mktemp("arguments"), HEAD + variants, SOURCE))
    options = dict.fromkeys(option for entry in found for option in entry.unit.options)
    unit = replace(found[0].unit, options=tuple(options), kernels=tuple(dict(iter(LAUNCHES))))
    return {launch: entry.plan for launch, entry in zip(LAUNCHES, found, strict=True)}, unit


@pytest.fixture(scope="module")
def kernels(nvrtc, planned):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toolkit, "find_nvcc", lambda: None)
        return nvrtc.compile(planned[1], snapshot(planned[1].source, (), ()), 90).kernels


def build(nvrtc, folder, text, kernel, *options):
    (source := folder / "kernel.cu").write_text(text)
    return nvrtc.compile(Unit(source, options, (), (kernel,)), snapshot(source, (), ()), 90)


@pytest.mark.parametrize(("launch", "words"), LAUNCHES.items(), ids=map(" ".join, LAUNCHES))
def test_a_launch_is_taken_or_told_what_to_do(planned, kernels, launch, words):
    plan, refusal = planned[0][launch], None
    assert resources(plan, kernels).registers
    try:
        require_signatures(plan, kernels)
    except CellError as error:
        refusal = error.message
    assert refusal is None if words is None else words in refusal


def test_private_members_and_those_of_dim3_get_their_defaults(planned, kernels):
    plan = planned[0]["hidden", "{n: n}, [5]"]
    hidden, size, _ = bind_parameters(plan.launches[0], kernels["hidden"], plan)
    assert hidden.default == struct.pack("iiff", 7, 0, 1, 2)
    assert size.default.ljust(12, b"\0") == struct.pack("3I", 1, 1, 1)


def test_a_default_is_the_one_that_the_host_has(kernels):
    assert kernels["sided"].members["#0@"].default.ljust(4, b"\0") == struct.pack("i", 7)


@pytest.mark.parametrize(("args", "mangled"), [("x", "EPKfPf"), ("bytes", "EPKvPf"), ("wide, x", "EdPKfPf")])
def test_the_overload_with_the_exact_types_is_chosen(planned, kernels, args, mangled):
    plan = planned[0]["twice", args]
    assert kernels[chosen(plan.launches[0], kernels, plan).kernel].symbol.endswith(mangled)


def test_a_change_to_a_constructor_of_the_host_is_a_change_of_code(nvrtc, tmp_path):
    text = "struct Box { float gain; Box() : gain(2) {} };\n__global__ void k(Box box) {}\n"
    before, after = (build(nvrtc, tmp_path, each, "k", "--describe=k#0@") for each in (text, text.replace("2", "3")))
    assert before.digest != after.digest


def test_a_texture_in_a_variable_takes_no_number(nvrtc, tmp_path):
    text = (
        "__constant__ cudaTextureObject_t image;\n__global__ void k(float* y) { *y = tex1Dfetch<float>(image, 0); }\n"
    )
    variant = "  v: {launch: {kernel: k, grid: 1, block: 1, args: [y], globals: {image: 1}}}\n"
    (entry,) = entries(write_suite(tmp_path, HEAD + variant, text))
    with pytest.raises(CellError, match="image is a texture or a surface object"):
        require_signatures(entry.plan, nvrtc.compile(entry.unit, snapshot(entry.unit.source, (), ()), 90).kernels)


@pytest.mark.parametrize(
    ("kernel", "words", "options"),
    [
        ("launcher", "is a host function, not a kernel. Name it under host:", ()),
        ("Solver::step", "is a method, not a kernel", ()),
        ("made", "If a macro makes its overloads", ()),
        pytest.param("launcher", "is a host function, not a kernel", (nvcc.OPTION,), marks=needs_nvcc),
    ],
)
def test_what_is_no_single_kernel_points_to_host(nvrtc, tmp_path, monkeypatch, kernel, words, options):
    if not options:
        monkeypatch.setattr(toolkit, "find_nvcc", lambda: None)
    text = (
        "#define MAKE(T) __global__ void made(T* y) {}\nMAKE(int)\nMAKE(float)\n"
        "void launcher(float* y) { made<<<1, 1>>>(y); }\nstruct Solver { void step(float* y) { launcher(y); } };\n"
    )
    with pytest.raises(CellError, match=words):
        build(nvrtc, tmp_path, text, kernel, *options)


@needs_nvcc
def test_nvcc_finds_overloads_and_defaults_where_nvrtc_refuses_the_file(nvrtc, tmp_path):
    text = (
        "int rows = 1;\nstruct Box { float gain; Box() : gain(2) {} };\nstruct Sized { int n = rows; };\n"
        "template <class T> __global__ void k(Sized* y) {}\ntemplate <class T> __global__ void k(Box box, T* y) {}\n"
    )
    found = build(nvrtc, tmp_path, text, "k<int>", "--describe=k<int>#0@").kernels
    one, two = (found[name] for name in found["k<int>"].overloads)
    assert (len(one.parameters), two.members["#0@"].default) == (1, struct.pack("f", 2))


@needs_nvcc
def test_nvcc_does_not_leave_out_a_constructors_call_of_the_host(nvrtc, tmp_path):
    text = "struct Box { int n; Box() { reset(); } void reset() { n = 7; } };\n__global__ void k(Box box) {}\n"
    assert build(nvrtc, tmp_path, text, "k", "--describe=k#0@").kernels["k"].members["#0@"].default is None
