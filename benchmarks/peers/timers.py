"""One fresh process of a peer: `python -m benchmarks.peers.timers REQUEST RESULT`.

It does its imports, creates RESULT empty, and touches the GPU only after a line on its input. A reading has `time`,
the peer's figure for the kernel, and `wall`, how long the peer took to get it. Both are in seconds.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.peers.tuner import import_tuner
from benchmarks.peers.workloads import Workload, source, workload

Reading = dict[str, float]
Timer = Callable[[list[Workload]], list[Reading]]


def _launcher(work: Workload) -> Callable[..., None]:
    """Compiled, loaded and seen to be right before any peer's clock starts."""
    import cupy

    arguments = tuple(cupy.asarray(each) if isinstance(each, np.ndarray) else each for each in work.arguments)
    kernel = cupy.RawKernel(source(work.kernel), work.kernel)
    launch = partial(kernel, (-(-work.threads // work.block),), (work.block,), arguments)
    launch()
    np.testing.assert_allclose(cupy.asnumpy(arguments[-1]), work.expected, rtol=1e-6)
    return launch


def _each(measure: Callable[[Callable[..., None]], float], works: list[Workload]) -> list[Reading]:
    readings = []
    for launch in map(_launcher, works):
        start = time.perf_counter()
        readings.append({"time": float(measure(launch)), "wall": time.perf_counter() - start})
    return readings


def do_bench() -> Timer:
    import cupy  # noqa: F401
    import torch  # noqa: F401
    from triton import testing

    def timer(works: list[Workload]) -> list[Reading]:
        testing.do_bench(_launcher(works[0]), warmup=1, rep=1)  # the first call builds Triton's driver module
        # CuPy launches on the default stream, where torch records the events.
        return _each(lambda launch: testing.do_bench(launch, return_mode="median") / 1e3, works)

    return timer


def cupyx() -> Timer:
    benchmark = import_module("cupyx.profiler").benchmark
    return partial(_each, lambda launch: median(benchmark(launch, n_repeat=1000, name="kernel").gpu_times[0]))


def kernel_tuner() -> Timer:
    import cupy  # noqa: F401  # or the first verification would pay for this import

    tuner = import_tuner()

    def reading(work: Workload) -> Reading:
        answer = [*[None] * (len(work.arguments) - 1), work.expected]
        space = {"block_size_x": [work.block]}
        (result,), _ = tuner.tune_kernel(
            work.kernel, source(work.kernel), work.threads, work.arguments, space, answer=answer, quiet=True
        )
        wall = result["verification_time"] + result["benchmark_time"]
        return {"time": float(median(result["times"])) / 1e3, "wall": float(wall) / 1e3}

    return lambda works: list(map(reading, works))


def nvbench(output: Path, flags: list[str]) -> Timer:
    import cupy

    bench = import_module("cuda.bench")

    def timer(works: list[Workload]) -> list[Reading]:
        launchers, walls = list(map(_launcher, works)), []

        def measure(state: Any) -> None:
            launch = launchers[state.get_int64("workload")]
            stream = cupy.cuda.Stream.from_external(state.get_stream())
            start = time.perf_counter()
            with stream:
                state.exec(lambda _: launch())
            walls.append(time.perf_counter() - start)

        bench.register(measure).add_int64_axis("workload", list(range(len(works))))
        bench.run_all_benchmarks(["nvbench", "--devices", "0", "--json", str(output), *flags])
        states = json.loads(output.read_text())["benchmarks"][0]["states"]
        return [nvbench_reading(state) | {"wall": wall} for state, wall in zip(states, walls, strict=True)]

    return timer


def nvbench_reading(state: dict[str, Any]) -> Reading:
    if state.get("is_skipped"):
        raise RuntimeError(f"nvbench skipped {state['name']}: {state.get('skip_reason')}")
    tags = {"nv/cold/time/gpu/median": "time", "nv/cold/walltime": "cold_wall", "nv/cold/sample_size": "samples"}
    found = {summary["tag"]: summary.get("data") for summary in state["summaries"]}
    return {name: float(item["value"]) for tag, name in tags.items() for item in found[tag] if item["name"] == "value"}


def main(request: dict[str, Any], result: Path) -> None:
    timers: dict[str, Callable[[], Timer]] = {
        "nvbench": partial(nvbench, result.with_suffix(".nvbench"), request["flags"]),
        "do_bench": do_bench,
        "cupyx": cupyx,
        "kernel-tuner": kernel_tuner,
    }
    timer = timers[request["tool"]]()
    works = [workload(kernel, size) for kernel, size in request["cells"]]
    result.touch()
    if sys.stdin.readline():
        pairs = zip(works, timer(works), strict=True)
        result.write_text(json.dumps([{"kernel": work.kernel, "size": work.size, **read} for work, read in pairs]))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]))
    os._exit(0)  # the next process is waiting, and unloading torch is slow
