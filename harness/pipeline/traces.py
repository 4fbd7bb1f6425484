"""What a cell launches on some GPU. A suite says so of a `launch`, and a launcher has to be run to find out."""

from dataclasses import replace

from harness.compiler.binary import Binary, Kernel
from harness.compiler.limits import require_fit
from harness.device.cpu.cudart.tracing import Trace
from harness.pipeline.context import RunContext
from harness.pipeline.prepare import PreparedCell
from harness.results import CellError
from harness.suite.plan import Plan
from harness.worker import messages


def trace_of(prepared: PreparedCell, binary: Binary, context: RunContext) -> Trace:
    """Of a `host` cell, with its binary for that GPU. It is empty if nothing can be learnt."""
    if not (prepared.plan and binary.launcher and context.machine.can_execute):
        return Trace()
    key = prepared.cell, prepared.gpu
    if key not in context.traces:
        launcher, timeout = replace(binary.launcher, ptx="", files={}), prepared.cell.variant.timeout
        request = messages.TraceLauncher(launcher, binary.kernels, prepared.gpu, prepared.plan, timeout)
        try:
            context.traces[key] = context.supervisor.ask(request)
        except CellError:
            context.traces[key] = Trace(has_failed=True)
    return context.traces[key]


def launched(prepared: PreparedCell, binary: Binary, context: RunContext) -> tuple[Plan | None, dict[str, Kernel]]:
    """The cell's plan with the launches that it is known to make, and their kernels."""
    if binary.launcher is None:
        return prepared.plan, binary.kernels
    launches = trace_of(prepared, binary, context).launches
    kernels = {launch.kernel: binary.kernels[launch.kernel] for launch in launches}
    return prepared.plan and replace(prepared.plan, steps=launches), kernels


def require_fit_of(prepared: PreparedCell, binary: Binary, context: RunContext) -> None:
    """Raises CellError if the cell goes past a limit of its GPU."""
    if binary.launcher and (excess := trace_of(prepared, binary, context).excess):
        raise CellError(*excess)
    if prepared.plan:
        require_fit(prepared.plan, binary.kernels, prepared.gpu)
