"""What a compilation tells besides its code: each kernel's symbol, parameters and resources, and struct layouts."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from harness.compiler import signature
from harness.compiler.binary import Kernel, Unit
from harness.compiler.signature import Parameter

MEMBERS_FILE = "harness_members"  # in a compiler's messages. Its line N is the Nth of `members`
_OPTION = "--describe="
_ACCESS = re.compile(r"\b(?:ld|ldu|st|atom|red)((?:\.[\w:]+)+)\s")
_TILE_ACCESS = re.compile(r"\b(?:wmma\.(?:load|store)|cp\.(?:reduce\.)?async\.bulk)")


def member_key(owner: str, path: str) -> str:
    """`owner` is a variable, or `kernel#2` for a parameter. `path` leads to a member: ".shape[1].x", or ""."""
    return f"{owner}@{path}"


def member_option(owner: str, path: str) -> str:
    """The option that asks for a member's layout. As an option, the request is part of the cache's key."""
    return _OPTION + member_key(owner, path)


def is_request(option: str) -> bool:
    return option.startswith(_OPTION)


class Probes:
    def __init__(self, unit: Unit) -> None:
        self.members = [option.removeprefix(_OPTION) for option in unit.options if is_request(option)]
        owners = dict.fromkeys(key.rpartition("@")[0] for key in self.members)
        self.variables = [owner for owner in owners if "#" not in owner]
        self._signatures = {name: f"&harness_probe<{signature.probe_type(name)}>" for name in unit.kernels}
        self._layouts = {key: f"&harness_probe<harness_member_{number}>" for number, key in enumerate(self.members)}

    @property
    def source(self) -> str:
        lines = []
        for number, key in enumerate(self.members):
            owner, _, path = key.rpartition("@")
            kernel, _, position = owner.rpartition("#")
            whole = f"harness_nth<{position}, decltype({kernel})>::harness_type" if kernel else f"decltype({owner})"
            lines.append(
                f"using harness_whole_{number} = harness_holder<{whole}>; "
                f"using harness_member_{number} = HARNESS_MEMBER(harness_whole_{number}, harness_value{path});\n"
            )
        return f'\n#line 1 "{MEMBERS_FILE}"\n' + "".join(lines)

    @property
    def expressions(self) -> list[str]:
        """The C++ expressions whose symbols the compiler is asked for."""
        variables = (f"&{name}" for name in self.variables)
        return list(dict.fromkeys((*self._signatures, *self._signatures.values(), *self._layouts.values(), *variables)))

    def kernels(self, symbols: Mapping[str, str], code: str, log: str) -> dict[str, Kernel]:
        """Describe each kernel from the symbols of `expressions`, the PTX (`code`) and the assembler's log."""
        members = {key: signature.numbers(symbols[probe]) for key, probe in self._layouts.items()}
        variables = {name: symbols[f"&{name}"] for name in self.variables}
        return {
            name: replace(
                describe(symbols[name], signature.decode(symbols[probe]), code, log),
                members=members,
                variables=variables,
            )
            for name, probe in self._signatures.items()
        }


def describe(symbol: str, parameters: tuple[Parameter, ...], ptx: str, log: str) -> Kernel:
    """Read a kernel's resources from the assembler's log, and its launch bounds and alignment from the PTX."""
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
