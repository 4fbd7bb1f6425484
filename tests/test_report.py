"""The numbers in a timing table, and the words for a pattern of wrong elements."""

from dataclasses import replace

import numpy as np
import pytest
from test_history import cell, made_up

from harness.check.pattern import describe
from harness.measure.timer import THROTTLED
from harness.report import summary
from harness.report.markdown import markdown
from harness.report.tables import tables
from harness.results import Cost, DeviceInfo, Outcome, Reason, Resources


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
