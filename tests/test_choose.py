"""`harness choose`, on made-up runs and on the committed ones."""

import itertools
import json
import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from stored import FAILED, HOSTILE, cell, made_up, record
from support import ROOT, SUITE, git, harness, write_suite

from harness.choose.choice import choose_for
from harness.choose.thresholds import best_cuts
from harness.history.catalog import read_catalog
from harness.history.latest import Query
from harness.project.definition import Definitions
from harness.report.across.choice import sentences
from harness.report.across.header import header
from harness.results import KnownFault, Outcome, Reason
from harness.settings import load_settings
from harness.suite.load import load_suite

SIZES = (10, 20, 40, 80)
TUNED = SUITE.replace("args:\n  n", "  bench: {n: [10, 20, 40, 80]}\nargs:\n  n").replace(
    "  plain:\n", "  plain:\n    params: {block: [64, 128, 256]}\n"
)
B = "b" * 40


def run(number, gpu, times, *more, definition=None, **fields):
    """`times` has, for each block, one time or one for each size."""
    cells = [
        cell(seconds, params={"block": block}, case={"n": n}, definition=definition)
        for block, each in times.items()
        for n, seconds in zip(SIZES, each if isinstance(each, tuple) else (each,) * 4, strict=True)
    ]
    return made_up(number, *cells, *more, gpu=gpu, **fields)


def chosen(project, *runs, suite=TUNED, within=0.05, **query):
    """A cell with no `definition` is recorded as one of the suite's present code. What is timed passed its checks."""
    loaded = load_suite(write_suite(project, suite))
    present = {variant.name: Definitions().of(variant).digest for variant in loaded.variants}
    for each in runs:
        timed = [one for one in each.cells if one.time]
        checks = [replace(one, case=case, bench=False, time=None) for one in timed for case in loaded.check]
        distinct = {one.key: one for one in (*checks, *each.cells)}.values()
        cells = tuple(replace(one, definition=one.definition or present[one.variant]) for one in distinct)
        record(project, replace(each, cells=cells))
    catalog = read_catalog(project / "results")
    return choose_for(loaded, catalog, Query(("suite",), **query), load_settings(project), 0.02, within)


def compiled(folder, *assertions):
    text = '#include "choice.h"\n#include "choice.h"\nconstexpr bool same(const char* a, const char* b) '
    text += "{ return *a == *b && (!*a || same(a + 1, b + 1)); }\n"
    (folder / "use.cpp").write_text(text + "".join(f"static_assert({each});\n" for each in assertions))
    done = subprocess.run(
        ["g++", "-Wall", "-Werror", "-fsyntax-only", folder / "use.cpp"], capture_output=True, text=True
    )
    return done.stderr


X, Y = run(1, "X", {64: 1.0, 128: 1.018, 256: 1.3}), run(2, "Y", {64: 2.8, 128: 2.02, 256: 2.0})


def test_a_choice_that_is_known_to_be_wrong_says_so(tmp_path):
    suite = TUNED.replace("  plain:\n", "  plain:\n    known: race\n") + "  safe: {launch: *launch}\nship: plain\n"
    safe = [cell(1.5, "safe", case={"n": n}) for n in SIZES]
    timed = run(1, "X", {64: 1.0, 128: 1.0, 256: 1.0}, *safe)
    cells = tuple(replace(each, known=(Reason.RACE,)) if each.variant == "plain" else each for each in timed.cells)
    chosen(tmp_path, replace(timed, cells=cells), suite=suite)
    output = harness("choose", "suite.yaml", "--check", "--json=c.json", "--header=c.h", cwd=tmp_path).output
    for text in (output, (tmp_path / "c.h").read_text()):
        assert "plain is known to be wrong (race)" in text and "no known fault is safe, within 50.0%" in text
    assert "It is known to be wrong (race)" in output
    assert json.loads((tmp_path / "c.json").read_text())["groups"][0]["choice"]["known"] == ["race"]
    harness("report", "--html", "page.html", cwd=tmp_path)
    assert "plain is known to be wrong (race)" in (tmp_path / "page.html").read_text()


def test_taking_an_entry_out_of_the_suite_does_not_hide_a_recorded_fault(tmp_path):
    racy = cell(
        params={"block": 64}, case={"n": 1}, bench=False, time=None, known_faults=(KnownFault(Reason.RACE, ""),)
    )
    (choice,) = chosen(tmp_path, run(1, "X", {64: 1.0, 128: 2.0, 256: 2.0}, racy)).choices
    assert "Beware: plain is known to be wrong (race)." in sentences(choice)


