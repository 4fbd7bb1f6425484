"""NVRTC, the cache, and the limits of each target."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import KERNEL, ROOT, SUITE, run, write_suite

from harness.compiler import cache, nvcc, toolkit
from harness.compiler.binary import Binary, Unit
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.pool import Pool
from harness.results import CellError

WITH_FACTOR = KERNEL.replace("2 *", "FACTOR *")
WITH_HEADER = '#include "inner/outer.cuh"\n' + WITH_FACTOR


@pytest.fixture(scope="module")
def nvrtc():
    return Nvrtc()


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    return {"HARNESS_CACHE_DIR": str(tmp_path / "cache")}


def build(nvrtc, source, options=(), include=(), kernel="twice", cc=90):
    """The binary, and whether it had to be compiled."""
    pool = Pool()
    try:
        return pool.compile(nvrtc, Unit(source, options, include, (kernel,)), cc).result(), bool(pool.compiled)
    finally:
        pool.close()


def with_headers(folder, factor=2, kernel=WITH_HEADER):
    write_suite(folder, kernel=kernel)
    (folder / "inner").mkdir(exist_ok=True)
    (folder / "inner" / "outer.cuh").write_text('#pragma once\n#include "factor.cuh"\n#include "../inner/outer.cuh"\n')
    (folder / "inner" / "factor.cuh").write_text(f"#define FACTOR {factor}\n")
    return folder / "kernel.cu"


def test_editing_a_header_changes_what_runs_and_a_second_run_compiles_nothing(tmp_path, device):
    with_headers(tmp_path)
    environment = {"HARNESS_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (run(tmp_path / "suite.yaml", device=device, env=environment) for _ in range(2))
    assert (first.code, second.code, second.json["compiled"]) == (0, 0, 0)
    assert first.json["compiled"] == second.json["cached"] > 0
    with_headers(tmp_path, factor=3)
    edited = run(tmp_path / "suite.yaml", device=device, env=environment)
    assert edited.results() == {"mismatch"}
    assert edited.cells[0]["binary"] != first.cells[0]["binary"]


def test_compiling_imports_neither_cupy_nor_numpy(tmp_path):
    script = """\
import sys
from pathlib import Path
from harness.compiler.binary import Unit
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.sources import snapshot
source = Path(sys.argv[1])
assert Nvrtc().compile(Unit(source, (), (), ("twice",)), snapshot(source, (), ()), 90).image
assert "cupy" not in sys.modules and "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, write_suite(tmp_path).with_name("kernel.cu")], cwd=ROOT, check=True)


def test_the_key_covers_options_instances_and_architecture(tmp_path, nvrtc, own_cache):
    source = tmp_path / "k.cu"
    source.write_text("template <int N> __global__ void k(float* x) { *x = *x * N / F; }")
    ways = [{}, {"options": ("-DF=5",)}, {"kernel": "k<4>"}, {"cc": 80}, {"options": ("-DF=3", "--ftz=true")}]
    ways = [{"options": ("-DF=3",), "kernel": "k<2>"} | way for way in ways]
    assert len({build(nvrtc, source, **way)[0].digest for way in ways}) == len(ways)
    assert not any(build(nvrtc, source, **way)[1] for way in ways)


BY_MACRO = {
    "quoted": '#define HEADER "../a b/factor.cfg"\n#include HEADER // why\n',
    "bracketed": "#define HEADER <factor.cfg>\n#include \\\n  HEADER\n",
    "pasted": "#define TEXT(x) #x\n#define HEADER(x) TEXT(x.cfg)\n#include HEADER(factor)\n",
    "absolute": '#define HEADER "FOLDER/a b/factor.cfg"\n#include HEADER\n',
    "in_place_of_the_toolkits": '#define HEADER "cuda_fp16.h"\n#include HEADER\n',
    "twice": '#define H "empty.h"\n#include "pick.h"\n#undef H\n#define H "factor.cfg"\n#include "pick.h"\n',
    "tested": '#define HEADER "factor.cfg"\n#if __has_include(HEADER)\n#include HEADER\n#endif\n',
}


