"""A scheduler and workers on loopback, started and used as a user would."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.command import ROOT

_COMMAND = (sys.executable, "-m", "harness")
_ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}


@contextlib.contextmanager
def cluster(devices: Sequence[str]) -> Iterator[str]:
    """The scheduler's address, once a worker for each of `devices` has joined from a folder of its own."""
    with contextlib.ExitStack() as stack:

        def start(*arguments: str) -> "subprocess.Popen[str]":
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            command = [*_COMMAND, *arguments]
            process = subprocess.Popen(command, cwd=folder, env=_ENVIRONMENT, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        def first_line(process: "subprocess.Popen[str]") -> str:
            return (process.stdout and process.stdout.readline()) or sys.exit(f"{process.args!r} did not start.")

        address = first_line(start("scheduler", "127.0.0.1:0")).split()[-1]
        for worker in [start("worker", address, "--listen", "127.0.0.1", "--device", each) for each in devices]:
            first_line(worker)
        yield address


def write_project(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)


def timed(folder: Path, *arguments: str) -> dict[str, Any]:
    """The command's JSON, with its `exit` code and the `wall` seconds from its start to its end."""
    with tempfile.TemporaryDirectory() as scratch:
        path, start = Path(scratch) / "run.json", time.monotonic()
        command = [*_COMMAND, *arguments, "--json", str(path)]
        done = subprocess.run(command, cwd=folder, env=_ENVIRONMENT, capture_output=True, text=True, check=False)
        wall = time.monotonic() - start
        if not path.exists():
            sys.exit(done.stdout + done.stderr)
        return {**json.loads(path.read_text()), "exit": done.returncode, "wall": wall}
