"""The wall time of whole commands, for this checkout and for another: python -m benchmarks.wall_time OTHER

Both run this checkout's bundled suites, in turns, each with a compile cache of its own. The first round's cache is
empty. The gate's change is one kernel made slower. With --also, this checkout runs once more, with that flag.
With --device cpu --gates 0 it needs no GPU.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.command import ROOT
from benchmarks.repository import commit

# The arguments of each command, and the exit code that it must give.
COMMANDS = {"run": (["run", "--no-record"], 0), "gate": (["gate", "--base", "HEAD"], 1)}


def wall_seconds(checkout: Path, project: Path, cache: Path, name: str, flags: list[str], keep: Path | None) -> float:
    arguments, expected = COMMANDS[name]
    path = os.pathsep.join(filter(None, (str(checkout), os.environ.get("PYTHONPATH"))))
    environment = os.environ | {"PYTHONPATH": path, "HARNESS_CACHE_DIR": str(cache)}
    command, start = [sys.executable, "-m", "harness", *arguments, *flags], time.monotonic()
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    if done.returncode != expected:
        sys.exit(done.stdout + done.stderr)
    if keep:
        (keep / f"{name}.txt").write_text(done.stdout)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a folder that holds another commit's harness/")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--gates", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for what this checkout's commands printed")
    parser.add_argument("--also", metavar="FLAG", help="such as --also=--only-gpu")
    arguments = parser.parse_args()
    sides: dict[str, tuple[Path, list[str]]] = {"other": (arguments.other.resolve(), []), "this": (ROOT, [])}
    if arguments.also:
        sides[f"this {arguments.also}"] = ROOT, [arguments.also]
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        for folder in ("kernels", "suites"):
            shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))
        commit(project)
        for name, rounds in (("run", arguments.runs), ("gate", arguments.gates)):
            if name == "gate":
                kernel = project / "kernels/lowrank_sum/recompute.cu"
                kernel.write_text(kernel.read_text().replace("__syncthreads();", "__syncthreads(); __nanosleep(2000);"))
            for number in range(rounds):
                for side, (checkout, flags) in sorted(sides.items(), reverse=number % 2 == 1):
                    cache = Path(scratch, f"{name}-{side}")
                    keep = arguments.keep if side == "this" else None
                    seconds = wall_seconds(checkout, project, cache, name, [*flags, "--device", arguments.device], keep)
                    print(f"{name}, round {number + 1}, {side}: {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    main()