@pytest.mark.parametrize("way", BY_MACRO)
def test_a_header_that_a_macro_names_is_followed(tmp_path, nvrtc, own_cache, way):
    kernel = BY_MACRO[way].replace("FOLDER", str(tmp_path)) + "/*\n#include nothing */\n" + WITH_FACTOR
    source, folder = write_suite(tmp_path / "src", kernel=kernel).with_name("kernel.cu"), tmp_path / "a b"
    folder.mkdir()
    for name, text in {"empty.h": "", "pick.h": "#include H\n", "cuda_fp16.h": '#include "factor.cfg"\n'}.items():
        (folder / name).write_text(text)
    builds = []
    for factor in (2, 3, 2):
        (folder / "factor.cfg").write_text(f"#define FACTOR {factor}\n")
        builds.append(build(nvrtc, source, include=(folder,)))
    assert builds[0][0].digest == builds[2][0].digest != builds[1][0].digest
    assert [compiled for _, compiled in builds] == [True, True, way == "tested"]


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_each_configuration_gets_the_header_that_its_macro_names(tmp_path, compiler):
    if compiler == "nvcc" and not toolkit.find_nvcc():
        pytest.skip("needs nvcc")
    kernel = "#define TEXT(x) #x\n#define NAME(x) TEXT(../x.h)\n#include NAME(KIND)\n" + WITH_FACTOR
    suite = f"compiler: {compiler}\n{SUITE}    defines: {{KIND: [right, wrong, absent]}}\n"
    (tmp_path / "right.h").write_text("#define FACTOR 2\n")
    (tmp_path / "wrong.h").write_text("#define FACTOR 3\n")
    done = run(write_suite(tmp_path / "src", suite, kernel), "-k", "n == 100")
    assert [cell["reason"] for cell in done.cells] == [None, "mismatch", "compile_error"]
    assert "kernel.cu:3" in done.cells[2]["message"]
    assert "harness_" not in done.cells[2]["message"]


@pytest.mark.skipif(not toolkit.find_nvcc(), reason="needs nvcc")
def test_the_key_covers_what_nvcc_finds_by_itself(tmp_path, nvrtc, own_cache):
    kernel = "#ifdef __CUDA_ARCH__\n#include <factor.h>\n#else\n#define FACTOR 0\n#endif\n" + WITH_FACTOR
    source = write_suite(tmp_path, kernel=kernel).with_name("kernel.cu")
    first, second = tmp_path / "first", tmp_path / "se cond"
    first.mkdir()
    second.mkdir()
    options, builds = (nvcc.OPTION, f"-isystem={first}", f"-isystem={second}"), []
    for folder, factor in ((second, 2), (second, 2), (second, 3), (first, 4)):
        (folder / "factor.h").write_text(f"#define FACTOR {factor}\n")
        builds.append(build(nvrtc, source, options))
    assert [compiled for _, compiled in builds] == [True, False, True, True]
    assert len({binary.digest for binary, _ in builds}) == 3


def test_a_linked_header_includes_what_lies_beside_the_link(tmp_path, nvrtc, own_cache):
    source = with_headers(tmp_path, kernel='#include "outer.cuh"\n' + WITH_FACTOR)
    (tmp_path / "outer.cuh").symlink_to("inner/outer.cuh")
    (tmp_path / "factor.cuh").write_text("#define FACTOR 5\n")
    assert build(nvrtc, source)[0].digest == build(nvrtc, with_headers(tmp_path / "plain", 5))[0].digest


def test_a_new_header_that_hides_another_is_noticed(tmp_path, nvrtc, own_cache):
    source = with_headers(tmp_path, kernel='#include "factor.cuh"\n' + KERNEL.replace("2 *", "FACTOR *"))
    before = build(nvrtc, source, include=(tmp_path / "inner",))[0]
    (tmp_path / "factor.cuh").write_text("#define FACTOR 5\n")
    assert build(nvrtc, source, include=(tmp_path / "inner",))[0].digest != before.digest


def test_neither_the_folder_nor_a_comment_changes_the_cubin(tmp_path, nvrtc, own_cache):
    kernel = WITH_HEADER.replace("    if", "    assert(n > 0);\n    if")
    here, there = (
        with_headers(tmp_path / "a", kernel=kernel),
        with_headers(tmp_path / "b b", kernel=kernel + "// why\n"),
    )
    assert build(nvrtc, here)[0].digest == build(nvrtc, there)[0].digest


