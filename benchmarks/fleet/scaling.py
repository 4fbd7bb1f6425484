"""How well a fleet scales, with SIMULATED GPU time: python -m benchmarks.fleet.scaling

No GPU is used. The command, the scheduler, the workers and their processes are real, and check a tiny kernel on the
CPU device. In place of a GPU's work, the reference sleeps for 1 to 3 s once in each case. One device without Dask gets
a list of cases, and N workers get that list N times over. The efficiency is the first wall time over the second, each
from the start of the command to its end.
"""

import argparse
import random
import tempfile
from pathlib import Path

from benchmarks.fleet.lab import cluster, timed, write_project

KERNEL = 'extern "C" __global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }\n'
REFERENCE = """\
import time
slept = set()
def twice(x, seed):
    if seed not in slept:
        slept.add(seed)
        time.sleep({seconds}[seed])
    return 2 * x
"""
SUITE = """\
source: kernel.cu
reference: reference.py:twice
cases:
  check: {{seed: {seeds}}}
args:
  x: {{dtype: float32, shape: 32}}
  y: {{dtype: float32, shape: 32, role: out}}
variants:
  plain:
    launch: {{kernel: twice, grid: 1, block: 32, args: [x, y]}}
"""


def wall_seconds(seconds: list[float], *flags: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        suite, reference = SUITE.format(seeds=list(range(len(seconds)))), REFERENCE.format(seconds=seconds)
        write_project(Path(name), {"suite.yaml": suite, "kernel.cu": KERNEL, "reference.py": reference})
        run = timed(Path(name), "run", "suite.yaml", "--targets", "H100", "--no-record", *flags)
    assert [cell["outcome"] for cell in run["cells"]] == ["passed"] * len(seconds)
    return float(run["wall"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[16])
    parser.add_argument("--cases", type=int, default=100, help="for each worker")
    arguments = parser.parse_args()
    rng = random.Random(0)
    seconds = [round(rng.uniform(1, 3), 3) for _ in range(arguments.cases)]
    wall_seconds([0], "--device", "cpu")  # fills the compile cache for both sides
    print(f"SIMULATED GPU time: {len(seconds)} cases of 1 to 3 s for each worker, {sum(seconds):.1f} s in all.")
    alone = wall_seconds(seconds, "--device", "cpu")
    print(f"one device, no Dask: {alone:.1f} s")
    for count in arguments.workers:
        with cluster(["cpu"] * count) as address:
            wall = wall_seconds(rng.sample(seconds * count, len(seconds) * count), "--cluster", address)
        print(f"{count} workers, {len(seconds) * count} cases: {wall:.1f} s, efficiency {alone / wall:.1%} (simulated)")


if __name__ == "__main__":
    main()
