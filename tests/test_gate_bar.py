"""A change that edits a kernel's suite does not hide a wrong result."""

import json

import pytest
from gate_edits import (
    A_LITTLE_WRONG,
    CALL,
    CALL_RENAMED,
    EVEN_CASE,
    LOOSE,
    NO_TAIL,
    OTHER,
    RENAMED,
    REWRITTEN,
    SCALED,
    SECOND_OUTPUT,
    TEMPLATE,
    THRICE,
    kernel,
    reference,
    suite,
    variant,
    work,
)
from gate_support import Scenarios, outcome, part, repository
from support import harness

from harness.gating.examine import Policy
from harness.history.runfile import decode, dumps
from harness.report.verdicts import why

# The edits of the base, those of the head, the verdicts of the bench cells, and the exit code with a GPU.
SCENARIOS = {
    "tolerance": ([], [LOOSE, A_LITTLE_WRONG], "broken", 1),
    "tolerance_and_right": ([], [LOOSE, REWRITTEN], "unchanged", 0),
    "tolerance_accepted": ([], [LOOSE, A_LITTLE_WRONG], "unchanged", 0),
    "tolerance_of_a_call": (CALL, [LOOSE, ("call.py", "2", "2.002")], "identical broken", 1),
    "precision": ([], [variant("precision: bfloat16"), A_LITTLE_WRONG], "broken", 1),
    "reference": ([], THRICE, "broken", 1),
    "reference_accepted": ([], [*THRICE, work(110)], "slower", 1),
    "case": ([], [EVEN_CASE, NO_TAIL], "unchanged", 1),
    "case_accepted": ([], [EVEN_CASE, NO_TAIL], "unchanged", 0),
    "case_and_tuning": (
        [],
        [EVEN_CASE, NO_TAIL, suite("block: 64}", "block: [16, 32]}"), work("1600 // block + 50")],
        "added unchanged",
        1,
    ),
    "case_of_a_template": (
        [*TEMPLATE, suite("70}", "70, t: [float32, float64]}"), suite("128}", "128, t: float32}")],
        [suite("[float32, float64]", "float32"), kernel("x[i];", "(float) x[i];")],
        "identical",
        1,
    ),
    "type_as_a_tuning": (
        [*TEMPLATE, suite("block: 64}", "block: 64, t: [float32, float64]}")],
        [suite("[float32, float64]", "float32"), kernel("x[i];", "(float) x[i];")],
        "unchanged broken",
        1,
    ),
    "tolerance_as_a_tuning": (
        [suite("args:\n", "tolerance: {rtol: tol}\nargs:\n"), suite("{work", "{tol: 1e-6, work")],
        [suite("tol: 1e-6, ", ""), suite("block: 64}", "block: 64, tol: 0.1}"), A_LITTLE_WRONG],
        "unchanged broken",
        1,
    ),
    "shape": (
        [suite("shape: n", "shape: m"), suite("[n,", "[m,"), suite("{work", "{m: n, work")],
        [suite("m: n,", "m: n // 64 * 64,"), NO_TAIL],
        "unchanged",
        1,
    ),
    "where": ([], [variant("where: n % 64 == 0"), NO_TAIL], "unchanged", 1),
    "where_of_a_new_tuning": (
        [],
        [
            suite("block: 64}", "block: [64, 128]}"),
            variant("where: block <= n"),
            kernel("i < n", "i < n && blockDim.x <= n"),
        ],
        "unchanged added",
        0,
    ),
    "expect": ([], [variant("expect: mismatch"), A_LITTLE_WRONG], "broken removed", 1),
    "data": ([], [suite("shape: n}", "shape: n, init: uniform}"), kernel("x[i]", "fabsf(x[i])")], "broken", 1),
    "inputs_function": (
        [],
        [
            suite("args:\n", "inputs: reference.py:positive\nargs:\n"),
            reference("", "def positive(n, rng):\n    return {'x': rng.random(n)}\n"),
            kernel("x[i]", "fabsf(x[i])"),
        ],
        "broken",
        1,
    ),
    "role": (
        SECOND_OUTPUT,
        [suite("out}\nvariants", "scratch}\nvariants"), kernel("z[i] = x[i]", "z[i] = 0")],
        "broken",
        1,
    ),
    "output_dropped": (
        SECOND_OUTPUT,
        [kernel(", float* z", ""), kernel("z[i] = x[i]", ""), suite(", z]", "]")],
        "broken",
        1,
    ),
    "variant_dropped": (OTHER, [suite(OTHER[1][2], ""), kernel("2.0f", "3.0f")], "unchanged broken", 1),
    "variant_deleted": (OTHER, [suite(OTHER[1][2], ""), kernel(OTHER[0][2], "")], "unchanged removed", 0),
    "output_added": ([], SECOND_OUTPUT, "unchanged", 0),
    "output_added_and_wrong": ([], [*SECOND_OUTPUT, LOOSE, A_LITTLE_WRONG], "broken", 1),
    "argument_renamed": ([], [*RENAMED, work(110)], "slower", 1),
    "argument_renamed_and_wrong": ([], [*RENAMED, LOOSE, A_LITTLE_WRONG], "broken", 1),
    "argument_of_a_call_renamed": (CALL, CALL_RENAMED, "unchanged unchanged", 0),
    "argument_of_a_call_renamed_and_wrong": (
        CALL,
        [*CALL_RENAMED, LOOSE, ("call.py", "2", "2.002")],
        "unchanged broken",
        1,
    ),
    "argument_added": ([], SCALED, "added unchanged", 0),
    "argument_added_and_wrong": ([], [*SCALED, LOOSE, A_LITTLE_WRONG], "broken unchanged", 1),
    "other_type": ([], [kernel("float*", "double*"), suite("float32", "float64")], "unchanged", 3),
    "base_fails_too": ([NO_TAIL], [REWRITTEN], "broken", 1),
    "base_fails_the_dropped_case": ([NO_TAIL], [EVEN_CASE, REWRITTEN], "added", 0),
}
ACCEPTED = "tolerance_accepted or reference_accepted or (case_accepted and n == 70)"
EXIT_CODES_ON_CPU = {
    **dict.fromkeys(("tolerance", "case", "where", "expect", "output_dropped", "variant_dropped", "base_fails_too"), 1),
    **dict.fromkeys(("other_type", "base_fails_the_dropped_case"), 3),
    **{name: 3 for name in SCENARIOS if name.endswith("_accepted")},
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("scenarios"), SCENARIOS, Policy(accept_change=ACCEPTED))


