"""The gate on `host:` variants. All launchers share one source, because nvcc takes seconds for each."""

from dataclasses import replace

import pytest
from fake_gpu import FakeGpus
from gate_support import SUITE, repository

from harness import gpus
from harness.gating.examine import Policy
from harness.gating.gate import gate_suites
from harness.options import Listener, Options
from harness.settings import Settings
from harness.suite.find import load_suites

H100, T4 = (gpus.table()[name] for name in ("H100", "T4"))
SOURCE = """\
#include <cassert>
static __global__ void twice(int n, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
static void go(int n, const float* x, float* y, int blocks = 2, int threads = 64, int shared = 0) {
    if (shared) cudaFuncSetAttribute(twice, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
    twice<<<blocks, threads, shared>>>(n, x, y);
}
__global__ void clear(float* y) { *y = 0; }
static void go_clear(float* y) { clear<<<1, 1>>>(y); }
static int ask(cudaDeviceAttr what) {
    int value;
    cudaDeviceGetAttribute(&value, what, 0);
    return value;
}
static float first(const float* y) {
    float value;
    cudaMemcpy(&value, y, 4, cudaMemcpyDeviceToHost);
    return value;
}
#define SMS ask(cudaDevAttrMultiProcessorCount)
#define MAJOR ask(cudaDevAttrComputeCapabilityMajor)
void launch(int kind, int n, const float* x, float* y) {
    switch (kind) {
CASES
    default: go_clear(y);
    }
}
"""
PLAIN, READS = "go(n, x, y);", "go(n, x, y); first(y);"
# The launchers of the base and of the head. The check case has n=70, and the bench case n=128.
KINDS = {
    "reworded": (PLAIN, "{ int blocks = (n + 63) / 64; go(n, x, y, blocks); }"),
    "larger_grid": (PLAIN, "go(n, x, y, 4);"),
    "other_block": (PLAIN, "go(n, x, y, 4, 32);"),
    "when_less_aligned": (PLAIN, "go(n, x, y, size_t(x) % 32 ? 4 : 2);"),
    "counts_its_calls": (
        f"{{ static int calls; if (++calls % 100000) {PLAIN} else {PLAIN} }}",
        f"{{ static int calls; if (++calls % 100000) {PLAIN} else go(n, x, y, 1); }}",
    ),
    "asks_for_memory": (
        f"{{ size_t all, left; cudaMemGetInfo(&left, &all); {PLAIN} }}",
        "{ size_t all, left; cudaMemGetInfo(&left, &all); go(n, x, y, all >> 35 ? 1 : 2); }",
    ),
    "wrong_when_large": (PLAIN, "go(n, x, y, n > 100 ? 1 : 2);"),
    "grid_for_few_sms": (PLAIN, "go(n, x, y, SMS < 100 ? 1 : 2);"),
    "argument_for_old_gpus": (PLAIN, "go(MAJOR < 8 ? 64 : n, x, y);"),
    "asks_after_reading": (READS, f"{READS} if (SMS < 100) cudaMemset(y, 0, 4);"),
    "asserts_when_large": (PLAIN, f"assert(n < 100 || MAJOR >= 8); {PLAIN}"),
    "too_much_shared": (PLAIN, "go(n, x, y, 2, 64, n > 100 ? 80000 : 0);"),
    "accepted": (PLAIN, "go(n, x, y, 2, 64, 80000);"),
    "never_fitted": ("go(n, x, y, 2, 64, 70000);", "go(n, x, y, 2, 64, 80000);"),
    "reads_back": (READS, "go(n, x, y); if (first(y) == first(y)) cudaMemset(y, 0, 4);"),
}


def source(side):
    return SOURCE.replace(
        "CASES", "\n".join(f"    case {at}: {each[side]} break;" for at, each in enumerate(KINDS.values()))
    )


def variants(*names):
    lines = (f"  {name}: {{host: {{function: launch, args: [{[*KINDS].index(name)}, n, x, y]}}}}\n" for name in names)
    return [("suite.yaml", "kernel.cu", "host.cu"), ("suite.yaml", PLAIN_VARIANT, "".join(lines))]


