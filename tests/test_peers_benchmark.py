"""The verdicts and the stored data of benchmarks/peers."""

import numpy as np
import pytest

from benchmarks.peers import reference, report, store
from benchmarks.peers.processes import MeasurementError, in_turn, timed
from benchmarks.peers.steps import TOOLS
from harness.errors import HarnessError


def verdicts(steps, work):
    return [row.verdict for row in report.targets({"steps": steps}) if row.work.startswith(work)]


def readings(size, *times):
    return {"processes": [[{"size": size, "time": time}] for time in times]}


def test_each_sweep_target_has_its_own_pair_of_runs():
    ours = {"cold": {"wall": 4.0}, "warm": {"wall": 3.0}}
    theirs = {"cold_unverified": {"wall": 4.0}, "warm": {"wall": 33.0}}
    assert verdicts({"sweep": {"harness": ours, "kernel-tuner": theirs}}, "sweep") == ["met", "met", "**missed**"]
    assert verdicts({"sweep": {"harness": ours, "kernel-tuner": {"error": "?"}}}, "sweep") == ["not measured"] * 3


@pytest.mark.parametrize(
    ("ours", "peers", "verdict"),
    [
        (0.2, [], "met"),
        (1.0, [0.7, 5, 5, 5], "met"),
        (1.0, [0.6, 5, 5, 5], "**missed**"),
        (1.0, [0.6], "**missed**"),
        (1.0, [5, 5, 5], "not measured"),
    ],
)
def test_a_missing_peer_never_makes_us_steady(ours, peers, verdict):
    step = {tool: readings(1, 100 - sd, 100, 100 + sd) for tool, sd in zip(TOOLS, [ours, *peers], strict=False)}
    assert verdicts({"steadiness": step}, "deviation") == [verdict]


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        ([0.7, 3, 3, -3, 3], "met"),
        ([-1.1, 3, 3, 3, 3], "**missed**"),
        ([0.7, 3, -0.5, 3, 3], "**missed**"),
        ([0.7, 3, 3, 3], "not measured"),
    ],
)
def test_the_error_must_be_small_and_the_smallest(errors, verdict):
    step = {tool: readings(2000, (2 + error) * 1e-6) for tool, error in zip(TOOLS, errors, strict=False)}
    assert verdicts({"accuracy": step}, "error, 2 us") == [verdict]


def test_a_difference_lost_in_noise_is_no_speed_up():
    walls = {"harness": -0.001, "nvbench": 1.0, "do_bench": 0.1}
    step = {tool: {"processes": [[{"size": 1, "time": 2e-6, "wall": wall}]]} for tool, wall in walls.items()}
    assert verdicts({"per-cell": step}, "one more cell") == ["not measured"] * 2


def test_data_is_kept_for_its_own_gpu_model_alone(tmp_path):
    path = tmp_path / "peers.json"
    store.save(path, store.resume(path, "A", False) | {"steps": {"sweep": {"kernel-tuner": {"n": 1}}}})
    assert store.resume(path, "A", False)["steps"]["sweep"]["kernel-tuner"] == {
        "n": 1,
        "kept_from_an_earlier_run": True,
    }
    assert store.resume(path, "B", False)["steps"] == {}
    assert store.load(tmp_path / "peers.1.json")["gpu"] == "A"
    path.write_text('{"format": 2, "steps": {}}')
    with pytest.raises(HarnessError, match="format 1"):
        store.resume(path, "A", False)


def test_a_process_that_fails_or_overruns_says_so(tmp_path):
    with pytest.raises(MeasurementError, match="KeyError: 'absent'"):
        in_turn([{"tool": "absent", "flags": []}], tmp_path, 30)
    with pytest.raises(MeasurementError, match="not done after"):
        timed(["timeit", "import time; time.sleep(60)"], tmp_path, 0.2)


def test_the_closed_form_is_the_generator():
    state = np.arange(100, dtype=np.uint32)
    for _ in range(37):
        state = state * np.uint32(1_664_525) + np.uint32(1)
    assert np.array_equal(reference.churn(37, 1_664_525, np.ones(100)), 1 + (state >> 16))
