"""A change that edits a kernel's suite or its inputs function does not hide a slowdown."""

import pytest
from gate_edits import AXIS_RENAMED, NEW_AXIS, NO_TAIL, REWRITTEN, TEMPLATE, kernel, suite, work
from gate_support import Scenarios, outcome


def inputs(returned, parameters="n, rng"):
    return [
        suite("args:\n", "inputs: inputs.py:inputs\nargs:\n"),
        ("inputs.py", "", f"def inputs({parameters}):\n    return {returned}\n"),
    ]


SUPPLIED_WORK = [suite("    let: {work: 100}\n", ""), *inputs("{'x': rng.random(n), 'work': 100}")]
MORE_WORK = ("inputs.py", "100", "110")
OTHER_DATA = ("inputs.py", "random(n)", "random(n) + 1")
# The kernel is wrong unless `most` is right for the data.
BOUNDED = [
    kernel("float* y)", "float* y, float most)"),
    kernel("x[i];", "fminf(x[i], most);"),
    suite("x, y]", "x, y, most]"),
    ("inputs.py", "}", ", 'most': 1.0}"),
]
OTHER_BOUND = [OTHER_DATA, ("inputs.py", "1.0", "2.0")]

# The edits of the base, those of the head, the verdicts of the bench cells, and the exit code with a GPU.
SCENARIOS = {
    "new_axis": ([], NEW_AXIS, "identical", 0),
    "new_axis_and_slower": ([], [*NEW_AXIS, work(110)], "slower", 1),
    "new_type_and_slower": (
        [],
        [
            *TEMPLATE,
            suite("70}", "70, t: [float32, float64]}"),
            suite("128}", "128, t: [float32, float64]}"),
            work(110),
        ],
        "slower added",
        1,
    ),
    "axis_renamed_and_slower": ([], [*AXIS_RENAMED, work(110)], "slower", 1),
    "axis_renamed_with_other_sizes": (
        [],
        [*AXIS_RENAMED, suite("m: 128", "m: 192"), work(110)],
        "slower removed slower",
        1,
    ),
    "new_tuning_axis": (
        [
            suite("block: 64}", "block: [32, 64]}"),
            suite("variants:", "ship: {variant: plain, params: {block: 64}}\nvariants:"),
        ],
        [suite("64]}", "64], unroll: 1}"), work("110 if block == 32 else 100"), REWRITTEN],
        "slower unchanged",
        1,
    ),
    "other_size": ([], [suite("n: 128", "n: 192"), work("110 if n == 192 else 100")], "slower removed", 1),
    "slower_at_a_dropped_size": (
        [],
        [suite("n: 128", "n: 192"), work("110 if n == 128 else 100")],
        "added slower",
        1,
    ),
    "size_that_the_base_fails": (
        [kernel("i < n", "i < n && i < 150")],
        [kernel(" && i < 150", ""), suite("n: 128", "n: [128, 192]"), work(110)],
        "slower added",
        1,
    ),
    "mended_at_another_size": (
        [NO_TAIL],
        [kernel(" / 64 * 64", ""), suite("n: 128", "n: 192"), work(110)],
        "added removed",
        0,
    ),
    "supplied_scalar": (SUPPLIED_WORK, [MORE_WORK], "slower", 1),
    "supplied_scalar_and_other_data": (SUPPLIED_WORK, [MORE_WORK, OTHER_DATA], "slower", 1),
    "supplied_in_place_of_a_let": ([], inputs("{'work': 110}"), "slower", 1),
    "let_that_inputs_takes": (inputs("{'x': rng.random(n)}", "n, rng, work"), [work(110)], "slower", 1),
    "scalar_of_other_data": ([*SUPPLIED_WORK, *BOUNDED], OTHER_BOUND, "unchanged", 0),
    "scalars_of_both_kinds": ([*SUPPLIED_WORK, *BOUNDED], [*OTHER_BOUND, MORE_WORK], "slower", 1),
}


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    return Scenarios(tmp_path_factory.mktemp("scenarios"), SCENARIOS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_with_a_gpu(scenarios, name):
    assert outcome(scenarios.simulated, name) == SCENARIOS[name][2:]


def test_a_new_axis_alone_needs_no_gpu(scenarios):
    assert outcome(scenarios.on_cpu(["new_axis"]), "new_axis") == ("identical", 0)


def test_the_shares_of_a_fleet_time_the_same_pairs(scenarios):
    names = ("slower_at_a_dropped_size", "new_axis_and_slower")
    run = scenarios.in_shares(names, 2)
    assert [outcome(run, name) for name in names] == [SCENARIOS[name][2:] for name in names]
