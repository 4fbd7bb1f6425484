"""Compiling a launcher's source with nvcc, and reading what it has made."""

import re
from dataclasses import replace
from pathlib import Path

from harness.compiler import nvcc
from harness.compiler.binary import Binary, Kernel, Launcher, Unit, code_digest
from harness.compiler.launcher import entry
from harness.compiler.launcher.link import Linker
from harness.compiler.probes import describe
from harness.compiler.processes import Processes
from harness.compiler.signature import Parameter
from harness.compiler.sources import Sources
from harness.errors import shown
from harness.results import CellError, Reason

_ONE_SECTION_EACH = "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections,-fno-gnu-unique"
_LINES = re.compile(r"^\s*\.(?:loc|file)\s.*\n|^\s*\.section\s+\.debug_str\s*\{[^}]*\}", re.M)
_PARAMETER = re.compile(r"\.param\s[^,)]*?\.[a-z]+(\d+)\s[^,)\[]*(?:\[(\d+)\])?")
_ASKS = re.compile(r" U cuda(?:DeviceGetAttribute|GetDeviceProperties|Occupancy|FuncGetAttributes)")
_LONGEST_NAME = 80


def compile_launcher(unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes) -> Binary:
    """The image is the library for a GPU. `flags` name the architecture, and hold the user's options."""
    architecture, options = flags[0].rpartition("sm_")[2], flags[1:]
    target = f"--generate-code=arch=compute_{architecture},code=sm_{architecture}"
    command = [
        "--compile",
        "--keep",
        "-lineinfo",
        "-Xptxas=-v",
        target,
        _ONE_SECTION_EACH,
        *nvcc.STABLE_NAMES,
        *options,
    ]
    header = Path(entry.__file__).with_suffix(".cuh").read_text(encoding="utf-8")
    calls = f'#line 1 "{entry.FILE}.cuh"\n{header}#line 1 "{entry.FILE}"\n' + "\n".join(unit.entries) + "\n"
    try:
        with nvcc.run(replace(unit, kernels=()), sources, cc, command, processes, appended=calls) as (folder, log):
            ptx = (folder / "unit.ptx").read_text(errors="replace").replace(str(folder), "")
            linker = Linker(folder, options, processes)
            stand_in, for_gpu, libraries = linker.link(shown(sources.source))
            asks = bool(_ASKS.search(linker.symbols))
            launcher = Launcher(
                _parameters(linker.symbols), stand_in, libraries, nvcc.release()[0], ptx, sources.by_name, asks
            )
            code = code_digest(_LINES.sub("", ptx))
            return Binary(for_gpu, _kernels(ptx, log, linker), code, launcher=launcher)
    except CellError as error:
        raise _uncallable(error, unit, sources) if error.message.startswith(entry.FILE) else error from None


def _parameters(symbols: str) -> tuple[Parameter, ...]:
    """See harness_converted in entry.cuh."""
    codes = {int(index): int(code) for index, code in re.findall(r"harness_convertedILi(\d+)ELi(\d+)E", symbols)}
    stream = Parameter("other", 0, pointer=True, vector=False)
    return tuple(Parameter.of(codes[index]) if index in codes else stream for index in range(max(codes, default=0) + 1))


def _kernels(ptx: str, log: str, linker: Linker) -> dict[str, Kernel]:
    """All that the source has, by their C++ names. Of a parameter, only the size is known."""
    parts = re.split(r"^(?=(?:\.\w+ +)*\.(?:entry|func)\b)", ptx, flags=re.M)
    helpers = "".join(part for part in parts if re.match(r"[.\w ]*\.func\b", part))
    heads = [head for part in parts if (head := re.match(r"[.\w ]*\.entry ([\w$]+)\(([^)]*)\)", part))]
    reports = {part.partition("'")[0]: part for part in log.split("Compiling entry function '")}
    kernels: dict[str, Kernel] = {}
    for head, name in zip(heads, linker.demangled([head[1] for head in heads], "--no-params"), strict=True):
        sizes = (int(bits) // 8 * int(count or 1) for bits, count in _PARAMETER.findall(head[2]))
        parameters = tuple(Parameter("other", size, pointer=False, vector=False) for size in sizes)
        report = f"Compiling entry function '{reports.get(head[1], '')}"
        name = name if len(name) <= _LONGEST_NAME else name.partition("<")[0]
        name += f" ({len(kernels)})" if name in kernels else ""
        kernels[name] = describe(head[1], parameters, head.string + helpers, report)
    return kernels


def _uncallable(error: CellError, unit: Unit, sources: Sources) -> CellError:
    """The source compiles, and the suite's call of it does not."""
    lines = error.message.splitlines()
    cause = re.sub(r'"harness_\w+<[^"]*"', "of args", lines[0].partition("error")[2].lstrip(": "))
    calls = re.findall(rf"(?:^{entry.FILE}\(|at line )(\d+)(?:\)| of {entry.FILE}$)", error.message, re.M)
    function = unit.kernels[min(int(calls[-1]), len(unit.kernels)) - 1 if calls else 0]
    where = shown(sources.source)
    if "is undefined" in cause or f'has no member "{function.partition("<")[0].rpartition("::")[2]}"' in cause:
        return CellError(Reason.COMPILE_ERROR, f'{where} has no function "{function}". Check its name and any #if.')
    remedy = "Make args agree with its parameters, and write out any template arguments."
    if "__global__" in cause:
        remedy = "It is a kernel, so give it a launch in place of host."
    elif "nonstatic member" in cause or "non-const" in cause:
        remedy = "Call it from a plain function of a few lines, as in docs/launchers.md."
    return CellError(Reason.SIGNATURE, f"{where}: {function} cannot be called with these args ({cause}). {remedy}")
