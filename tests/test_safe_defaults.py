"""Exit 0 means that everything was checked: a GPU's run has the CPU's checks, and a skip is not a pass."""

import json
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from fake_gpu import FakeGpus
from support import ENVIRONMENT, KERNEL, SUITE, TIMED_SUITE, commit, harness, run, write_suite

from harness.report.verdicts import gate_summary
from harness.results import CellResult, Change, DeviceInfo, Outcome, Reason, Run, TargetFit, Verdict
from harness.verdict.combination import combine

# A real GPU may hide a race. The simulated one does not, so this kernel has its barrier only there.
RACY_KERNEL = """\
extern "C" __global__ void twice(int n, int has_barrier, const float* x, float* y) {
    __shared__ float tile[64];
    int i = blockIdx.x * 64 + threadIdx.x;
    tile[63 - threadIdx.x] = blockIdx.x * 64 + 63 - threadIdx.x < n ? x[blockIdx.x * 64 + 63 - threadIdx.x] : 0;
    if (has_barrier) __syncthreads();
    if (i < n) y[i] = 2 * tile[threadIdx.x];
}
"""
RACY_SUITE = SUITE.replace("[n, x, y]", "[n, has_barrier, x, y]") + "let: {has_barrier: 1 if gpu.real else 0}\n"
PTX_KERNEL = KERNEL + KERNEL.replace("twice", "ptx").replace(
    "if (i", 'asm volatile("{ .reg .b32 t; mov.u32 t, %pm0; }");\n    if (i'
)
PTX_SUITE = SUITE + "  ptx:\n    launch: {<<: *launch, kernel: ptx}\n"
NOT_FOR_T4 = "#if __CUDA_ARCH__ < 800\n#error needs Ampere\n#endif\n" + KERNEL


def on_gpu(folder, gpu, *flags, env=None):
    return run("suite.yaml", *flags, device="cuda", cwd=folder, env=gpu.env | (env or {}))


def gate(folder, *flags, env=None):
    done = harness("gate", "suite.yaml", "--base", "HEAD", "--json", folder / "g.json", *flags, cwd=folder, env=env)
    done.json = json.loads((folder / "g.json").read_text())
    return done


def test_a_race_that_the_gpu_hides_fails_a_plain_run(tmp_path, fake_gpu):
    write_suite(tmp_path, RACY_SUITE, RACY_KERNEL)
    done = on_gpu(tmp_path, fake_gpu)
    assert done.code == 1 and "race" in done.results() and "On the CPU device: kernel.cu:" in done.output
    alone = on_gpu(tmp_path, fake_gpu, "--only-gpu")
    assert alone.code == 0 and not any(cell["cpu_checked"] for cell in alone.cells)


def test_a_race_that_the_gpu_hides_is_broken_in_a_gate(tmp_path, fake_gpu):
    write_suite(tmp_path)
    commit(tmp_path)
    write_suite(tmp_path, RACY_SUITE, RACY_KERNEL)
    done = gate(tmp_path, "--targets", "H100", env=fake_gpu.env)
    assert done.code == 1 and {cell["verdict"] for cell in done.cells} == {"broken"}


def test_a_planted_race_is_caught_by_the_cpu_beside_the_gpu(tmp_path, fake_gpu):
    write_suite(tmp_path, RACY_SUITE.replace("  plain:\n", "  plain:\n    expect: race\n"), RACY_KERNEL)
    assert "race" in {cell["caught"] for cell in on_gpu(tmp_path, fake_gpu).cells}


def test_a_gpu_run_says_what_the_cpu_checked_and_needs_its_compiler(tmp_path, fake_gpu):
    write_suite(tmp_path)
    done = on_gpu(tmp_path, fake_gpu)
    assert done.code == 0 and "The CPU device checked 2 too." in done.output
    # This compiler builds kernels, which the simulated GPU needs, but not the CPU device's runtime.
    (tmp_path / "cxx").write_text('#!/bin/sh\ncase "$*" in *cpu/runtime*) exit 1;; esac\nexec g++ "$@"\n')
    (tmp_path / "cxx").chmod(0o755)
    done = on_gpu(tmp_path, fake_gpu, env={"CXX": str(tmp_path / "cxx")})
    assert done.code == 3 and "--only-gpu" in done.json["gaps"][0] and done.results() == {"passed"}


