"""Whether the GPUs of the target list could compile and launch a cell."""

from collections.abc import Mapping, Sequence

from harness.compiler.limits import resources
from harness.pipeline.context import RunContext
from harness.pipeline.findings import CellFindings, Fit
from harness.pipeline.prepare import PreparedCell, prepare_cell
from harness.pipeline.traces import launched, require_fit_of, require_no_crash
from harness.results import CellError, CellKey


def target_fits(
    cells: Sequence[PreparedCell], found: Mapping[CellKey, CellFindings], context: RunContext
) -> dict[CellKey, tuple[Fit, ...]]:
    """Waits for the compilers. A launch that depends on the inputs function takes its scalars from `found`."""
    fits: dict[CellKey, tuple[Fit, ...]] = {}
    for each in cells:
        key = each.cell.key
        if each.plan is None and (checked := found.get(key, CellFindings()).checked):
            each = prepare_cell(each.cell, each.gpu, checked.supplied)
        if not each.is_excluded:
            fits[key] = (*fits.get(key, ()), fit_of(each, context))
    return fits


def is_compiled(prepared: PreparedCell, context: RunContext) -> bool:
    """Whether its fit is known without waiting."""
    assert context.machine.nvrtc and prepared.unit
    is_traced = not prepared.unit.entries or (prepared.cell, prepared.gpu) in context.traces
    return is_traced and context.pool.compile(context.machine.nvrtc, prepared.unit, prepared.gpu.cc).done()


def fit_of(prepared: PreparedCell, context: RunContext) -> Fit:
    assert context.machine.nvrtc and prepared.unit
    gpu, used = prepared.gpu, None
    try:
        binary = context.pool.compile(context.machine.nvrtc, prepared.unit, gpu.cc).result()
        used = resources(*launched(prepared, binary, context))
        require_fit_of(prepared, binary, context)
        require_no_crash(prepared, binary, context)
    except CellError as error:
        return Fit(gpu.name, used, error.reason, error.message)
    return Fit(gpu.name, used, is_planned=prepared.plan is not None)