@pytest.mark.parametrize("name", SCENARIOS)
def test_with_a_gpu(scenarios, name):
    assert outcome(scenarios.simulated, name) == SCENARIOS[name][2:]


@pytest.fixture(scope="module")
def on_cpu(scenarios):
    return scenarios.on_cpu(EXIT_CODES_ON_CPU)


@pytest.mark.parametrize("name", EXIT_CODES_ON_CPU)
def test_without_a_gpu(on_cpu, name):
    assert outcome(on_cpu, name)[1] == EXIT_CODES_ON_CPU[name]


def test_a_failure_of_the_bases_suite_says_so_and_gives_the_remedy(scenarios, on_cpu):
    for run in (scenarios.simulated, on_cpu):
        (cell,) = (cell for cell in part(run, "case").cells if cell.verdict == "broken")
        assert (cell.case, cell.reason, why(cell)) == ({"n": 70}, "unwritten", "under the base's suite; unwritten")
        assert cell.message.endswith("Accept-Change: suite == 'case' and variant == 'plain'")
        (gap,) = run.gaps
        assert gap.endswith("Accept-Change: suite == 'other_type' and variant == 'plain'")
        assert decode(json.loads(dumps(run)), None) == run
        assert "case_accepted/plain, reference_accepted/plain, tolerance_accepted/plain" in run.notices[0]


def test_the_base_is_said_to_fail_only_where_it_does(scenarios, on_cpu):
    for run in (scenarios.simulated, on_cpu):
        assert {cell.suite for cell in run.cells if "base fails here too" in why(cell)} == {"base_fails_too"}
        notice = part(run, "base_fails_the_dropped_case").notices[-1]
        assert "does not pass the base's suite at n=70 (unwritten). The base fails there too" in notice


def test_the_shares_of_a_fleet_hold_the_head_to_the_same_bar(scenarios):
    names = ("case", "tolerance", "other_type", "reference")
    run = scenarios.in_shares(names, 2)
    assert [outcome(run, name) for name in names] == [SCENARIOS[name][2:] for name in names]


def test_a_description_accepts_a_change_and_a_slip_in_it_is_refused(tmp_path):
    (path,) = repository(tmp_path, {"one": ([], THRICE)})
    command = ("gate", path, "--base", "HEAD", "--device", "cpu", "--targets", "H100", "--accept-from-env", "TEXT")
    accepted = harness(*command, cwd=tmp_path, env={"TEXT": "Thrice.\nAccept-Change: `one/plain`\n"})
    assert (accepted.code, "to the head's suite alone" in " ".join(accepted.output.split())) == (3, True)
    assert harness(*command, cwd=tmp_path, env={"TEXT": "Accept-Slowdown: plain"}).code == 1
    refused = harness(*command, "--accept-change", "nothing", cwd=tmp_path)
    assert (refused.code, '--accept-change "nothing" selects none' in refused.output) == (2, True)