def test_a_kernel_that_is_too_slow_for_the_cpu_is_not_blamed(tmp_path, fake_gpu):
    slow = RACY_KERNEL.replace("if (has_barrier)", "for (volatile int spin = 0; !has_barrier && spin != -1;) ++spin;")
    write_suite(tmp_path, RACY_SUITE.replace("[1, 100]", "1") + "timeout: 1\n", slow)
    done = on_gpu(tmp_path, fake_gpu)
    assert done.code == 0 and "checked on the GPU alone" in done.output


def test_a_variant_that_the_cpu_had_no_case_for_is_named_unless_it_needs_a_gpu(tmp_path):
    fake_gpu = FakeGpus(tmp_path / "gpu", microseconds="5")
    suite = TIMED_SUITE.replace("2**20", "256") + "  large: {launch: *launch, where: n > 200}\n"
    write_suite(tmp_path, suite + "  meant: {launch: *launch, where: n > 200 and gpu.real}\n")
    (warning,) = on_gpu(tmp_path, fake_gpu).json["warnings"]
    assert warning.startswith("suite/large was checked on the GPU alone")


def test_a_gpu_compiles_for_the_projects_targets_and_a_gate_for_all(tmp_path, fake_gpu):
    write_suite(tmp_path)
    commit(tmp_path)
    write_suite(tmp_path, kernel=NOT_FOR_T4)
    assert on_gpu(tmp_path, fake_gpu).code == 0
    done = gate(tmp_path, env=fake_gpu.env)
    assert done.code == 1 and "For T4" in done.output
    assert gate(tmp_path, "--only-gpu", env=fake_gpu.env).code == 0
    (tmp_path / "harness.toml").write_text('targets = ["T4"]\n')
    assert on_gpu(tmp_path, fake_gpu).code == 1
    assert on_gpu(tmp_path, fake_gpu, "--only-gpu").code == 0


def test_a_variant_with_nothing_checked_is_no_answer_unless_where_says_so(tmp_path):
    done = run(write_suite(tmp_path, PTX_SUITE, PTX_KERNEL), "--junit", tmp_path / "j.xml")
    assert done.code == 3 and done.results("plain") == {"passed"} and "where: gpu.real" in done.output
    assert len(ElementTree.parse(tmp_path / "j.xml").findall(".//error")) == 2
    meant = run(write_suite(tmp_path, PTX_SUITE + "    where: gpu.real\n", PTX_KERNEL))
    assert meant.code == 0 and not meant.of("ptx") and meant.json["not_run"] == 2
    assert "ptx" in {fit["variant"] for fit in meant.json["targets"]}


def test_a_variant_that_needs_a_gpu_must_still_compile(tmp_path):
    suite = write_suite(tmp_path, SUITE + "    where: gpu.real\n", NOT_FOR_T4)
    assert run(suite, targets="T4").code == 1
    assert run(suite, targets="H100").code == 3


def test_a_variant_with_only_bench_cases_is_no_answer_on_the_cpu(tmp_path):
    done = run(write_suite(tmp_path, TIMED_SUITE + "  large: {launch: *launch, where: n > 999}\n"))
    assert done.code == 3 and done.results("large") == {"unsupported"}


def test_a_target_that_the_compiler_does_not_know_is_no_answer(tmp_path):
    done = run(write_suite(tmp_path), targets="H100,V100,B200")
    compiled = {fit["target"] for fit in done.json["targets"]}
    (missing,) = {"V100", "B200"} - compiled or pytest.skip("this compiler knows them all")
    assert done.code == 3 and missing in done.json["gaps"][0]


