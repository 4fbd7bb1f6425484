"""The base's code is timed even where the base has no suite or no variant for it, or else the gate says why not."""

import shutil

import pytest
from fake_gpu import FakeGpus
from fleet_support import Lab
from gate_edits import (
    CALL,
    NEEDS_AMPERE,
    NO_TAIL,
    OTHER,
    READABLE,
    REWRITTEN,
    SECOND_OUTPUT,
    UNREADABLE,
    kernel,
    reference,
    suite,
    work,
)
from gate_support import Scenarios, outcome, repository, write
from support import commit

import harness as api
from harness.history.runfile import read_run

TIMED_CALL = [
    CALL[0],
    ("call.py", "", "import ops\ndef run(x):\n    return ops.twice(x)\n"),
    (
        "ops.py",
        "",
        "import os\nWORK = '100'\ndef twice(x):\n    os.environ['FAKE_CALL_MICROSECONDS'] = WORK\n    return 2 * x\n",
    ),
]
# The base's call is slower as soon as it finds the file that a new variant names.
FINDS_A_PLUGIN = ("ops.py", "'100'", "'200' if os.path.exists(os.path.dirname(__file__) + '/plugin.py') else '100'")
PLUGIN = [suite("", "  plugin: {call: plugin.py:run}\n"), ("plugin.py", "", CALL[1][2])]

# The edits of the base, those of the head, the verdicts of the bench cells, and the exit code with a GPU.
SCENARIOS = {
    "unreadable_and_slower": ([UNREADABLE], [READABLE, kernel("i < n", "i < n && work")], "unchanged", 0),
    "unreadable_and_wrong": ([UNREADABLE, NO_TAIL], [READABLE, kernel(" / 64 * 64", "")], "added", 0),
    "unreadable_with_another_interface": ([UNREADABLE], [READABLE, *SECOND_OUTPUT], "inconclusive", 3),
    "misspelt_name": ([suite("cdiv(n,", "cdiv(nn,")], [suite("nn,", "n,"), REWRITTEN], "unchanged", 0),
    "reference_raised": ([reference("2 * x", "1 // 0")], [reference("1 // 0", "2 * x"), work(110)], "slower", 1),
    "call_was_no_python": (
        [*CALL, ("call.py", "):", ")")],
        [("call.py", "(x)", "(x):")],
        "inconclusive inconclusive",
        3,
    ),
    "call_did_not_load": (
        [*CALL, ("call.py", "def", "import gone\ndef")],
        [("call.py", "import gone\n", "")],
        "identical inconclusive",
        3,
    ),
    "call_crashed": (
        [*CALL, ("call.py", "2 * x", "1 // 0")],
        [("call.py", "1 // 0", "2 * x")],
        "identical inconclusive",
        3,
    ),
    "call_refuses_a_new_size": (
        [*CALL, ("call.py", "    return", "    assert len(x) < 150\n    return")],
        [("call.py", "150", "200"), suite("n: 128", "n: [128, 192]")],
        "identical unchanged added added",
        0,
    ),
    "variant_of_an_old_call": (TIMED_CALL[2:], [*TIMED_CALL[:2], ("ops.py", "100", "110")], "identical slower", 1),
    "variant_of_an_old_kernel": (
        OTHER[:1],
        [OTHER[1], kernel("2.0f *", "(2.0f + (work < 0)) *")],
        "unchanged unchanged",
        0,
    ),
    "variant_of_an_untouched_kernel": (OTHER[:1], OTHER[1:], "identical added", 0),
    "variant_of_a_new_kernel": ([], OTHER, "unchanged added", 0),
    "variant_of_a_new_op": ([("ops.py", "", "")], TIMED_CALL, "identical added", 0),
    "lent_file_is_found": ([*TIMED_CALL, FINDS_A_PLUGIN], PLUGIN, "identical slower added", 1),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("scenarios"), SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_with_a_gpu(scenarios, name):
    assert outcome(scenarios.simulated, name) == SCENARIOS[name][2:]


def test_the_change_that_adds_a_suite_is_timed_against_the_bases_code(tmp_path, monkeypatch):
    for name in ("edited", "wrapped", "new"):
        write(tmp_path / name).unlink()
        (tmp_path / name / "reference.py").unlink()
    (tmp_path / "wrapped/kernel.cu").unlink()
    shutil.rmtree(tmp_path / "new")
    commit(tmp_path)
    edits = {"edited": [REWRITTEN], "wrapped": [("factor.cuh", "2", "(2 + (work < 0))")], "new": []}
    paths = [write(tmp_path / name, each, name) for name, each in edits.items()]
    monkeypatch.chdir(tmp_path)
    with FakeGpus(tmp_path / ".git/gpu").plugged_in():
        run = api.gate(*paths, base="HEAD", device="cuda", only_gpu=True)
    verdicts = {cell.suite: cell.verdict for cell in run.cells if cell.bench}
    assert (verdicts, run.exit_code) == ({"edited": "unchanged", "wrapped": "unchanged", "new": "added"}, 0)


def test_a_cluster_gets_the_bases_settings_and_the_suites_that_it_is_lent(tmp_path):
    root = tmp_path / "project"
    write(root / "wrapped").unlink()
    (root / "harness.toml").write_text('targets = ["H100", "T4"]\n')
    paths = repository(root, {"dropped": ([], [NEEDS_AMPERE])})
    paths.append(write(root / "wrapped", [("factor.cuh", "2", "(2 + (work < 0))")], "wrapped"))
    (root / "harness.toml").write_text('targets = ["H100"]\n')
    with Lab(tmp_path) as lab:
        lab.scheduler()
        lab.worker(models=["H100"])
        lab.harness("gate", "--base", "HEAD", *paths, "--cluster", lab.address, "--json", tmp_path / "a.json", cwd=root)
    (path,) = tmp_path.glob("a*.json")
    verdicts = {cell.suite: cell.verdict for cell in read_run(path).cells if cell.bench}
    assert verdicts == {"dropped": "broken", "wrapped": "inconclusive"}  # paired, but these slots have no GPU
