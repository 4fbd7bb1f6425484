"""Made-up runs, for the tests of what reads and writes results. They never leave their temporary folders."""

from dataclasses import replace

from harness.history import store
from harness.measure.statistics import summarise
from harness.results import CellResult, DeviceInfo, Outcome, Reason, Run

HASH = "a" * 40
FAILED = {"time": None, "outcome": Outcome.FAILED, "reason": Reason.MISMATCH}
HOSTILE = "=SUM(1)|<script>alert(\"x\")</script><img src=x onerror=alert('y')>*/\\ a/b"


def cell(seconds=1e-5, variant="plain", disturbances=(), **fields):
    timing = summarise([seconds] * 20, "cupti", "cold", disturbances)
    made = CellResult("suite", variant, {}, {"n": 8}, Outcome.PASSED, time=timing, bench=True, workload="w")
    return replace(made, **fields)


def made_up(number, *cells, commit=HASH, gpu="Test GPU", driver=None, **fields):
    peaks = {"peak_bytes_per_second": 1e12, "peak_float32_flops": 1e13}
    device = DeviceInfo("cuda", gpu, cc=90, driver=driver or f"driver {number}", **peaks)
    made = Run(
        f"run{number}", "0", f"2026-01-01T00:{number:02}:00+00:00", 1.0, commit, None, False, device, cells or (cell(),)
    )
    return replace(made, **fields)


def record(project, *runs):
    assert store.record(runs, project / "results", project) == []
