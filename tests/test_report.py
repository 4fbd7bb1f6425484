"""What a run shows on the terminal, the numbers in a timing table, and the words for a pattern of wrong elements."""

import io
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from stored import FAILED, cell, made_up
from support import ROOT

from harness.check.diagnosis import describe
from harness.cli.record import record_run
from harness.history.records import read_records
from harness.measure.timer import THROTTLED
from harness.report import summary
from harness.report.markdown import markdown
from harness.report.tables import tables
from harness.report.terminal import show
from harness.results import Cost, DeviceInfo, Outcome, Reason, Resources, TargetFit
from harness.settings import Settings

CPU = DeviceInfo("cpu", "CPU")
MANY = [cell(variant=f"right{number}", time=None, bench=False) for number in range(30)]


def printed(run, *closing, is_terminal=False, **options):
    console = Console(file=io.StringIO(), width=80, force_terminal=is_terminal, color_system=None)
    show(run, console, closing, **options)
    return console.file.getvalue().splitlines()


def words_of(lines, first):
    return next(" ".join(line.split()) for line in lines if line.split()[:1] == [first])


def skipped(variant, message, reason=Reason.UNSUPPORTED, **fields):
    return cell(variant=variant, time=None, outcome=Outcome.SKIPPED, reason=reason, message=message, **fields)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_bundled_suites_fit_a_screen(is_terminal):
    runs, _ = read_records(ROOT / "results")
    assert runs
    for run in runs:
        lines = printed(run, "Recorded.", is_terminal=is_terminal)
        assert sum(len(line) // 80 + 1 for line in lines) <= 24
        assert all(words_of(lines, each.suite) for each in run.cells)
        assert lines[-2:] == ["Recorded.", "Next: add --verbose for the full report."]


def test_short_tables_are_shown_whole_and_verbose_shows_long_ones():
    short, long = made_up(1, *MANY[:3]), made_up(1, *MANY)
    assert printed(short) == printed(short, verbose=True)
    assert printed(short)[0] == "suite: checked on 1 case (n=8)"
    assert "right29" not in "".join(printed(long))
    assert "right29" in "".join(printed(long, verbose=True))
    assert "--verbose" not in "".join(printed(long, verbose=True))


def test_a_suites_line_credits_no_wrong_kernel_with_a_speed_up():
    planted = {"time": None, "bench": False, "expect": (Reason.RACE,)}
    run = made_up(
        1,
        *MANY,
        cell(6e-5, baseline=True),
        cell(2e-5, "tuned", [THROTTLED]),
        cell(1e-6, "other_group", group="another"),
        cell(1e-6, "wrong"),
        cell(variant="wrong", case={"n": 1}, bench=False, **FAILED),
        cell(variant="caught", caught=Reason.RACE, **planted),
        cell(variant="unnoticed", outcome=Outcome.FAILED, reason=Reason.UNNOTICED, **planted),
    )
    assert words_of(printed(run)[2:], "suite") == "suite 35 passed, 2 failed 1 of 2 4 * tuned 3.00x"
    slower = made_up(1, *MANY, cell(baseline=True), cell(2e-5, "slower"))
    assert words_of(printed(slower)[2:], "suite") == "suite 32 passed 2 baseline is fastest"


def test_every_failure_is_shown_named_or_counted():
    wrong = [cell(variant=f"wrong{at}", message=f"why {at}", replay=f"replay {at}", **FAILED) for at in range(18)]
    lines = printed(made_up(1, skipped("unanswered", "no memory", Reason.OUT_OF_MEMORY), *wrong))
    assert [line for line in lines if "Replay" in line] == [f"  Replay: replay {at}" for at in range(5)]
    assert sum(line.startswith("FAILED") for line in lines) == 15
    assert {"And 3 more failures.", "And 1 more configuration that could not be checked."} <= set(lines)
    assert lines[-1].endswith("replay the first problem with: replay 0")
    assert sum("Replay" in line for line in printed(made_up(1, *wrong), verbose=True)) == 18


def test_what_is_no_failure_is_said_briefly():
    cells = [skipped(f"common{at}", "There is no g++.\nInstall it.") for at in range(9)]
    cells += [skipped(f"rare{at}", f"cause {at}") for at in range(6)]
    fits = tuple(TargetFit("suite", f"big{at}", {}, {}, "T4", reason=Reason.UNSUPPORTED) for at in range(9))
    warnings = tuple(f"number {at}" for at in range(7))
    cells += [cell(variant=each.variant, case={"n": 1}) for each in cells]
    lines = printed(made_up(1, *MANY, *cells, device=CPU, targets=fits, warnings=warnings))
    assert len(lines) <= 24
    assert {
        "Skipped 9 cells of suite/common0 and 8 more: There is no g++. Install it.",
        "Skipped 4 more cells for other causes.",
        "Some target GPUs (T4) cannot run suite/big0, suite/big1 and 7 more.",
        "And 2 more warnings.",
    } <= set(lines)


def test_a_compile_error_of_a_suite_that_ran_no_cell_is_a_failure():
    fit = TargetFit("timed_only", "broken", {}, {}, "T4", reason=Reason.COMPILE_ERROR, message="no such type")
    lines = printed(made_up(1, *MANY, device=CPU, targets=(fit,)))
    assert words_of(lines, "timed_only") == "timed_only failed for a target"
    assert "  no such type" in lines


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (made_up(1, MANY[0], device=CPU, not_run=1), "Next: run the same suites on a GPU for timings."),
        (made_up(1, cell(replay="again", **FAILED)), "Next: fix the problem above, and run the same command again."),
        (made_up(1, cell(), interrupted=True), "Next: run the same command again to check the remaining cells."),
        (made_up(1, skipped("plain", "no g++")), "Next: fix the problem above, and run the same command again."),
        (made_up(1), "On Test GPU: 1 cell right, 1 timed (cupti, cold L2)."),
    ],
)
def test_the_last_line_fits_the_situation(run, words):
    assert printed(run)[-1] == words


