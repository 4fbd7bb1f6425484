"""What PTX and the assembler's log say about a kernel."""

import math
import re

from harness.compiler.binary import Kernel
from harness.compiler.signature import Parameter

_ACCESS = re.compile(r"\b(?:ld|ldu|st|atom|red)((?:\.[\w:]+)+)\s")
_TILE_ACCESS = re.compile(r"\b(?:wmma\.(?:load|store)|cp\.(?:reduce\.)?async\.bulk)")


def describe(symbol: str, parameters: tuple[Parameter, ...], ptx: str, log: str) -> Kernel:
    sections = re.split(r"(?=Compiling entry function )", log)
    report = next((part for part in sections if part.startswith(f"Compiling entry function '{symbol}'")), "")
    functions = re.split(r"^(?=(?:\.\w+ +)*\.(?:entry|func)\b)", ptx, flags=re.M)
    entry = next((part for part in functions if re.match(rf"[.\w ]*\.entry {re.escape(symbol)}\(", part)), ptx)
    helpers = [part for part in functions if re.match(r"[.\w ]*\.func\b", part)]
    bounds = re.search(r"\.(?:max|req)ntid ([\d, ]+)", entry)

    def number(pattern: str) -> int:
        return int(match[1]) if (match := re.search(pattern, report)) else 0

    return Kernel(
        symbol=symbol,
        parameters=parameters,
        registers=number(r"Used (\d+) registers"),
        spills=number(r"(\d+) bytes spill stores"),
        shared=number(r"(\d+) bytes smem"),
        max_threads=min(1024, math.prod(map(int, bounds[1].split(",")))) if bounds else 1024,
        alignment=max(map(_widest_access, [entry, *helpers])),
    )


def _widest_access(code: str) -> int:
    if _TILE_ACCESS.search(code):
        return 256
    widest = 16 if "cp.async" in code else 1
    for modifiers in _ACCESS.findall(code):
        bits = re.search(r"\.(?:b|s|u|f|bf)(\d+)(x2)?$", modifiers)
        if bits and not re.search(r"\.(?:param|shared|local|const)", modifiers):
            lanes = re.search(r"\.v(\d)\b", modifiers)
            widest = max(widest, int(bits[1]) // 8 * (2 if bits[2] else 1) * (int(lanes[1]) if lanes else 1))
    return widest
