"""Records the probes' outputs on this machine's GPU."""

import json
import sys
from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import driver

from harness.device.cuda.driver import special_launch
from ptx_probes import families, module_of, probes_of

_MAX_DYNAMIC_SHARED = 8


def run_on_gpu(probe, module):
    given = cupy.asarray(np.frombuffer(probe.given or b"\0", np.uint8))
    output = cupy.zeros(probe.output_bytes, np.uint8)
    function = driver.moduleGetFunction(module, probe.launch.kernel)
    driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED, probe.shared)
    values = np.array([given.data.ptr, output.data.ptr], np.uint64)
    table = np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)
    if probe.cluster > 1:
        special_launch(function, probe.launch, table.ctypes.data)()
    else:
        driver.launchKernel(function, probe.grid, 1, 1, probe.block, 1, 1, probe.shared, 0, table.ctypes.data, 0)
    return output.get()


def record(family, folder):
    probes, outputs = probes_of(family), {}
    cupy.zeros(1)  # which makes the context
    module = driver.moduleLoadData(module_of(probes).encode() + b"\0")
    try:
        for probe in probes:
            outputs[probe.key] = run_on_gpu(probe, module)
    finally:
        print(f"{family}: {len(outputs)} of {len(probes)} probes, the last being {probe.name}")
        index = json.dumps({key: output.size for key, output in outputs.items()})
        np.savez_compressed(folder / f"{family}.npz", gpu=GPU, sizes=index, outputs=np.concatenate([*outputs.values()]))


GPU = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
for name in sys.argv[2:] or families():
    record(name, Path(sys.argv[1]))
