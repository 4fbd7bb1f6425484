"""The kernels of our suites as the peers need them. Sizes are read from the suites, so that the two cannot differ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.peers import reference

HERE = Path(__file__).parent
SUITES = {"add": HERE / "add.yaml", "churn": HERE / "churn.yaml", "spin": HERE.parent / "timer_accuracy" / "spin.yaml"}
SIZE_AXES = {"churn": "rounds", "spin": "nanoseconds"}


@dataclass(frozen=True)
class Workload:
    """The last argument is the output."""

    kernel: str
    size: int
    threads: int
    block: int
    arguments: list[Any]
    expected: reference.Array


def suite(kernel: str) -> dict[str, Any]:
    document: dict[str, Any] = yaml.safe_load(SUITES[kernel].read_text())
    return document


def source(kernel: str) -> str:
    return SUITES[kernel].with_suffix(".cu").read_text()


def sizes(kernel: str) -> list[int]:
    return list(suite(kernel)["cases"]["bench"][SIZE_AXES[kernel]])


def normal(count: int, seed: int = 0) -> reference.Array:
    return np.random.default_rng(seed).standard_normal(count, dtype=np.float32)


def workload(kernel: str, size: int) -> Workload:
    if kernel == "spin":
        return Workload(kernel, size, 1, 1, [np.int32(size), np.zeros(1, np.int32)], np.array([size], np.int32))
    churn = suite(kernel)
    n, multiplier = churn["cases"]["bench"]["n"], churn["args"]["multiplier"]["value"]
    x, block = normal(n), churn["variants"]["churn"]["launch"]["block"]
    arguments = [*map(np.int32, (n, size, multiplier, 0)), x, np.zeros_like(x)]
    return Workload(kernel, size, n, block, arguments, reference.churn(size, multiplier, x))
