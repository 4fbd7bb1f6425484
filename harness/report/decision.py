"""The decision of `harness combine`, as JSON."""

import json

from harness.report.verdicts import brief
from harness.verdict.combination import Combination

FORMAT = 1


def decision_json(combination: Combination) -> str:
    runs = combination.runs
    commits, bases = ({getattr(run, key) for run in runs.values()} for key in ("commit", "base"))
    kept = ("suite", "variant", "params", "case", "outcome", "reason", "message", "verdict", "ratio", "accepted")
    document = {
        "format": FORMAT,
        "commit": commits.pop() if len(commits) == 1 else None,
        "base": bases.pop() if len(bases) == 1 else None,
        "dirty": any(run.dirty for run in runs.values()),
        "exit_code": combination.exit_code,
        "headline": brief(combination, combination.exit_code).headline,
        "objections": combination.objections,
        "notices": list(dict.fromkeys(text for run in runs.values() for text in run.notices)),
        "devices": {name: {"name": run.device.name, "exit_code": run.exit_code} for name, run in runs.items()},
        "cells": [
            {"device": name} | {key: getattr(cell, key) for key in kept}
            for name, run in runs.items()
            for cell in run.cells
        ],
    }
    return json.dumps(document, allow_nan=False, indent=1) + "\n"
