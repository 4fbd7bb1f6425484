"""Files with host code in them. That their kernels run right is in tests/kinds."""

import pytest
from support import KERNEL, TESTS, run, write_suite

from harness.compiler import nvcc, toolkit
from harness.compiler.binary import Unit
from harness.compiler.hostcode import device_code
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.sources import snapshot
from harness.results import CellError

MAIN = "int main() { return 0; }\n"
WHOLE = f"""\
source: {TESTS / "kinds" / "program.cu"}
compiler: nvcc
reference: reference.py:twice
cases:
  check: {{n: 100}}
args:
  x: {{dtype: float32, shape: n}}
  y: {{dtype: float32, shape: n, role: out}}
variants:
  templated:
    launch: {{kernel: "ops::twice<Doubling>", grid: 2, block: 64, args: [n, x, y]}}
  scaled:
    launch: {{kernel: scaled, grid: 2, block: 64, args: [{{n: n, x: x, y: y}}], globals: {{scale: [0, 2]}}}}
"""


@pytest.fixture(scope="module")
def nvrtc():
    return Nvrtc()


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setattr(toolkit, "find_nvcc", lambda: None)


def build(nvrtc, folder, text, options=(), kernel="twice"):
    (source := folder / "kernel.cu").write_text(text)
    return nvrtc.compile(Unit(source, options, (), (kernel,)), snapshot(source, (), ()), 90)


@pytest.mark.parametrize(
    "host",
    [
        MAIN,
        "#include <iostream>\nstd::ostream& operator<<(std::ostream& out, const float2& v) { return out << v.x; }",
        '#include "stdio.h" /* a comment\nthat goes on */\nFILE* log_file = fopen("a", "w");',
        "void launch(int n);",
        "__host__ int only_host() { return 1; }",
        "auto later(int a) -> decltype(a) { return a; }",
        "template <class T = int, int N = (1 > 2)> T f() { return T{}; }\ntemplate <> char f<char>() { return 0; }",
        "#include <vector>\nclass A : std::vector<int> { public: A() : n{1}, m(2) {} ~A(); private: int n, m; };",
        "#include <stdio.h>\ntypedef struct { FILE* file; } Log, *Handle;\nstatic Log logs[2] = {{0}, {0}};",
        "#include <stdio.h>\nvoid (*callback)(FILE*) = 0;\nauto lambda = [](int a) { return a; };",
        '#define TEST(name) void test_##name()\nTEST(a) { puts("a"); }\n' + MAIN,
        '#ifdef __cplusplus\nextern "C" {\n#endif\nvoid f(void);\n#ifdef __cplusplus\n}\n#endif',
        "namespace a::b { inline namespace c { int f() { return '}'; } } }",
        "#ifdef A\nvoid f(int a) {\n#else\nvoid f() {\n#endif\n}",
        "#include <thrust/device_vector.h>\n#include <cublas_v2.h>\nusing namespace thrust;\ncublasHandle_t handle;",
        "struct Both { int a; int on_host() { return a; } __device__ int on_device() { return a; } };",
        "template <class T, bool R = sizeof(T) >= 4> struct X;\ntemplate <int N = 1 << 2> void f() {}",
        "#include <exception>\nstruct E : std::exception { virtual ~E(); };\nstatic_assert(sizeof(std::size_t) == 8);",
        "template <class F> void each(F) {}\nvoid f() { each([&] __device__(int) {}); }",
        "#include <vector>\ntemplate <class... T> struct B { B() : d{sizeof(T)...} {} std::vector<int> d; };\n"
        "using S = B<float, float>;\nvoid f(S&) {}",
        "#include <torch/all.h>\nvoid f() {\n#if TORCH_VERSION_MAJOR > 1 && defined(__GNUC__)\ng();\n#endif\n}",
        "int f() try { return 1; } catch (...) { return 0; }",
    ],
)
def test_host_code_has_no_part_in_the_cubin(nvrtc, tmp_path, no_nvcc, host):
    assert build(nvrtc, tmp_path, f"{host}\n{KERNEL}").digest == build(nvrtc, tmp_path, KERNEL).digest


