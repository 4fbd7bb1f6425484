"""The doctor's kernel inside a `torch.library.custom_op`, as a suite of `call` cells."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from benchmarks.command import ROOT
from harness.doctor.probe import FEW_WORDS, Load, medians, write_suite
from harness.options import Listener, Options
from harness.pipeline.context import open_context
from harness.pipeline.prepare import prepare_cell
from harness.pipeline.run import run_suites
from harness.settings import Settings
from harness.suite.cells import expand
from harness.suite.load import load_suite

_OP = """\
from pathlib import Path

import numpy as np
import torch
from cupy import RawModule

# An op's first call would import torch._dynamo for this wrapper, which takes seconds in each fresh process.
torch._disable_dynamo = lambda function: function

STEPS = {steps}
probe = RawModule(path=str(Path(__file__).with_name("probe.cubin"))).get_function("probe")


@torch.library.custom_op("benchmark::row_sums", mutates_args=())
def row_sums(x: torch.Tensor, steps: int) -> torch.Tensor:
    rows, words = x.shape
    y = torch.empty(rows, dtype=x.dtype, device=x.device)
    pointers = np.uint64(x.data_ptr()), np.uint64(y.data_ptr())
    probe((rows,), (1024,), (np.int32(steps), np.int32(words), np.float32(0.5), *pointers))
    return y
"""
_CALL = """\
from op import STEPS, row_sums


def run(x, load):
    return {expression}
"""
_BEFORE, _AFTER = "row_sums(x, STEPS[load])", "row_sums(x, steps=STEPS[load])"


class CallSuites:
    def __init__(self, scratch: Path) -> None:
        """The kernel is compiled here, so that the op's many processes only have to load it."""
        self._scratch, self._setting = scratch, (Options("cuda"), Settings(ROOT, ROOT / "results"), Listener())
        (cell,) = expand(load_suite(write_suite(scratch, {"any": Load(FEW_WORDS, 1)})))
        with open_context(*self._setting) as context:
            machine = context.machine
            unit = prepare_cell(cell, machine.gpu).unit
            assert unit is not None and machine.nvrtc is not None
            self._cubin = context.pool.compile(machine.nvrtc, unit, machine.gpu.cc).result().image

    def write(self, folder: Path, loads: Sequence[Load], *, reworded: bool = False) -> Path:
        """The loads must read equally many words. With `reworded`, other Python does the same work."""
        path = write_suite(folder, {"any": loads[0]})
        document = yaml.safe_load(path.read_text())
        del document["source"]
        document["variants"] = {"op": {"call": "call.py:run", "params": {"load": list(range(len(loads)))}}}
        path.write_text(yaml.safe_dump(document, sort_keys=False))
        (folder / "probe.cubin").write_bytes(self._cubin)
        (folder / "op.py").write_text(_OP.format(steps=[load.steps for load in loads]))
        (folder / "call.py").write_text(_CALL.format(expression=_AFTER if reworded else _BEFORE))
        return path

    def slowdowns(self, base: Sequence[Load], head: Sequence[Load]) -> list[float]:
        """Measured apart from the gate, by a run in which one process calls the op with all of these loads."""
        done = run_suites([load_suite(self.write(self._scratch, [*base, *head]))], *self._setting)
        seconds = {cell.params["load"]: median for cell, median in medians(done)}
        return [seconds[len(base) + load] / seconds[load] - 1 for load in range(len(base))]