PLAIN_VARIANT = "  plain:" + SUITE.partition("  plain:")[2]
BASE, HEAD = ("host.cu", "", source(0)), source(1).replace("<<<1, 1>>>", "<<<1, 32>>>")
CLEAR = "  clear: {launch: {kernel: clear, grid: 1, block: 1, args: [y]}}\n"
TUNING = '#include <cstdio>\nFILE* tuning() { return fopen("data/block.txt", "r"); }\n'
SCENARIOS = {
    "edited": ([BASE, *variants(*KINDS)], [("host.cu", source(0), HEAD)]),
    "unrun": ([BASE, *variants("reworded"), ("suite.yaml", "", CLEAR)], [("host.cu", source(0), HEAD)]),
    "retuned": (
        [BASE, *variants("reworded"), ("host.cu", "", TUNING), ("block.txt", "", "64")],
        [("block.txt", "64", "32")],
    ),
    "commented": (
        [BASE, *variants("reworded", "reads_back")],
        [("host.cu", "#include", "// Doubles.\n#include"), ("host.cu", "y, 4,", "y, /* bytes */ 4 /* of one */,")],
    ),
}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    root = tmp_path_factory.mktemp("repository")
    paths = dict(zip(SCENARIOS, repository(root, SCENARIOS), strict=True))

    def run(name, options, accept_change=None):
        policy, settings = Policy(accept_change=accept_change), Settings(root, root / "results")
        return gate_suites([paths[name]], load_suites([paths[name]]), "HEAD", options, policy, settings, Listener())

    return run


@pytest.fixture(scope="module")
def on_gpu(gate, tmp_path_factory):
    with FakeGpus(tmp_path_factory.mktemp("gpu")).plugged_in():
        return gate("edited", Options("cuda", targets=(T4,)), accept_change="accepted")


def of(run, variant):
    """With the check cell first."""
    cells = sorted((cell for cell in run.cells if cell.variant == variant), key=lambda cell: cell.bench)
    return replace(run, cells=tuple(cells), targets=tuple(fit for fit in run.targets if fit.variant == variant))


@pytest.mark.parametrize(
    ("variant", "verdicts", "exit_code", "words"),
    [
        ("reworded", "identical identical", 0, ""),
        ("larger_grid", "checked slower", 1, ""),
        ("other_block", "checked unchanged", 0, ""),
        ("when_less_aligned", "checked unchanged", 0, ""),
        ("counts_its_calls", "checked unchanged", 0, ""),
        ("asks_for_memory", "checked unchanged", 0, ""),
        ("wrong_when_large", "identical broken", 1, "y was not written in 64 of 128"),
        ("grid_for_few_sms", "broken unchanged", 1, "For T4, on the CPU device: y was not written"),
        ("argument_for_old_gpus", "broken unchanged", 1, "For T4, on the CPU device: y was not written"),
        ("asks_after_reading", "broken unchanged", 1, "For T4, on the CPU device"),
        ("asserts_when_large", "identical broken", 1, "n < 100 || MAJOR >= 8"),
        ("too_much_shared", "identical broken", 1, "T4 runs the base's code, and cannot run the head's"),
        ("accepted", "checked unchanged", 0, ""),
        ("never_fitted", "checked unchanged", 0, ""),
        ("reads_back", "broken broken", 1, ""),
    ],
)
def test_a_change_of_the_launcher_alone_gets_a_true_verdict(on_gpu, variant, verdicts, exit_code, words):
    run = of(on_gpu, variant)
    messages = "\n".join(cell.message for cell in run.cells)
    assert (" ".join(cell.verdict for cell in run.cells), run.exit_code) == (verdicts, exit_code), messages
    assert words in messages


def test_both_sides_are_timed_and_their_resources_are_those_of_their_launches(on_gpu):
    assert of(on_gpu, "larger_grid").cells[1].ratio == pytest.approx(2, rel=0.01)
    cell = of(on_gpu, "never_fitted").cells[1]
    assert (cell.change.base_resources.shared, cell.resources.shared) == (70000, 80000)
    assert cell.change.base_occupancy > cell.change.occupancy


def test_without_a_gpu_only_the_same_calls_pass(gate):
    run = gate("edited", Options("cpu", targets=(H100, T4)))
    untimed = "larger_grid other_block when_less_aligned counts_its_calls asks_for_memory wrong_when_large never_fitted"
    codes = {"reworded": 0} | dict.fromkeys(untimed.split(), 3)
    assert {name: of(run, name).exit_code for name in KINDS} == dict.fromkeys(KINDS, 1) | codes


def test_only_the_launcher_that_no_case_gets_to_leaves_a_gap(gate, on_gpu):
    run = gate("unrun", Options("cpu", targets=(H100,)))
    assert {cell.verdict for cell in run.cells} == {"identical"}
    assert ([gap.split()[0] for gap in run.gaps], run.exit_code, on_gpu.gaps) == (["go_clear"], 3, ())


def test_a_file_that_a_launcher_may_open_is_part_of_it(gate):
    run = gate("retuned", Options("cpu", targets=(H100,)))
    assert "identical" not in {cell.verdict for cell in run.cells}
    assert "may open" in run.gaps[0]


def test_comments_change_nothing_even_where_results_are_read_back(gate):
    run = gate("commented", Options("cpu", targets=(H100,)))
    assert ([cell.verdict for cell in run.cells], run.exit_code) == (["identical"] * 4, 0)