@pytest.mark.parametrize(
    ("before", "factor"),
    [
        ("#define HD __host__ __device__\nHD float two() { return 2; }", "two()"),
        ("#define MAKE(name) __device__ float name() { return 2; }\nMAKE(two)", "two()"),
        ("#define CONSTANT(name) constexpr float name = 2;\nCONSTANT(two)", "two"),
        ("const int one = 1, two = one + one;", "two"),
        ("constexpr int one(1);\n#define TWO (one + one)", "TWO"),
        ("enum { zero, one, two };", "two"),
        ("template <class T> constexpr T two() { return 2; }", "two<int>()"),
        ("template <int> struct Of { enum { v = 3 }; };\ntemplate <> struct Of<1> { enum { v = 2 }; };", "Of<1>::v"),
        ("struct __align__(8) S { char a; void (*f)(int); int g() { return 0; } };", "sizeof(S) / 8"),
        ("namespace n { typedef short T; }\nnamespace m = n;\nusing m::T;", "sizeof(T)"),
        ("template <class T> constexpr int of = 3;\ntemplate <class T> constexpr int of<T*> = 2;", "of<int*>"),
        ("void f() {\n#define TWO 2 /* a\n} */\n}", "TWO"),
        ("#define TWO ( /* a \\\n b */ \\\n 2)", "TWO"),
        ("#include <stdint.h>", "sizeof(int16_t)"),
        ("#include <limits.h>\n#include <math.h>\nconstexpr float top = INFINITY;", "(top > INT_MAX ? 2 : 0)"),
        ("#include <cufft.h>\n#include <cuda.h>", "sizeof(CUtensorMap) / sizeof(cufftComplex) / 8"),
        ("#ifdef __linux__\n#include <unistd.h>\n#else\n#error no\n#endif", "2"),
        ("#include <tuple>\n#include <type_traits>\nusing V = std::void_t<int>;", "std::get<0>(std::make_tuple(2))"),
        ("#include <cub/cub.cuh>\nusing WarpScan = cub::WarpScan<int>;", "(sizeof(WarpScan) ? 2 : 0)"),
        ('__extension__ typedef short T;\n__device__ void f() { __asm__ __volatile__("exit;"); }', "sizeof(T)"),
        ("#ifndef M_PI\n#define M_PI 3.14f\n#endif", "sizeof(M_PI) / 4"),
        ("#ifndef _MY_H_\n#define _MY_H_\n#if CUDART_VERSION > 9000 && !_WIN32\n#define TWO 2\n#endif\n#endif", "TWO"),
        ("template <class T, bool R = sizeof(T) >= 4> struct X { enum { v = R + 1 }; };", "X<int>::v"),
        ("typedef unsigned long uint64_t;", "sizeof(uint64_t) / 4"),
    ],
)
def test_what_device_code_uses_stays(nvrtc, tmp_path, no_nvcc, before, factor):
    kernel = f"__global__ void twice(float* y) {{ if ({factor} != 2) {{ __shared__ volatile int a; *y = a; }} }}"
    assert build(nvrtc, tmp_path, f"{before}\n{MAIN}{kernel}").kernels["twice"].shared == 0  # the branch is dead


def test_default_device_keeps_the_functions_that_kernels_call(nvrtc, tmp_path):
    text = f"float two() {{ return 2; }}\n{KERNEL.replace('2 *', 'two() *')}int main() {{ twice<<<1, 1>>>(0, 0, 0); }}"
    assert build(nvrtc, tmp_path, text, ("-default-device",)).kernels["twice"].registers


def test_every_line_keeps_its_number():
    source = TESTS / "kinds" / "program.cu"
    sources = snapshot(source, (), ())
    lines = device_code(sources, Unit(source, (), (), ("scaled",))).text.split("\n")
    pairs = list(zip(lines, sources.text.split("\n"), strict=True))
    assert all(ours == theirs for ours, theirs in pairs if "__global__" in theirs or theirs.startswith("#define"))
    assert not any("<<<" in line or "main" in line for line in lines)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("float two() { return 2; }\n" + KERNEL.replace("2 *", "two() *"), 4, "kernel.cu:1). If device code needs it"),
        ('\n#include "tuning.h"\n' + KERNEL + MAIN, 2, "Name the folder that holds tuning.h under include:"),
        (MAIN + KERNEL + "}", 1, "Check the brackets"),
        (MAIN + 'static_assert(sizeof(int) == 2, "guard");\n' + KERNEL, 2, "guard"),
    ],
)
def test_a_failure_names_the_line_and_the_remedy(nvrtc, tmp_path, no_nvcc, text, line, words):
    with pytest.raises(CellError) as caught:
        build(nvrtc, tmp_path, text)
    assert caught.value.reason == "compile_error"
    assert caught.value.message.startswith(f"{tmp_path}/kernel.cu:{line}: ")
    assert words in caught.value.message


@pytest.mark.skipif(toolkit.find_nvcc() is None, reason="needs a CUDA toolkit")
def test_nvcc_compiles_a_program_whole(tmp_path, device):
    finished = run(write_suite(tmp_path, WHOLE), device=device)
    assert (finished.results(), len(finished.cells)) == ({"passed"}, 2), finished.output


@pytest.mark.skipif(toolkit.find_nvcc() is None, reason="needs a CUDA toolkit")
def test_nvcc_gives_the_same_cubin_anywhere_and_sees_errors_in_host_code(nvrtc, tmp_path):
    (tmp_path / "other").mkdir()
    text = "namespace { __global__ void twice(float* y) { *y *= 2; } }"
    assert len({build(nvrtc, folder, text, (nvcc.OPTION,)).digest for folder in (tmp_path, tmp_path / "other")}) == 1
    with pytest.raises(CellError, match=r"kernel\.cu:5: error"):
        build(nvrtc, tmp_path, KERNEL + "int main() { return missing; }", (nvcc.OPTION,))


def test_without_a_toolkit_nvcc_is_unsupported(nvrtc, tmp_path, no_nvcc):
    with pytest.raises(CellError, match="need a CUDA toolkit") as caught:
        build(nvrtc, tmp_path, KERNEL, (nvcc.OPTION,))
    assert caught.value.reason == "unsupported"