def test_a_gpu_that_does_not_open_is_no_answer(tmp_path):
    env = {"HARNESS_GPU_FACTORY": "fake_gpu:BrokenFactory"}
    done = run(write_suite(tmp_path), "--targets", "H100", device="auto", env=env)
    assert done.code == 3 and done.results() == {"passed"} and "--device cpu" in done.json["gaps"][0]
    assert run(tmp_path / "suite.yaml", env=env).code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("block: 64", "block: 2048"),
        ("cdiv(n, 64)", "[1, 70000]"),
        ("block: 64", "block: 64\n      shared: 2**20"),
        ("cdiv(n, 64)", "[1, n]"),  # only the bench case, which the CPU does not run, is too large
    ],
)
def test_a_launch_that_no_gpu_could_make_fails(tmp_path, old, new):
    done = run(write_suite(tmp_path, TIMED_SUITE.replace("[1, 100]", "1").replace(old, new)))
    assert done.code == 1 and "launch_limit" in done.results()


def test_a_configuration_that_no_gpu_could_launch_is_skipped_if_another_runs(tmp_path):
    suite = SUITE.replace("block: 64", "block: block") + "    params: {block: [64, 2048]}\n"
    done = run(write_suite(tmp_path, suite))
    assert done.code == 0 and done.results() == {"passed", "unsupported"}
    assert run(tmp_path / "suite.yaml", "-k", "block == 2048").code == 3


def test_a_launch_that_only_another_gpu_could_make_is_no_failure(tmp_path):
    done = run(write_suite(tmp_path, SUITE.replace("block: 64", "block: 64\n      shared: 100000")), targets="T4")
    assert done.code == 3 and done.results() == {"unsupported"}


@pytest.mark.parametrize("flags", [(), ("-n", "1")])
def test_pytest_fails_what_was_not_checked(tmp_path, flags):
    suite = PTX_SUITE + "  tuned:\n    params: {block: [64, 2048]}\n    launch: {<<: *launch, block: block}\n"
    write_suite(tmp_path, suite.replace("[1, 100]", "1"), PTX_KERNEL)
    (tmp_path / "harness.toml").write_text('targets = ["H100"]\n')
    command = [sys.executable, "-m", "pytest", "suite.yaml", "--harness-device", "cpu", *flags]
    done = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert "1 failed, 2 passed, 1 skipped" in done.stdout and "FAILED suite.yaml::ptx" in done.stdout


def gate_run(kind, name, *cells, gaps=()):
    return Run("id", "1", "", 1.0, "a" * 40, None, False, DeviceInfo(kind, name), cells, base="b" * 40, gaps=gaps)


RIGHT = CellResult("s", "right", {}, {}, Outcome.PASSED, verdict=Verdict.CHECKED)
RAN = replace(RIGHT, variant="other")
SKIPPED = replace(RAN, outcome=Outcome.SKIPPED, reason=Reason.UNSUPPORTED, verdict=Verdict.INCONCLUSIVE)


def test_combine_needs_each_variant_checked_on_some_gpu():
    t4, cpu = gate_run("cuda", "T4", RIGHT, SKIPPED), gate_run("cpu", "CPU", RIGHT, SKIPPED)
    h100 = gate_run("cuda", "H100", RIGHT, RAN)
    assert t4.exit_code == combine([t4, cpu]).exit_code == 3
    assert combine([t4, cpu, h100]).exit_code == 0
    assert combine([gate_run("cuda", "H100", RIGHT), cpu]).exit_code == 3
    assert combine([h100, replace(cpu, gaps=("A target was not compiled.",))]).exit_code == 3


def test_a_gate_that_ran_nothing_of_what_changed_has_no_answer():
    excluded = replace(SKIPPED, reason=Reason.NOT_RUN)
    assert gate_run("cuda", "T4", excluded).exit_code == 3
    assert (
        combine([gate_run("cuda", "H100", RIGHT), gate_run("cpu", "CPU", replace(excluded, suite="t"))]).exit_code == 3
    )
    partly = combine([gate_run("cuda", "T4", RIGHT, excluded)])
    assert partly.exit_code == 0 and "s/other changed, but where:" in gate_summary(partly, 0).notices[0]