def test_recorded_timings_lead_to_the_report_of_their_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, command in (("results", "harness report"), ("other", "harness report --results other")):
        assert record_run(made_up(1), Settings(tmp_path, tmp_path / folder))[-1].endswith(f"with: {command}")
    assert "harness report" not in "".join(record_run(made_up(1, dirty=True), Settings(tmp_path, tmp_path)))


def test_speed_ups_stay_within_a_group_and_the_binding_peak_is_shown():
    device = DeviceInfo(
        "cuda", "Test GPU", peak_bytes_per_second=1e12, peak_float32_flops=1e13, peak_float64_flops=1e12
    )
    run = made_up(
        1,
        cell(2e-5, baseline=True, cost=Cost(1e7, 1e6), resources=Resources(32, 8, 2048)),
        cell(1e-5, "faster", [THROTTLED], cost=Cost(1e3, 5e6, float64=True)),
        cell(4e-3, "alone", group="another"),
        device=device,
    )
    (table,) = tables(run)
    assert table.rows == (
        ("plain", "passed", "20.00 us", "0.0%", "1.00x", "500 GB/s", "50%", "32 (spills 8 B)", "2.0 KiB"),
        ("faster", "passed", "10.00 us *", "0.0%", "2.00x", "500 GFLOP/s", "50%", "", ""),
        ("alone", "passed", "4.00 ms", "0.0%", "", "", "", "", ""),
    )
    assert list(summary.warnings(run)) == ["In 1 timing, marked *, the GPU was throttled."]


def test_markdown_fits_a_comment_with_the_failures_first():
    wrong = replace(cell(variant="last"), outcome=Outcome.FAILED, reason=Reason.RACE, time=None)
    text = markdown(made_up(1, *(cell(case={"n": n}) for n in range(2000)), wrong))
    assert len(text) < 65_536
    assert text.index("FAILED suite/last") < text.index("###")


@pytest.mark.parametrize(
    ("shape", "wrong", "words"),
    [
        (100, np.s_[97:], "3 of 100 elements, all at the end (y[97:100])"),
        (100, np.s_[:1], "at the start (y[0])"),
        (100, np.s_[1::21], "every 21st element (y[1:86:21])"),
        (100, [3, 11, 19, 43, 99], "3 modulo 8"),
        (100, [3, 4, 90], "scattered from y[3] to y[90]"),
        ((5, 7), np.s_[2], "all in one row (y[2, :])"),
        ((5, 7), np.s_[:, 5:], "all in the columns y[:, 5:7]"),
        ((3, 4, 5), np.s_[1, :, 4], "all within y[1, :, 4]"),
        ((5, 7), np.s_[:], "all 35 elements"),
    ],
)
def test_the_pattern_of_a_mismatch(shape, wrong, words):
    mask = np.zeros(shape, bool)
    mask[wrong] = True
    assert words in describe("y", mask)
