"""One stored cell with its run, and the columns that tables of them have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.history.outline import sorted_label
from harness.results import CellResult, DeviceInfo, Run

COLUMNS = (
    *("gpu", "suite", "group", "variant", "params", "case", "bench", "baseline", "shipped", "outcome", "reason"),
    *("median", "low", "high", "q25", "q75", "samples", "method", "l2", "disturbances"),
    *("bytes", "flops", "roofline", "registers", "spills", "shared", "error"),
    *("commit", "commit_date", "run", "started", "driver", "compiler", "workload", "source"),
)


@dataclass(frozen=True, eq=False)
class Measurement:
    run: Run  # whose cells may be left out
    cell: CellResult  # under the name that its variant has now

    @property
    def gpu(self) -> str:
        return self.run.device.name

    @cached_property
    def configuration(self) -> str:
        return f"{self.cell.variant} {sorted_label(self.cell.params)}".strip()

    @cached_property
    def case(self) -> str:
        return sorted_label(self.cell.case)

    @property
    def roofline(self) -> float | None:
        """The least time that the GPU's peak bandwidth and arithmetic allow, over the time taken."""
        cost, timing, device = self.cell.cost, self.cell.time, self.run.device
        if not (cost and timing):
            return None
        limits = ((cost.bytes, device.peak_bytes_per_second), (cost.flops, peak_flops(device, cost.float64)))
        return max((amount / peak / timing.median for amount, peak in limits if amount and peak), default=None)

    def row(self) -> dict[str, Any]:
        run, cell, time, cost, used = self.run, self.cell, self.cell.time, self.cell.cost, self.cell.resources
        values = (
            *(self.gpu, cell.suite, cell.group, cell.variant, sorted_label(cell.params), self.case),
            *(cell.bench, cell.baseline, cell.shipped, cell.outcome.value, cell.reason and cell.reason.value),
            *((time.median, time.low, time.high, time.q25, time.q75, time.count) if time else [None] * 6),
            *((time.method, time.l2, "; ".join(time.disturbances)) if time else [None] * 3),
            *(cost and cost.bytes, cost and cost.flops, self.roofline),
            *((used.registers, used.spills, used.shared) if used else [None] * 3),
            *(cell.error and cell.error.relative, run.commit, run.commit_date, run.id, run.started),
            *(run.device.driver, run.device.compiler, cell.workload, cell.source),
        )
        return dict(zip(COLUMNS, values, strict=True))

    def axes(self) -> dict[str, Any]:
        """A column for each axis, under its own name unless that is taken."""
        axes = self.cell.params | self.cell.case
        return {f"axis_{name}" if name in COLUMNS else name: value for name, value in axes.items()}


def peak_flops(device: DeviceInfo, float64: bool) -> float | None:
    return device.peak_float64_flops if float64 else device.peak_float32_flops
