"""A whole process of Kernel Tuner on the vector addition: `python -m benchmarks.peers.tuner REQUEST RESULT`."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import reference, workloads


def import_tuner() -> Any:
    """It imports torch if that is installed, which takes seconds and is of no use here. So torch is hidden from it."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    tuner = import_module("kernel_tuner")
    del sys.modules["torch"]
    return tuner


def sweep(n: int, defines: dict[str, list[int]], verified: bool) -> dict[str, Any]:
    a, b = workloads.normal(n, 0), workloads.normal(n, 1)
    results, environment = import_tuner().tune_kernel(
        "add",
        workloads.source("add"),
        n,
        [np.int32(n), a, b, np.zeros_like(a)],
        defines,
        block_size_names=["BLOCK"],
        grid_div_x=["BLOCK", "ITEMS"],
        answer=[None, None, None, reference.add(a, b)] if verified else None,
        quiet=True,
    )
    # A configuration that failed has no time, and float() refuses what stands in its place.
    times = [float(result["time"]) / 1e3 for result in results]
    parts = ("compile", "verification", "benchmark")
    spent = {part: float(environment[f"total_{part}_time"]) / 1e3 for part in parts}
    return {"cells": len(times), "fastest": min(times), "spent": spent}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(sweep(**json.loads(sys.argv[1]))))