def test_a_compiler_that_crashed_for_one_target_is_no_answer():
    crashed = (TargetFit("s", "right", {}, {}, "T4", reason=Reason.HARNESS_ERROR),)
    h100 = gate_run("cuda", "H100", RIGHT)
    assert replace(h100, targets=crashed).exit_code == 3
    assert combine([h100, replace(gate_run("cpu", "CPU", RIGHT), targets=crashed)]).exit_code == 3


@pytest.mark.parametrize(
    ("ratio", "high", "code"), [(1.033, 1.039, 3), (1.021, 1.03, 3), (1.01, 1.03, 0), (1, 1.05, 3)]
)
def test_an_inconclusive_cell_that_looks_slower_is_no_answer(ratio, high, code):
    cell = replace(RIGHT, verdict=Verdict.INCONCLUSIVE, ratio=ratio, change=Change(threshold=0.02, high=high))
    assert gate_run("cuda", "H100", cell).exit_code == code


def test_the_event_timers_overhead_does_not_hide_a_slowdown(tmp_path):
    suite = SUITE.replace("check: {n: [1, 100]}", "bench: {n: 64}").replace("[n, x, y]", "[n, work, x, y]")
    kernel = KERNEL.replace("int n,", "int n, int work,")
    write_suite(tmp_path / "project", suite + "let: {work: 100}\n", kernel)
    commit(tmp_path / "project")
    write_suite(tmp_path / "project", suite + "let: {work: 103}\n", kernel)
    gpu = FakeGpus(tmp_path / "gpu", microseconds="work / 50")
    done = gate(tmp_path / "project", "--timer", "events", "--only-gpu", env=gpu.env)
    assert done.code == 1 and done.cells[0]["ratio"] == pytest.approx(1.03, abs=0.003)


def test_a_check_case_that_no_longer_fits_the_gpu_is_broken(tmp_path):
    project = write_suite(tmp_path / "project").parent
    commit(project)
    write_suite(project, SUITE.replace("block: 64", "block: 64\n      shared: 1000 * n"))
    done = gate(project, "--only-gpu", env=FakeGpus(tmp_path / "gpu", ["T4"]).env)
    assert done.code == 1 and [cell["verdict"] for cell in done.cells] == ["checked", "broken"]


def test_a_suite_in_the_results_folder_is_part_of_the_project(tmp_path):
    suite = write_suite(tmp_path / "results")
    commit(tmp_path)
    write_suite(suite.parent, kernel=KERNEL.replace("2 * x[i]", "x[i] + x[i] + (n < 0)"))
    assert run(suite, cwd=tmp_path).json["dirty"]
    harness("gate", suite, "--base", "HEAD", "--device", "cpu", "--targets", "H100", "--json", "g.json", cwd=tmp_path)
    assert {cell["verdict"] for cell in json.loads((tmp_path / "g.json").read_text())["cells"]} == {"inconclusive"}


def test_past_commits_pass_only_if_they_load_and_belong_to_no_commit_if_they_borrow(tmp_path):
    write_suite(tmp_path, SUITE + "misspelt: 1\n")
    commit(tmp_path)
    write_suite(tmp_path, kernel='#include "made.h"\n' + KERNEL)
    (tmp_path / "made.h").write_text("")
    (tmp_path / ".gitignore").write_text("made.h\n")
    last = commit(tmp_path)
    flags = ("--device", "cpu", "--targets", "H100", "--json", "r.json")
    done = harness("run", "suite.yaml", "--commits", "..HEAD", *flags, cwd=tmp_path)
    assert done.code == 3 and "misspelt" in done.output and "No commit has made.h" in done.output
    assert json.loads((tmp_path / f"r.{last[:8]}.json").read_text())["dirty"]
