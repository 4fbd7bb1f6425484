"""What the figures were measured on, and how much memory a run takes there."""

import contextlib
import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import pynvml

from harness.device.cuda import driver

LIBRARIES = r"kernel.tuner|cuda.(bench|bindings)|cupy.*|triton|torch|numpy|nvidia.cuda.(nvrtc|cupti)"


def describe() -> dict[str, Any]:
    found = ((each.name or "", each.version) for each in reversed(list(metadata.distributions())))
    libraries = {name: version for name, version in found if re.fullmatch(LIBRARIES, name)}
    host = {"python": platform.python_version(), "cores": os.cpu_count(), "libraries": dict(sorted(libraries.items()))}
    with contextlib.suppress(OSError, driver.DriverError, pynvml.NVMLError):
        if driver.gpu_count():
            pynvml.nvmlInit()
            uuid = driver.uuid(0)
            name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByUUID(uuid))
            return {"gpu": name, "uuid": uuid, "driver": pynvml.nvmlSystemGetDriverVersion(), **host}
    return {"gpu": None, "uuid": None, "driver": None, **host}


class Peaks:
    """Bytes: the most that was resident in one process, and in use on the whole GPU."""

    def __init__(self, uuid: str) -> None:
        self._handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        self.parent = self.gpu = 0

    def watch(self, process: int) -> None:
        with contextlib.suppress(OSError):  # it has just ended
            status = Path(f"/proc/{process}/status").read_text()
            self.parent = max(
                [self.parent, *(1024 * int(kib) for kib in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))]
            )
        with contextlib.suppress(pynvml.NVMLError):  # the report takes 0 as not measured
            self.gpu = max(self.gpu, int(pynvml.nvmlDeviceGetMemoryInfo(self._handle).used))