def test_the_choice_for_all_gpus_need_not_be_the_best_on_any(tmp_path):
    chosen(tmp_path, X, Y)
    finished = harness("choose", "suite.yaml", "--json", "choice.json", "--header", "choice.h", cwd=tmp_path)
    assert finished.code == 0
    assert "plain block=128 is within 1.8% of the best everywhere." in finished.output
    (group,) = json.loads((tmp_path / "choice.json").read_text())["groups"]
    assert (group["choice"]["params"], group["choice"]["loss"], group["switch"]) == ({"block": 128}, 0.018, None)
    assert {gpu: each["choice"]["params"]["block"] for gpu, each in group["gpus"].items()} == {"X": 64, "Y": 256}
    assert (
        compiled(tmp_path, "SUITE_BLOCK == 128", "SUITE_X_BLOCK == 64", "SUITE_Y_BLOCK == 256", "SUITE_USES_PLAIN")
        == ""
    )


def test_the_worst_loss_is_the_least_possible(tmp_path):
    rng = random.Random(0)
    for trial in range(10):
        times = [{block: tuple(round(rng.uniform(1, 2), 6) for _ in SIZES) for block in (64, 128, 256)} for _ in "XY"]
        (choice,) = chosen(tmp_path / str(trial), run(1, "X", times[0]), run(2, "Y", times[1])).choices
        worst = {
            block: max(gpu[block][at] / min(each[at] for each in gpu.values()) - 1 for gpu in times for at in range(4))
            for block in (64, 128, 256)
        }
        assert choice.overall.single.configuration == f"plain block={min(worst, key=worst.get)}"
        assert choice.overall.single.loss == pytest.approx(min(worst.values()))
        assert choice.overall.switch is None or choice.overall.switch.loss < min(worst.values())


def test_where_one_choice_is_poor_a_threshold_is_found(tmp_path):
    times = {64: (1.0, 1.0, 1.0, 1.5), 128: (1.2, 0.99, 1.2, 1.2), 256: (1.6, 1.4, 1.1, 1.0)}
    (choice,) = chosen(tmp_path, run(1, "X", times), run(2, "Y", times)).choices
    assert sentences(choice)[-2:] == [
        "Switching on n is within 1.0% of the best everywhere: plain block=64 for n < 80, plain block=256 from n=80.",
        "No size between n=40 and n=80 was measured.",
    ]
    (tmp_path / "choice.h").write_text(header("suite", [choice], 1))
    assert (
        compiled(tmp_path, "SUITE_BLOCK_FOR_N(79) == 64", "SUITE_BLOCK_FOR_N(80) == 256", "SUITE_N_THRESHOLD_1 == 80")
        == ""
    )
    assert chosen(tmp_path, within=0.25).choices[0].overall.switch is None


def test_an_axis_of_words_gets_a_choice_for_each(tmp_path):
    cells = [
        cell(1.0 if block == best else 2.0, params={"block": block}, case={"n": 10, "level": level})
        for level, best in (("node", 64), ("full", 256))
        for block in (64, 128, 256)
    ]
    suite = TUNED.replace("[10, 20, 40, 80]", "10, level: [node, full]").replace("[1, 100]", "1, level: node")
    (choice,) = chosen(tmp_path, made_up(1, *cells), suite=suite).choices
    (tmp_path / "choice.h").write_text(header("suite", [choice], 1))
    assert compiled(tmp_path, "SUITE_LEVEL_NODE_BLOCK == 64", "SUITE_LEVEL_FULL_BLOCK == 256") == ""


def test_the_cuts_are_the_best_of_all_that_there_are():
    def quality(cuts):
        parts = [part.T.tolist() for part in np.split(losses, cuts)]
        picks = [min((max(column), sum(column)) for column in part) for part in parts]
        return max(worst for worst, _ in picks), sum(total for _, total in picks)

    rng = np.random.default_rng(0)
    for sizes in [*range(1, 10)] * 5:
        losses = rng.choice([0, 0.25, 0.5, 1, np.inf], (sizes, 4))
        best = [min(map(quality, itertools.combinations(range(1, sizes), count))) for count in (1, 2) if count < sizes]
        assert list(map(quality, best_cuts(losses, losses))) == best


