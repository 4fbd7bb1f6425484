"""Records the cases of _texture_cases.py. After changing one, run this on an sm_90 GPU, in the folder `tests`:

python -m ptx_probes._textures ptx_probes/recorded
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import driver

from ptx_probes._texture_cases import cases, creations, module_of


def load_helper():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".cpp"), f"{folder}/textures.so"
        subprocess.run(["nvcc", "-shared", "-Xcompiler", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


def fields(texture):
    resource = *texture.extent, texture.pitch, *texture.bits, texture.kind, texture.resource, texture.is_layered
    sampling = *texture.address_modes, texture.filter_mode, texture.read_mode, texture.normalized
    return (ctypes.c_int64 * 17)(*resource, *sampling)


def create(texture, address, is_surface=False):
    """The runtime's error, and the handle."""
    handle, border = ctypes.c_uint64(), (ctypes.c_float * 4)(*texture.border)
    error = HELPER.create(fields(texture), border, ctypes.c_void_p(address), is_surface, ctypes.byref(handle))
    return error, handle.value


def run_on_gpu(case, module):
    """The bytes of the threads' results, or those of the texels after a store."""
    MEMORY[: case.texels.nbytes].set(case.texels.view(np.uint8).ravel())
    given, output = cupy.asarray(case.operands), cupy.zeros(16 * len(case.operands), np.uint8)
    error, handle = create(case.texture, MEMORY.data.ptr, any(each in case.code for each in ("suld", "sust", "suq")))
    assert error == 0, (error, case.name)
    values = np.array([handle, given.data.ptr, output.data.ptr], np.uint64)
    table = np.array([values.ctypes.data + 8 * at for at in range(3)], np.uint64)
    function = driver.moduleGetFunction(module, case.kernel)
    driver.launchKernel(function, 1, 1, 1, len(case.operands), 1, 1, 0, 0, table.ctypes.data, 0)
    if "sust" not in case.code:
        return output.get()
    assert HELPER.copy_array(fields(case.texture), ctypes.c_void_p(MEMORY.data.ptr), False) == 0
    return MEMORY[: case.texels.nbytes].get()


MEMORY, HELPER, CASES = cupy.zeros(2**30 + 4096, np.uint8), load_helper(), cases()
MODULE = driver.moduleLoadData(module_of(CASES).encode() + b"\0")
outputs = {case.key: run_on_gpu(case, MODULE) for case in CASES}
np.savez_compressed(
    Path(sys.argv[1]) / "textures.npz",
    gpu=cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
    sizes=json.dumps({key: output.size for key, output in outputs.items()}),
    outputs=np.concatenate([*outputs.values()]),
    refusals=[create(texture, MEMORY.data.ptr + texture.address)[0] for texture in creations()],
)
