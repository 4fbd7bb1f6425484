"""Probes: small PTX kernels whose outputs were recorded on a real GPU, and which the CPU device must reproduce.

Each module of this package has a list `PROBES`. After changing one, run this on an sm_90 GPU, in the folder `tests`:

    python -m ptx_probes ptx_probes/recorded MODULE...
"""

import hashlib
import importlib
import pkgutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from harness import gpus
from harness.compiler.host import HostCompiler
from harness.compiler.pool import Pool
from harness.device.cpu.program import CpuProgram, Runtime
from harness.device.protocol import Order, Span
from harness.errors import Place
from harness.results import CellError, Reason
from harness.suite.plan import PlannedLaunch

RECORDED = Path(__file__).parent / "recorded"
HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"


@dataclass(frozen=True)
class Probe:
    name: str
    body: str  # of a kernel, in which %in and %out hold the global addresses of the input and the zeroed output
    given: bytes
    output_bytes: int
    block: int = 32
    grid: int = 1
    cluster: int = 1
    shared: int = 0  # bytes of the array `dynamic`
    compare: Callable[[np.ndarray, np.ndarray], None] = (
        np.testing.assert_array_equal
    )  # of the CPU's and the GPU's bytes
    functions: str = ""  # that the kernel calls

    @property
    def key(self):
        """A recording is void once anything that shapes the output has changed."""
        code = self.functions + self.body
        shape = code, self.given, self.output_bytes, self.block, self.grid, self.cluster, self.shared
        return hashlib.sha256(repr(shape).encode()).hexdigest()[:16]

    @property
    def launch(self):
        cluster = (self.cluster, 1, 1) if self.cluster > 1 else None
        grid, block = (self.grid, 1, 1), (self.block, 1, 1)
        return PlannedLaunch(Place(self.name), f"probe_{self.key}", grid, block, self.shared, (), cluster=cluster)


def families():
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def probes_of(family):
    return importlib.import_module(f"{__name__}.{family}").PROBES


def module_of(probes):
    kernels = {
        probe.key: f"{probe.functions}.visible .entry probe_{probe.key}(.param .u64 in, .param .u64 out) {{\n"
        f".reg .b64 %in, %out;\nld.param.u64 %in, [in];\nld.param.u64 %out, [out];\n{probe.body}\nret;\n}}\n"
        for probe in probes
    }
    return f"{HEADER}.extern .shared .align 1024 .b8 dynamic[];\n{''.join(kernels.values())}"


@cache
def _engine():
    scratch = tempfile.TemporaryDirectory()
    host = HostCompiler(Path(scratch.name))
    with closing(Pool()) as pool:
        library = host.start_runtime(pool)()
    return host, Runtime(library, gpus.table()["H100"]), scratch


def load_ptx(ptx):
    host, runtime, _ = _engine()
    return CpuProgram(runtime, host.translate(ptx, None, lambda path: path))


def load_on_cpu(probes):
    return load_ptx(module_of(probes))


def aligned(size):
    room = np.zeros(size + 256, np.uint8)
    return room[-room.ctypes.data % 256 :][:size]


def run_on_cpu(probe, program=None, order=Order.FORWARD):
    """Its output's bytes. Raises CellError at a fault."""
    given, output = aligned(len(probe.given)), aligned(probe.output_bytes)
    given[:] = np.frombuffer(probe.given, np.uint8)
    spans = [Span("in", given.ctypes.data, given.size, 1, False), Span("out", output.ctypes.data, output.size, 1, True)]
    run_with(program or load_on_cpu([probe]), probe.launch, [span.address for span in spans], spans, order)
    return output


def run_with(program, launch, addresses, spans, order=Order.FORWARD):
    program.prepare(launch, [address.to_bytes(8, "little") for address in addresses], spans, order)()
    if race := _engine()[1].take_observations().race:
        raise CellError(Reason.RACE, race)
