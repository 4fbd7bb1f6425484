"""The programs that measure the gate: what they count, and that a replay gates each commit's own change."""

from benchmarks.gate.report import report
from benchmarks.replay.__main__ import replay
from benchmarks.repository import commit


def test_a_run_of_calls_counts_as_caught_only_if_every_cell_is():
    def run(*verdicts):
        cells = [[30, False, 0.06, verdict, 1.06, 6] for verdict in verdicts]
        return {"step": "call_slower", "gpu": "H100", "exit": 1, "seconds": 9, "cells": cells, "measured": [0.059]}

    text = report([run("slower", "slower"), run("slower", "inconclusive")])
    assert "Every cell was caught in 1 of 2 runs" in text
    assert "5.90%" in text


def test_a_replay_adds_the_suites_to_both_sides(tmp_path, capsys):
    clone, added = tmp_path / "clone", tmp_path / "added"
    for folder in (clone, added):
        (folder / "suites").mkdir(parents=True)
    (added / "suites/reference.py").write_text("def twice(x):\n    return 2 * x\n")
    (added / "suites/twice.yaml").write_text(
        "source: ../twice.cu\nreference: reference.py:twice\ncases: {check: {n: 1}}\n"
        "args: {x: {dtype: int32, shape: n, role: inout}}\n"
        "variants: {plain: {launch: {kernel: twice, grid: 1, block: 1, args: [x]}}}\n"
    )
    for factor in (2, 3):
        (clone / "twice.cu").write_text(f"__global__ void twice(int* x) {{ *x *= {factor}; }}\n")
        last = commit(clone)
    assert replay(clone, last, added) == 1
    assert capsys.readouterr().out.splitlines()[0].endswith(" s  twice.cu")
