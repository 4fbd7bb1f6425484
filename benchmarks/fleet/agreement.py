"""Whether a run and a gate through a scheduler and a worker agree with local ones: python -m benchmarks.fleet.agreement

It needs a GPU. With --device cpu nothing is timed, and only the outcomes and verdicts are compared.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.fleet.lab import cluster, timed, write_project
from benchmarks.repository import commit
from harness.results import title

KERNEL = """\
extern "C" __global__ void chain(int n, const float* x, float* y) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float value = x[i], waste = value;
    for (int step = 0; step < {steps}; ++step) waste = waste * 0.5f + 0.25f;
    y[i] = waste > 1e30f ? 0 : {result};
}}
"""
SUITE = """\
reference: reference.py:twice
cases:
  check: {n: [1, 1000]}
  bench: {n: [2**20, 2**22]}
args:
  n: int32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  kept:
    source: kept.cu
    launch: &launch {kernel: chain, grid: "cdiv(n, 256)", block: 256, args: [n, x, y]}
  slowed: {source: slowed.cu, launch: *launch}
  reworded: {source: reworded.cu, launch: *launch}
"""
_PLAIN = KERNEL.format(steps=256, result="2 * value")
BASE = {"suite.yaml": SUITE, "reference.py": "def twice(x):\n    return 2 * x\n"}
BASE |= dict.fromkeys(("kept.cu", "slowed.cu", "reworded.cu"), _PLAIN)
HEAD = {"slowed.cu": KERNEL.format(steps=384, result="2 * value"), "reworded.cu": _PLAIN.replace("1e30f", "2e30f")}


def compare(name: str, local: dict[str, Any], remote: dict[str, Any], again: dict[str, Any] | None = None) -> bool:
    """`again` is a second local run, whose distance from the first shows the noise."""
    print(f"\n{name} on {local['device']['name']}: exit {local['exit']} in {local['wall']:.1f} s locally,", end=" ")
    print(f"exit {remote['exit']} in {remote['wall']:.1f} s through the cluster")
    agree = local["exit"] == remote["exit"] and len(local["cells"]) == len(remote["cells"])
    for ours, theirs, repeat in zip(local["cells"], remote["cells"], (again or local)["cells"], strict=False):
        agree &= all(ours[key] == theirs[key] for key in ("variant", "case", "outcome", "reason", "verdict", "binary"))
        line = " / ".join(cell["verdict"] or cell["outcome"] for cell in (ours, theirs))
        if ours["ratio"] and theirs["ratio"]:
            line += f", ratio {ours['ratio']:.4f} / {theirs['ratio']:.4f}"
        elif again and ours["time"] and theirs["time"]:
            first, second, third = (1e6 * cell["time"]["median"] for cell in (ours, theirs, repeat))
            line += f", {first:.2f} / {second:.2f} us ({second / first - 1:+.2%}; local again {third / first - 1:+.2%})"
        print(f"  {title(ours['suite'], ours['variant'], ours['params'], ours['case']):32} {line}")
    print(f"  outcomes, verdicts and binaries {'agree' if agree else 'DIFFER'} (local / cluster)")
    return bool(agree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--only", choices=("run", "gate"))
    arguments = parser.parse_args()
    here, agree = ("--device", arguments.device), True
    with tempfile.TemporaryDirectory() as name, cluster([arguments.device]) as address:
        folder, there = Path(name), ("--cluster", address)
        write_project(folder, BASE)
        commit(folder)
        write_project(folder, HEAD)
        # A slot keeps the GPU open for a few seconds after a command, so the local ones come first.
        run, gate = ("run", "suite.yaml", "--no-record"), ("gate", "--base", "HEAD", "suite.yaml")
        commands = [command for command in (run, gate) if arguments.only in (None, command[0])]
        local = [timed(folder, *command, *here) for command in commands]
        again = timed(folder, *run, *here) if run in commands else None
        for command, ours in zip(commands, local, strict=True):
            agree &= compare(command[0], ours, timed(folder, *command, *there), again if command == run else None)
    sys.exit(not agree)


if __name__ == "__main__":
    main()
