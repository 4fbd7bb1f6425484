"""The suites of tests/cases, whose first lines give their results, and the bundled suites, on both devices."""

import json
import re

import pytest
from support import ROOT, TESTS, run_once

from benchmarks import same_bits

SUITES = sorted((TESTS / "cases").glob("*/*.yaml"))


@pytest.mark.parametrize("path", SUITES, ids=lambda path: path.stem)
def test_a_case_gets_its_stated_result(path, device):
    verdict, _, detail = path.read_text().splitlines()[0].removeprefix("# ").partition(": ")
    finished = run_once(path.parent, device)
    assert finished.code == (0 if verdict == "passes" else 1)
    results = finished.results(path.stem)
    assert results
    assert results <= ({"passed"} if verdict == "passes" else set(re.split(", | or ", detail)))
    assert all(cell["time"] is None for cell in finished.of(path.stem) if device == "cpu" or cell["reason"])


def test_atomics_are_not_repeatable_and_a_fixed_order_is(device):
    finished = run_once(TESTS / "cases" / "right", device)
    assert all(cell["repeatable"] for cell in finished.of("in_order"))
    assert not finished.of("atomic")[-1]["repeatable"]


def test_the_bundled_suites_pass_without_a_warning_and_catch_every_planted_fault(device):
    finished = run_once(ROOT / "suites", device, "--no-bench")
    assert (finished.code, finished.results()) == (0, {"passed"}), finished.output
    assert [warning for warning in finished.json["warnings"] if "Another process" not in warning] == []
    planted = {(cell["suite"], cell["variant"]) for cell in finished.cells if cell["expect"]}
    assert planted == {(cell["suite"], cell["variant"]) for cell in finished.cells if cell["caught"]} != set()


def test_the_bundled_suites_keep_the_workloads_that_they_were_released_with(device):
    """Another hash would start a new line in every graph."""
    cells = run_once(ROOT / "suites", device, "--no-bench").cells
    for suite, released in json.loads((TESTS / "released/workloads.json").read_text()).items():
        assert set(released) <= {cell["workload"] for cell in cells if cell["suite"] == suite}


@pytest.mark.gpu
def test_the_cpu_gives_the_gpus_bits_for_the_bundled_suites():
    results = set(same_bits.compare([ROOT / "suites"]).values())
    assert {same_bits.SAME} <= results <= {same_bits.SAME, same_bits.NOT_REPEATABLE, same_bits.APPROXIMATE}


@pytest.mark.gpu
@pytest.mark.parametrize("folder", ["suites", "tests/cases/right", "tests/cases/wrong"])
def test_the_cpu_and_the_gpu_agree_on_every_check_cell(folder):
    def results(device):
        return {
            (cell["suite"], cell["variant"], str(cell["params"]), str(cell["case"])): (cell["outcome"], cell["reason"])
            for cell in run_once(ROOT / folder, device, *["--no-bench"] * (folder == "suites")).cells
            if not cell["bench"]
        }

    on_cpu, on_gpu = results("cpu"), results("cuda")
    assert on_cpu.keys() == on_gpu.keys()
    different = {key for key in on_cpu if on_cpu[key] != on_gpu[key]}
    # A GPU cannot see that a wrong result comes from a race, so it gives another reason.
    assert {key[0] for key in different} <= {"lacks_barrier"}
    assert all(on_cpu[key][0] == on_gpu[key][0] for key in different)
