"""The judge of whether a mutant behaves differently. It uses CuPy and NumPy, and none of the harness's checks.

Run as a script, plainly or under compute-sanitizer, on pickled jobs. It prints a line for each step and ends at the
first CUDA fault, which leaves the process unusable.
"""

import ctypes
import pickle
import sys
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

# A difference counts if it is this share of the array's largest value: above what a change of rounding does.
NOISE = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def execute(workload: dict[str, Any], functions: dict[str, int], fill: int) -> dict[str, np.ndarray]:
    """Every array but the scratch ones, after the launches. Each buffer is an allocation of its own."""
    hosts = {
        name: data if isinstance(data, np.ndarray) else np.full(data, fill, np.uint8)
        for name, data in workload["buffers"].items()
    }
    memory = {name: cupy.cuda.Memory(host.size) for name, host in hosts.items()}
    for name, host in hosts.items():
        runtime.memcpy(memory[name].ptr, host.ctypes.data, host.size, runtime.memcpyHostToDevice)
    for step in workload["steps"]:
        if isinstance(step, str):
            runtime.memset(memory[step].ptr, 0, hosts[step].size)
            continue
        kernel, grid, block, shared, arguments = step
        values = [value if isinstance(value, bytes) else memory[value].ptr.to_bytes(8, "little") for value in arguments]
        buffers = [ctypes.create_string_buffer(value) for value in values]
        table = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        driver.funcSetAttribute(functions[kernel], 8, shared)
        driver.launchKernel(functions[kernel], *grid, *block, shared, 0, ctypes.addressof(table), 0)
    runtime.deviceSynchronize()
    after = {name: np.empty_like(host) for name, host in hosts.items()}
    for name, host in after.items():
        runtime.memcpy(host.ctypes.data, memory[name].ptr, host.size, runtime.memcpyDeviceToHost)
    return {
        name: np.ndarray(shape, dtype, after[buffer], offset, strides)
        for name, (buffer, dtype, shape, offset, strides) in workload["arrays"].items()
    }


def differ(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> bool:
    def same(new: np.ndarray, old: np.ndarray) -> bool:
        scale = np.abs(old[np.isfinite(old)].astype(np.float64)).max(initial=0)
        return np.allclose(
            new.astype(np.float64), old, rtol=0, atol=NOISE.get(old.dtype.name, 0) * scale, equal_nan=True
        )

    return not all(same(ours[name], theirs[name]) for name in theirs)


def _load(image: bytes, symbols: dict[str, str]) -> dict[str, int]:
    module = driver.moduleLoadData(image)
    return {name: driver.moduleGetFunction(module, symbol) for name, symbol in symbols.items()}


def main(mode: str, paths: list[str]) -> None:
    runtime.free(0)
    for path in paths:
        job = pickle.loads(Path(path).read_bytes())
        workloads, original = pickle.loads(Path(job["original"]).read_bytes())
        print("@", job["number"], "started", flush=True)
        new = _load(*job["binary"])
        if mode == "watched":
            for workload in workloads:
                execute(workload, new, 0)
        else:
            old = _load(*original)
            theirs, ours = (execute(workloads[0], functions, 0) for functions in (old, new))
            for tolerance in (1e-2, 1e-4):
                if all(np.allclose(ours[name], theirs[name], tolerance, tolerance) for name in workloads[0]["outputs"]):
                    print("@", job["number"], f"allclose_{tolerance:g}", flush=True)
            if any(differ(execute(each, new, 0x3C), execute(each, old, 0x3C)) for each in workloads):
                print("@", job["number"], "differs", flush=True)
        print("@", job["number"], "finished", flush=True)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(sys.argv[1], sys.argv[2:])