def test_a_damaged_entry_is_compiled_again_and_writers_do_not_collide(tmp_path, nvrtc, own_cache):
    source = with_headers(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        (digest,) = set(pool.map(lambda _: build(nvrtc, source)[0].digest, range(4)))
    (entry,) = cache.cache_folder().glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    binary, compiled = build(nvrtc, source)
    assert (binary.digest, compiled) == (digest, True)
    shutil.rmtree(cache.cache_folder())
    cache.cache_folder().write_text("a file, so nothing can be stored")
    assert build(nvrtc, source)[0].digest == digest


def test_entries_unused_for_a_month_are_dropped_and_nothing_else_is(own_cache):
    binary, folder = Binary(b"image", {}), cache.cache_folder()
    for key in ("used", "unused"):
        cache.store(key, binary)
    (folder / "ab").mkdir(exist_ok=True)
    (folder / "ab" / "notes").write_text("the user's own")
    for path in folder.rglob("*"):
        os.utime(path, (0, time.time() - cache.KEPT_SECONDS - 60))
    assert cache.load("used") == binary
    cache.store("new", binary)
    assert [cache.load(key) for key in ("used", "unused", "new")] == [binary, None, binary]
    assert (folder / "ab" / "notes").exists()


def test_an_error_points_at_the_users_own_file_and_line(tmp_path, nvrtc, own_cache):
    source = with_headers(tmp_path)
    (tmp_path / "inner" / "factor.cuh").write_text("#define FACTOR 2\n\nint broken = ;\n")
    with pytest.raises(CellError) as caught:
        build(nvrtc, source)
    assert caught.value.reason == "compile_error"
    assert caught.value.message.startswith(f"{tmp_path}/inner/factor.cuh:3: error")


def test_resources_and_the_widest_access_are_read(tmp_path, nvrtc, own_cache):
    source = tmp_path / "k.cu"
    source.write_text(
        "__global__ void __launch_bounds__(128) wide(float4* x) { __shared__ float4 s[9]; s[threadIdx.x] = *x;"
        " __syncthreads(); *x = s[1]; }\n__global__ void narrow(short* x) { ++*x; }"
    )
    wide, narrow = (build(nvrtc, source, kernel=name)[0].kernels[name] for name in ("wide", "narrow"))
    assert (wide.shared, wide.max_threads, wide.alignment) == (144, 128, 16)
    assert (narrow.shared, narrow.max_threads, narrow.alignment) == (0, 1024, 2)
    assert narrow.registers > 0


HUNGRY = """
extern "C" __global__ void hungry(int n, const float* x, float* y) {
    float kept[100];
#pragma unroll
    for (int k = 0; k < 100; ++k) kept[k] = ((const volatile float*)x)[k % n];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 100; ++k) y[k % n] = kept[99 - k];
}
extern "C" __global__ void newer(int n, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef NEWER
    if (__reduce_add_sync(~0u, 1) == 32 && i < n) y[i] = 2 * x[i];
#endif
}
"""


def test_each_default_target_says_which_cells_it_cannot_launch(tmp_path):
    variants = """\
  roomy: {launch: {<<: *launch, shared: 120000}}
  hungry: {launch: {<<: *launch, kernel: hungry, block: 1024}}
  newer: {options: -DNEWER, launch: {<<: *launch, kernel: newer}}
  fenced: {options: -DNEWER, where: gpu.cc >= 80, launch: {<<: *launch, kernel: newer}}
"""
    finished = run(write_suite(tmp_path, SUITE + variants, KERNEL + HUNGRY), "-k", "n == 100", targets=None)
    fits = {(fit["variant"], fit["target"]): fit for fit in finished.json["targets"]}
    assert {"T4", "A100", "A10G", "L4", "H100", "B200"} <= {target for _, target in fits}
    assert [fits["roomy", target]["reason"] for target in ("T4", "A100", "L4")] == ["unsupported", None, "unsupported"]
    assert "needs 120000 bytes of shared memory; T4 (sm_75) allows 65536" in fits["roomy", "T4"]["message"]
    assert "registers" in finished.of("hungry")[0]["message"]
    assert ("fenced", "T4") not in fits
    results = [cell["reason"] or cell["outcome"] for cell in finished.cells]
    assert results == ["passed", "passed", "launch_limit", "compile_error", "passed"]
    assert "For T4" in finished.of("newer")[0]["message"]


def test_macros_may_have_the_short_names_that_people_use(tmp_path, device):
    macros = "    defines: {T: float32, N: 2, F: 1, P: 1, I: 1, H: 1, R: 1, list: 1}\n"
    kernel = "#include <cuda_fp16.h>\n#define code 1\n" + KERNEL.replace("float", "T").replace("2 *", "N *")
    macros += "  other: {source: other.cu, defines: {size: 1, type: 1}, launch: *launch}\n"
    (tmp_path / "other.cu").write_text(KERNEL)
    assert run(write_suite(tmp_path, SUITE + macros, kernel), device=device).results() == {"passed"}


def test_two_installations_that_share_a_cache_both_name_the_users_line(tmp_path):
    suite = write_suite(
        tmp_path, kernel=KERNEL.replace("    if (i", "    if (threadIdx.x < 32) __syncthreads();\n    if (i")
    )
    shutil.copytree(ROOT / "harness", tmp_path / "other" / "harness")
    for folder in (tmp_path / "other", ROOT):
        done = run(suite, cwd=folder)
        assert done.cells[0]["message"].startswith("kernel.cu:3:")


def test_the_parent_of_a_run_or_a_gate_does_not_wait_for_numpy():
    script = "import sys, harness.gating.gate, harness.pipeline.run; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"


def test_nvrtcs_process_imports_nothing_else_of_the_harness():
    script = "import sys, harness.compiler.nvrtc_server; print(*(name for name in sys.modules if 'harness.' in name))"
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert imported.split() == ["harness.compiler", "harness.compiler.nvrtc_server"]