def test_two_thresholds_are_found_among_many_sizes(tmp_path):
    sizes = range(1, 301)
    cells = [
        cell(1.0 if number == (n - 1) // 100 else 2.0, params={"block": block}, case={"n": n})
        for number, block in enumerate((64, 128, 256))
        for n in sizes
    ]
    (choice,) = chosen(tmp_path, made_up(1, *cells), suite=TUNED.replace(str(list(SIZES)), str(list(sizes)))).choices
    assert choice.overall.switch.thresholds == [101, 201]


SKIPPED = {"time": None, "outcome": Outcome.SKIPPED, "reason": Reason.UNSUPPORTED}


@pytest.mark.parametrize(
    ("best", "loss", "gap"),
    [
        ([], 1, "On Y, for 4 cases, not measured: plain block=64."),
        (
            [cell(params={"block": 64}, case={"n": n}, **SKIPPED) for n in SIZES],
            1,
            "skipped (unsupported): plain block=64",
        ),
        (
            [*run(0, "", {64: 1.0}).cells, cell(params={"block": 64}, case={"n": 1}, bench=False, **FAILED)],
            0,
            "plain block=64 fails on Y at n=1 (mismatch)",
        ),
    ],
)
def test_only_what_passed_on_every_gpu_is_chosen(tmp_path, best, loss, gap):
    others = {128: 2.0, 256: 3.0}
    (choice,) = chosen(tmp_path, run(1, "X", {64: 1.0} | others), run(2, "Y", others, *best)).choices
    assert {advice.single.configuration for advice in (choice.overall, *choice.by_gpu.values())} == {"plain block=128"}
    assert choice.overall.single.loss == loss
    assert [gap in each for each in choice.gaps] == [True]


def test_timings_of_different_code_never_mix(tmp_path):
    old = run(2, "Y", {64: 1.0, 128: 2.0, 256: 3.0}, definition="old")
    found = chosen(tmp_path, old, run(3, "X", {64: 3.0, 128: 2.0, 256: 1.0}, commit=B))
    assert not found.is_complete
    assert found.choices[0].gaps[0].startswith("On Y, for 4 cases, measured at aaaaaaaa, and not shown to be of the")
    assert not chosen(tmp_path, commit="aa").is_complete
    assert chosen(tmp_path, gpus=("X",)).choices[0].overall.single.configuration == "plain block=256"


SHIPPING = TUNED + "ship: {variant: plain, params: {block: 128}}\n"
OTHER_SUITE = made_up(7, cell(suite="other"), gpu="Z")
WARM = made_up(8, *(replace(each, time=replace(each.time, l2="warm")) for each in X.cells), gpu="Z")
OLD_FAILURE = made_up(9, cell(), cell(params={"block": 128}, case={"n": 1}, bench=False, definition="old", **FAILED))


@pytest.mark.parametrize(
    ("suite", "settings", "runs", "flags", "words"),
    [
        (SHIPPING, 'gpus = ["x", "a100"]', [], [], "there are no timings on a100"),
        (SHIPPING, "", [OTHER_SUITE], ["--gpus", "X,Z"], "there are no timings on Z"),
        (SHIPPING, "", [WARM], [], "has no current timing on Z"),
        (SHIPPING.replace("80]", "80, 160]"), "", [], [], "block=64 has no current timing on X at n=160"),
        (SHIPPING.replace("256]", "256, 512]"), "", [], [], "block=512 has no current timing on X"),
        (SHIPPING, "", [run(3, "Z", {128: 1.0})], [], "block=64 has no current timing on Z"),
        (SHIPPING, "", [replace(OLD_FAILURE, device=X.device)], [], "failed on X at n=1, and was not checked"),
    ],
)
def test_nothing_is_chosen_or_passed_while_a_result_is_missing(tmp_path, suite, settings, runs, flags, words):
    chosen(tmp_path, X, Y, *runs, suite=suite)
    (tmp_path / "harness.toml").write_text(settings)
    for asked in (["--check"], ["--header", "choice.h", "--json", "choice.json"]):
        finished = harness("choose", "suite.yaml", *flags, *asked, cwd=tmp_path)
        assert (finished.code, words in " ".join(finished.output.split())) == (3, True), finished.output
    (group,) = json.loads((tmp_path / "choice.json").read_text())["groups"]
    assert [each["choice"] for each in (group, *group["gpus"].values()) if each["choice"]] == []
    assert not (tmp_path / "choice.h").exists()


def test_what_the_suite_or_the_command_leaves_out_is_not_missing(tmp_path):
    (tmp_path / "harness.toml").write_text('gpus = ["x", "t4"]')
    suite = TUNED.replace("    params:", "    where: gpu.cc >= 80\n    sweep: {block: [32, 512]}\n    params:")
    assert chosen(tmp_path, X, Y, suite=suite).is_complete
    (tmp_path / "harness.toml").write_text('gpus = ["x", "a100"]')
    assert [chosen(tmp_path, suite=suite, gpus=gpus).is_complete for gpus in ((), ("X",))] == [False, True]
    more = suite.replace("80]", "80, 160]")
    assert chosen(tmp_path, suite=more, gpus=("X",), select="n < 100").is_complete


def test_groups_are_chosen_in_apart_and_one_without_timings_is_named(tmp_path):
    suite = TUNED + "  rough: {group: rough, launch: *launch}\n"
    found = chosen(tmp_path, X, suite=suite)
    assert (found.is_complete, "The group rough has no timings." in found.notes) == (False, True)
    found = chosen(tmp_path, made_up(5, *(cell(0.1, "rough", case={"n": n}) for n in SIZES), gpu="X"), suite=suite)
    assert {choice.overall.single.configuration for choice in found.choices} == {"plain block=64", "rough"}


@pytest.mark.parametrize(
    ("ship", "code", "words"),
    [
        ("{variant: plain, params: {block: 128}}", 0, "within 1.8% of the best"),
        ("{variant: plain, params: {block: 64}}", 1, "40.0% slower than plain block=256 on Y"),
        ("{variant: plain, params: {block: 64}, where: gpu.cc == 80}", 0, "within 0.0% of the best"),
        ("{variant: plain, params: {block: 512}}", 3, "cannot be judged on X at n=10: not measured"),
        ("{variant: plain, params: {block: 128}}", 3, "plain block=512 has no current timing on X"),
        ("", 2, "ships nothing"),
    ],
)
def test_check_fails_when_what_ships_is_not_near_the_best(tmp_path, ship, code, words):
    suite = TUNED.replace("256]}", "256, 512]}" if code == 3 else "256]}") + f"ship: {ship}\n" * bool(ship)
    chosen(tmp_path, replace(X, device=replace(X.device, cc=80)), Y, suite=suite)
    finished = harness("choose", "suite.yaml", "--check", cwd=tmp_path)
    assert (finished.code, words in finished.output) == (code, True), finished.output


def test_names_stay_text_in_the_header(tmp_path):
    name = HOSTILE + "??/\n#error \N{MICRO SIGN}"
    (choice,) = chosen(tmp_path, run(1, name, {64: 1.0})).choices
    each = choice.ranking.configurations["plain block=64"]
    params = {"block": -1, "BLOCK": True, "mode": name}
    choice.ranking.configurations["plain block=64"] = replace(each, cell=replace(each.cell, params=params))
    (tmp_path / "choice.h").write_text(header(f"9{name[:7]}", [choice], 1))
    literal = '"' + "".join(f"\\{byte:03o}" for byte in name.encode()) + '"'
    assert (
        compiled(tmp_path, f"same(K_9_SUM_1_MODE, {literal})", "K_9_SUM_1_BLOCK == -1", "K_9_SUM_1_BLOCK_2 == 1") == ""
    )


def test_it_chooses_from_the_committed_results(tmp_path):
    """An edit of these kernels needs a new run on every GPU, or on none."""
    if not (ROOT / ".git").exists() or git(ROOT, "rev-parse", "--is-shallow-repository") == "true":
        pytest.skip("needs the commits that were measured")
    assert (
        harness(
            "choose", "rowwise_adam", "--json", tmp_path / "out.json", "--header", tmp_path / "choice.h", cwd=ROOT
        ).code
        == 0
    )
    (group,) = json.loads((tmp_path / "out.json").read_text())["groups"]
    assert (len(group["gpus"]) >= 2, group["choice"]["variant"]) == (True, "prefetched")
    assert compiled(tmp_path, "ROWWISE_ADAM_USES_PREFETCHED") == ""
