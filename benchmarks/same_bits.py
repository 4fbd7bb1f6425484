"""Whether the CPU device gives a GPU's bits: python -m benchmarks.same_bits [SUITE...]

It should for every check cell that is repeatable on both, and whose kernels have no approximate instruction.
"""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.command import ROOT
from harness.options import Listener, Options
from harness.pipeline.context import RunContext, open_context
from harness.pipeline.execute import execute
from harness.pipeline.prepare import PreparedCell, prepare
from harness.pipeline.select import select
from harness.settings import Settings
from harness.suite.find import load_suites

SAME, DIFFERENT, NOT_REPEATABLE, NOT_CHECKED = "same bits", "other bits", "not repeatable", "not checked"
APPROXIMATE = "other bits, with an approximate instruction"


def _is_approximate(cell: PreparedCell, context: RunContext) -> bool:
    assert cell.unit and context.machine.nvrtc
    compiled = context.machine.nvrtc.compile(cell.unit, context.pool.sources(cell.unit), cell.gpu.cc, as_ptx=True)
    symbols = {kernel.symbol for kernel in compiled.kernels.values()}
    functions = re.split(r"(?=\.entry |\.func )", compiled.image.decode())
    used = (each for each in functions if not (entry := re.match(r"\.entry ([\w$]+)", each)) or entry[1] in symbols)
    return any(re.search(r"\.approx\b|div\.full", each) for each in used)


def compare(paths: Sequence[Path]) -> dict[str, str]:
    """For each check cell that launches kernels, one of the five results above."""
    options = Options("cuda", bench=False)
    selected = select(load_suites(paths), options, None).cells
    cells = [
        replace(cell, bench=False)
        for cell in selected
        if cell.check and cell.variant.source and not cell.variant.expect
    ]
    with open_context(options, Settings(ROOT, ROOT / "results"), Listener()) as gpu:
        on_cpu = gpu.beside(lambda cpu: execute([prepare(cells, cpu, only_here=True)], cpu)[0])
        prepared = prepare(cells, gpu, only_here=True)
        findings, results = (execute([prepared], gpu)[0], on_cpu.result()), {}
        for each in prepared.cells:
            ours, theirs = (
                side.cells[each.cell.key].checked if each.cell.key in side.cells else None for side in findings
            )
            if not (ours and theirs):
                result = NOT_CHECKED
            elif ours.checksums == theirs.checksums:
                result = SAME
            elif not (ours.repeatable and theirs.repeatable):
                result = NOT_REPEATABLE
            else:
                result = APPROXIMATE if _is_approximate(each, gpu) else DIFFERENT
            results[str(each.cell)] = result
        print(f"On {gpu.machine.info.name}: {dict(Counter(results.values()))}")
    return results


def main() -> int:
    results = compare([Path(name) for name in sys.argv[1:]] or [ROOT / "suites"])
    for cell, result in results.items():
        if result != SAME:
            print(f"{cell}: {result}")
    return int(not {DIFFERENT, NOT_CHECKED}.isdisjoint(results.values()))


if __name__ == "__main__":
    sys.exit(main())
