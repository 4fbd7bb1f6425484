"""What a run says of the variants' `known` lists: the line that a failure would need, and entries that have lapsed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness.pipeline.findings import Findings
from harness.pipeline.prepare import prepare_cell
from harness.pipeline.select import Selection
from harness.results import CellResult, Reason, grouped
from harness.suite.cells import Cell
from harness.suite.load import KNOWABLE

_HIDDEN_BY_GPUS = (Reason.RACE, Reason.OUT_OF_BOUNDS)
_BY_CHANCE_OF_A_RACE = (Reason.MISMATCH, Reason.UNSTABLE, Reason.UNWRITTEN)


def with_line_to_add(results: Mapping[Cell, CellResult]) -> dict[Cell, CellResult]:
    """New results for the failures that `known` could list. A variant gets one line for all its cells."""
    failed = [cell for cell, result in results.items() if result.reason in KNOWABLE and not cell.variant.expect]
    advised: dict[Cell, CellResult] = {}
    for cells in grouped(failed, lambda cell: cell.key.variant_key):
        variant = cells[0].variant
        reasons = list(dict.fromkeys((*variant.known, *(str(results[cell].reason) for cell in cells))))
        line = f"known: {reasons[0]}" if len(reasons) == 1 else f"known: [{', '.join(reasons)}]"
        advice = f"Mend it if you can. To live with it for now, give the variant {variant.name} the line  {line}"
        advised |= {cell: replace(results[cell], message=f"{results[cell].message}\n{advice}") for cell in cells}
    return advised


def known_warnings(selection: Selection, findings: Findings) -> Iterator[str]:
    selected = {cell.key for cell in selection.cells}
    for cells in grouped((cell for cell in selection.every if cell.variant.known), lambda cell: cell.key.variant_key):
        name = f"{cells[0].suite}/{cells[0].variant.name}"
        for cell in cells:
            if cell.key not in findings.cells:  # so it has no result that could show them
                yield from (f"{name} has a known {each.reason}. {each.message}" for each in findings.known(cell.key))
        if findings.interrupted or not all(cell.key in selected for cell in cells):
            continue
        is_whole = not (selection.lacks_bench_cases or any(cell.key in findings.not_run for cell in cells))
        for reason in _lapsed(cells, findings, is_whole):
            unless = "" if is_whole or reason is Reason.RACE else ", unless it is for cells that did not run here"
            yield f"{name}: known: {reason} no longer applies, as no cell shows that fault. Remove the entry{unless}."


def _lapsed(cells: Sequence[Cell], findings: Findings, is_whole: bool) -> Iterator[Reason]:
    """The entries of one variant that no cell shows, although the devices of this run could have seen them."""
    found = {cell: findings.cells[cell.key] for cell in cells if cell.key in findings.cells}
    found = {cell: each for cell, each in found.items() if each.reason is not Reason.NOT_RUN}
    if not found or any(each.reason or each.ended_by for each in found.values()):
        return
    if any(fit.fails for cell in cells for fit in findings.fits.get(cell.key, ())):
        return
    known, shown = cells[0].variant.known, {each.reason for cell in cells for each in findings.known(cell.key)}
    real = replace(findings.gpu, real=True)
    small = {cell for cell in cells if cell.check and not prepare_cell(cell, real).is_excluded}
    on_cpu = {cell for cell, each in found.items() if each.cpu_checked or not findings.device.is_gpu}
    is_watched = bool(small) and small <= on_cpu
    may_race = Reason.RACE in known and (Reason.RACE in shown or not is_watched)
    for reason in known:
        if reason in shown or (reason in _HIDDEN_BY_GPUS and not is_watched):
            continue
        if (reason in _BY_CHANCE_OF_A_RACE and may_race) or (reason is Reason.UNSTABLE and not is_whole):
            continue
        yield reason
