"""Launchers that a target GPU could run in the base, and no longer can.

A `launch` that is too large for a target is one configuration among others. A launcher is what ships.
"""

from collections.abc import Collection, Iterator

from harness.gating.bar.holding import broken
from harness.gating.changes.change_set import ChangeSet
from harness.gating.changes.fingerprint import Fingerprints
from harness.pipeline.context import RunContext
from harness.pipeline.findings import Findings
from harness.pipeline.prepare import prepare_cell
from harness.pipeline.targets import fit_of
from harness.results import CellError, CellResult, Reason
from harness.suite.cells import Cell


def lost_targets(
    head: Findings, changes: ChangeSet, base: Fingerprints, accepted: Collection[Cell], context: RunContext
) -> Iterator[CellResult]:
    targets = {gpu.name: gpu for gpu in context.machine.targets}
    for cell, twin in changes.twins.items():
        if not cell.variant.host_calls or cell in changes.identical or cell in changes.new or cell in accepted:
            continue
        for fit in head.fits.get(cell.key, ()):
            if fit.reason not in (Reason.UNSUPPORTED, Reason.LAUNCH_LIMIT):
                continue
            former = base.prepared(twin, targets[fit.target])
            if former.unit and former.plan is None:
                former = prepare_cell(twin, former.gpu, context.supply(twin))
            if former.unit and fit_of(former, context).reason is None:
                message = f"{fit.target} runs the base's code, and cannot run the head's. {fit.message}"
                yield broken(cell, cell.bench, CellError(fit.reason, message))
                break
