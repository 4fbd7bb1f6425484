"""A cubin loaded through CuPy, and its launches with their arguments packed ahead of time."""

import contextlib
import ctypes
import struct
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from cupy.cuda import driver

from harness.compiler import cache
from harness.compiler.binary import Binary, Unit
from harness.compiler.nvrtc import Nvrtc
from harness.compiler.sources import snapshot
from harness.device.protocol import Order, Span
from harness.gpus import Gpu
from harness.suite.plan import PlannedLaunch, Triple

_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_SHARED_WITHOUT_OPT_IN = 48 * 1024
_SERVICES = ("fill", "draw", "copy_strided", "restore", "compare", "differ", "block", "flush", "skip")
_THREADS = 256


class _Launcher:
    def __init__(
        self, program: object, function: int, grid: Triple, block: Triple, shared: int, values: Sequence[bytes]
    ):
        buffers = [ctypes.create_string_buffer(value, len(value)) for value in values]
        table = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        self._alive = program, buffers, table
        self._arguments = (function, *grid, *block, shared, 0, ctypes.addressof(table), 0)

    def __call__(self) -> None:
        driver.launchKernel(*self._arguments)


def _unload(module: int) -> None:
    with contextlib.suppress(driver.CUDADriverError):  # as it does after a fault
        driver.moduleUnload(module)


class CudaProgram:
    def __init__(self, binary: Binary) -> None:
        module = driver.moduleLoadData(binary.image)
        weakref.finalize(self, _unload, module).atexit = False
        self._kernels = binary.kernels
        self._opted_in: dict[str, int] = {}
        self.functions = {
            name: driver.moduleGetFunction(module, kernel.symbol) for name, kernel in binary.kernels.items()
        }

    def prepare(
        self, launch: PlannedLaunch, arguments: Sequence[bytes], spans: Sequence[Span], order: Order
    ) -> Callable[[], None]:
        function = self.functions[launch.kernel]
        allowed = self._opted_in.get(launch.kernel, _SHARED_WITHOUT_OPT_IN - self._kernels[launch.kernel].shared)
        if launch.shared > allowed:
            driver.funcSetAttribute(function, _MAX_DYNAMIC_SHARED, launch.shared)
            self._opted_in[launch.kernel] = launch.shared
        return _Launcher(self, function, launch.grid, launch.block, launch.shared, arguments)


class Services:
    """The kernels of service.cu."""

    def __init__(self, gpu: Gpu) -> None:
        compiler = Nvrtc()
        unit = Unit(Path(__file__).with_name("service.cu"), (), (), tuple(f"harness_{name}" for name in _SERVICES))
        sources = snapshot(unit.source, (), ())
        key = (compiler.identity(sources), sources.digest, unit.kernels, gpu.cc)
        if (binary := cache.load(key)) is None:
            binary = compiler.compile(unit, sources, gpu.cc)
            cache.store(key, binary)
        self._program = CudaProgram(binary)
        self._most_blocks = 8 * gpu.sm_count

    def prepare(self, name: str, work: int, *arguments: int | float | bytes) -> Callable[[], None]:
        """Every scalar parameter of a service kernel has 8 bytes. `work` is how many threads could be used."""
        values = [
            value if isinstance(value, bytes) else struct.pack("d" if isinstance(value, float) else "Q", value)
            for value in arguments
        ]
        blocks = max(1, min(self._most_blocks, -(-work // _THREADS)))
        threads = _THREADS if work else 1
        return _Launcher(self, self._program.functions[f"harness_{name}"], (blocks, 1, 1), (threads, 1, 1), 0, values)

    def run(self, name: str, work: int, *arguments: int | float | bytes) -> None:
        if work:
            self.prepare(name, work, *arguments)()
