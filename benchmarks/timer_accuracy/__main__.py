"""How far the reported median is from the truth, for kernels that spin for a known time. The target is 1 us."""

import sys
from pathlib import Path

from benchmarks.command import run

PROCESSES = 3
TARGET_US = 1.0


def main() -> int:
    worst = 0.0
    for method, l2, processes in (("cupti", "cold", PROCESSES), ("cupti", "warm", 1), ("events", "cold", 1)):
        for _ in range(processes):
            done = run(Path(__file__).with_name("spin.yaml"), "--device", "cuda", "--timer", method, "--l2", l2)
            if untimed := [cell["message"] for cell in done["cells"] if not cell["time"]]:
                sys.exit(untimed[0])
            spins = {cell["case"]["nanoseconds"] / 1e3: cell["time"] for cell in done["cells"]}
            errors = {spin: 1e6 * time["median"] - spin for spin, time in spins.items()}
            used = {time["method"] for time in spins.values()}
            row = "  ".join(f"{spin:g} us: {error:+.2f}" for spin, error in errors.items())
            print(f"{done['device']['name']}  {'/'.join(used):6}  {l2} L2  {row}")
            if (method, l2) == ("cupti", "cold"):
                worst = max(worst, *map(abs, errors.values()))
    print(f"Largest error with the default settings: {worst:.2f} us (target: under {TARGET_US:g})")
    return int(worst >= TARGET_US)


if __name__ == "__main__":
    sys.exit(main())
