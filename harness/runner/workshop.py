"""All that running cells takes on one device, opened together and closed together."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.compiler.pool import Pool
from harness.runner.executor import Executor
from harness.runner.machine import Machine, gpu_index, open_machine
from harness.runner.options import Listener, Options
from harness.runner.supervisor import Supervisor
from harness.settings import Settings
from harness.suite.cells import Cell
from harness.suite.model import Function


def functions_of(cells: Sequence[Cell]) -> set[Function]:
    variants = {id(cell.variant): cell.variant for cell in cells}.values()
    return {function for each in variants for function in (each.reference, each.inputs, each.call) if function}


@dataclass(frozen=True)
class Workshop:
    scratch: Path
    pool: Pool
    supervisor: Supervisor
    machine: Machine
    executor: Executor

    @property
    def on_gpu(self) -> bool:
        return self.machine.info.kind == "cuda"

    def preload(self, cells: Sequence[Cell], *, spares: int = 1, references: bool = True) -> None:
        """Let the workers import what these cells need. Only a GPU's worker is dear enough to keep spares of."""
        functions = functions_of(cells) if references else {cell.variant.inputs for cell in cells}
        torch = any(each and "torch" in each.imports for each in functions) or any(cell.variant.call for cell in cells)
        self.supervisor.preload(("cupy",) * self.on_gpu + ("torch",) * torch, spares=spares * self.on_gpu)


@contextlib.contextmanager
def open_workshop(options: Options, settings: Settings, listener: Listener) -> Iterator[Workshop]:
    gpu_index(options.device)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True)))
        pool = stack.enter_context(contextlib.closing(Pool()))
        supervisor = stack.enter_context(contextlib.closing(Supervisor(listener.printed)))
        machine = open_machine(options, settings, supervisor, pool, scratch)
        if machine.host:
            stack.callback(machine.host.stop)
        yield Workshop(scratch, pool, supervisor, machine, Executor(machine, pool, supervisor, listener))
