"""`gate --no-bench`: a plain yes or no on correctness, which never passes for a timed gate."""

import json
from dataclasses import replace

import pytest
from gate_support import Scenarios, part, repository
from support import harness

import harness as api
from harness.gating.examine import Policy
from harness.history.records import why_not_recordable
from harness.report.verdicts import gate_summary
from harness.verdict.combination import combine

HARMLESS = ("kernel.cu", "    int i =", "    if (n < -5) y[0] = 0;\n    int i =")
LARGE = ("suite.yaml", "n: 128", "n: 2**28")
NO_BENCH = ("suite.yaml", "  bench:", "  # bench:")
FEW_BLOCKS = ("suite.yaml", '"cdiv(n, block)"', '"min(9, cdiv(n, block))"')


def where(condition):
    return ("suite.yaml", "    params:", f"    where: {condition}\n    params:")


# The edits of the base, those of the head, and what a CPU makes of them: the verdicts and the exit code.
SCENARIOS = {
    "same": ([LARGE], [], "identical identical", 0),
    "harmless": ([], [HARMLESS], "checked checked", 0),
    "large": ([LARGE], [HARMLESS], "checked", 0),
    "wrong": ([LARGE], [("factor.cuh", "2", "3")], "broken", 1),
    "wrong_in_bench_case": ([], [("kernel.cu", "i < n", "i < n && i < 100")], "checked broken", 1),
    "only_large_changed": ([LARGE], [FEW_BLOCKS], "identical inconclusive", 3),
    "dropped_bench_case": ([], [("kernel.cu", "i < n", "i < n && i < 100"), NO_BENCH], "checked broken", 1),
    "dropped_large_case": ([LARGE], [HARMLESS, NO_BENCH], "checked removed", 0),
    "dropped_only_change": ([LARGE], [FEW_BLOCKS, NO_BENCH], "identical removed", 3),
    "needs_gpu": ([where("gpu.real")], [HARMLESS], "inconclusive inconclusive", 3),
    "needs_gpu_and_is_the_same": ([where("gpu.real")], [], "identical identical", 0),
    "fled_to_gpu": ([], [("factor.cuh", "2", "3"), where("gpu.real or n > 100")], "broken broken", 1),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("untimed"), SCENARIOS, Policy(is_timed=False))


@pytest.fixture(scope="module")
def on_cpu(scenarios):
    return scenarios.on_cpu(SCENARIOS)


def alone(run, name):
    return replace(part(run, name), gaps=tuple(gap for gap in run.gaps if gap.startswith(f"{name}/")))


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_cpu_answers_for_what_it_has_checked(on_cpu, name):
    run = alone(on_cpu, name)
    assert (" ".join(cell.verdict for cell in run.cells), run.exit_code) == SCENARIOS[name][2:]


def test_what_was_too_large_is_named(on_cpu):
    (warning,) = (text for text in on_cpu.warnings if "too large" in text)
    assert on_cpu.not_run == 1 and f"large/plain block=64 n={2**28}" in warning
    assert [text.partition(":")[0] for text in on_cpu.notices if "too large" in text] == ["dropped_large_case"]


def test_a_gpu_checks_the_bench_cells_and_times_none_also_in_shares(scenarios):
    run = scenarios.in_shares(["harmless", "needs_gpu", "wrong_in_bench_case"], 2)
    assert [cell.verdict for cell in run.cells] == ["checked"] * 5 + ["broken"]
    assert not scenarios._gpu.measurements and run.no_bench and why_not_recordable(run)

    right = alone(run, "harmless")
    timed = replace(right, no_bench=False)
    assert right.exit_code == combine([right]).exit_code == 0
    assert combine([right], needs_timing=True).exit_code == 3
    assert combine([right, timed], needs_timing=True).exit_code == 0
    elsewhere = replace(timed, device=replace(timed.device, name="Another GPU"))
    assert combine([right, elsewhere], needs_timing=True).exit_code == 3
    assert "timed nothing" not in gate_summary(combine([timed]), 0).headline


def test_the_commands_and_the_api(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    repository(root, {"suites": ([LARGE], [HARMLESS])})
    gate = ["gate", "--base", "HEAD", "--device", "cpu", "--targets", "H100"]
    timed = harness(*gate, cwd=root)
    assert timed.code == 3 and "add --no-bench" in timed.output

    files = {kind: tmp_path / f"gate.{kind}" for kind in ("json", "markdown", "junit")}
    done = harness(*gate, "--no-bench", *(f"--{kind}={path}" for kind, path in files.items()), cwd=root)
    assert done.code == 0 and json.loads(files["json"].read_text())["no_bench"]
    assert "correctness alone" in files["markdown"].read_text().splitlines()[0]
    assert "correctness alone" in files["junit"].read_text()
    combined = harness("combine", files["json"], cwd=root)
    assert combined.code == 3 and "was made with --no-bench" in combined.output
    assert harness("combine", files["json"], "--no-bench", cwd=root).code == 0

    monkeypatch.chdir(root)
    (root / "harness.toml").write_text('targets = ["H100"]\n')
    assert api.gate(base="HEAD", device="cpu", bench=False).exit_code == 0
