"""Starting the processes that are measured. Each has a time limit, and a folder for every compile cache."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.command import ROOT

# The last is the driver's, which NVRTC shares.
CACHES = ("HARNESS_CACHE_DIR", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
IMPORT_SECONDS = 90
WATCH_SECONDS = 0.05


class MeasurementError(Exception):
    """Costs one tool one step."""


@contextmanager
def _started(arguments: Sequence[object], cache: Path) -> Iterator["subprocess.Popen[str]"]:
    for name in CACHES:
        (cache / name).mkdir(parents=True, exist_ok=True)
    with subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {name: str(cache / name) for name in CACHES},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _finish(process: "subprocess.Popen[str]", limit: float, code: int = 0) -> None:
    try:
        output, _ = process.communicate("\n", timeout=limit)
    except subprocess.TimeoutExpired:
        raise MeasurementError(f"not done after {limit:g} s") from None
    if process.returncode != code:
        raise MeasurementError(f"exit code {process.returncode}\n{output.strip()[-3000:]}")


def timed(
    arguments: Sequence[object], cache: Path, limit: float, code: int = 0, watch: Callable[[int], None] | None = None
) -> float:
    """The wall time of `python -m ...`, from start to exit. Meanwhile `watch` is called often, with the process id."""
    start, done = time.perf_counter(), threading.Event()
    with _started(arguments, cache) as process:

        def keep_watch() -> None:
            while watch and not done.wait(WATCH_SECONDS):
                watch(process.pid)

        watcher = threading.Thread(target=keep_watch)
        watcher.start()
        try:
            _finish(process, limit, code)
            return time.perf_counter() - start
        finally:
            done.set()
            watcher.join()


def in_turn(requests: Sequence[dict[str, Any]], cache: Path, limit: float) -> list[Any]:
    """The results of a process of `timers` for each request. They import together, and then measure one at a time."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        results = [Path(folder) / f"{number}.json" for number in range(len(requests))]
        processes = [
            stack.enter_context(_started(["benchmarks.peers.timers", json.dumps(request), result], cache))
            for request, result in zip(requests, results, strict=True)
        ]
        deadline = time.monotonic() + IMPORT_SECONDS
        for process, result in zip(processes, results, strict=True):
            while not result.exists() and process.poll() is None:
                if time.monotonic() > deadline:
                    raise MeasurementError(f"still importing after {IMPORT_SECONDS} s")
                time.sleep(WATCH_SECONDS)
        for process in processes:
            _finish(process, limit)
        return [json.loads(result.read_text()) for result in results]
