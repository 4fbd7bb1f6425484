"""`compiler: nvcc`: the toolkit's own compiler, which takes a file whole, host code and all."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from harness.compiler import dependencies, signature, toolkit, torch_types
from harness.compiler.binary import Binary, Unit, code_digest
from harness.compiler.failure import failure
from harness.compiler.probes import Probes
from harness.compiler.processes import Processes
from harness.compiler.sources import Sources, split_macros, write_files
from harness.results import CellError, Reason

OPTION = "--compiler=nvcc"
_ALWAYS = ("--expt-relaxed-constexpr", "--extended-lambda")
_ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_OPTIONS_FILES = re.compile(r"(?:-optf|--options-file)[= ](\S+)")


@cache
def _version() -> str | None:
    if (program := toolkit.find_nvcc()) is None:
        return None
    try:
        return subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    except OSError:
        return None


def identity() -> object:
    return _version(), [os.environ.get(name) for name in _ENVIRONMENT]


def other_files(unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes) -> frozenset[Path]:
    """What nvcc reads besides the snapshot: headers that it finds by itself, and files of further options."""
    words = " ".join((*flags, *(os.environ.get(name, "") for name in _ENVIRONMENT)))
    of_options = {Path(name).resolve() for names in _OPTIONS_FILES.findall(words) for name in names.split(",")}
    with _run(unit, sources, cc, [*dependencies.OPTIONS, *flags], processes) as (folder, _):
        return dependencies.listed_in(folder) | of_options


def compile_whole(
    unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes, *, as_ptx: bool
) -> Binary:
    """Compile the file with its host code. `flags` name the architecture, and hold the user's options."""
    probes, output = Probes(unit), ("--ptx", "-lineinfo") if as_ptx else ("--cubin", "--keep", "-Xptxas=-v")
    with _run(unit, sources, cc, [*output, *flags], processes) as (folder, log):
        code = (folder / "unit.ptx").read_text(errors="replace")
        symbols = dict(re.findall(r"harness_symbol_(\d+) = (?:generic\()?([\w$]+)", code))
        lowered = {expression: symbols[str(number)] for number, expression in enumerate(probes.expressions)}
        kernels = probes.kernels(lowered, code, log)
        if as_ptx:
            return Binary(code.encode(), kernels)
        return Binary((folder / "unit.cubin").read_bytes(), kernels, code_digest(code))


@contextlib.contextmanager
def _run(unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes) -> Iterator[tuple[Path, str]]:
    """Gives the folder in which nvcc has run on the snapshot, and its log."""
    if (program := toolkit.find_nvcc()) is None:
        raise CellError(
            Reason.UNSUPPORTED,
            "compiler: nvcc needs a CUDA toolkit, and none was found. Put nvcc on the PATH, or set NVCC.",
        )
    probes, flags = Probes(unit), [*torch_types.nvcc_options(unit, sources), *flags]
    # PTX spells out the initial value of each of these, which is the symbol that was asked for.
    lookups = "".join(
        f'extern "C" {{ __device__ const void* harness_symbol_{number} = (const void*)({expression}); }}\n'
        for number, expression in enumerate(probes.expressions)
    )
    text = split_macros(unit.options)[0] + sources.text + signature.probe_source() + probes.source
    with tempfile.TemporaryDirectory(prefix="harness-nvcc-") as name:
        folder = Path(name)
        write_files(sources.headers | {"unit.cu": f'{text}\n#line 1 "__nv_name_map"\n{lookups}'}, folder)
        status, log = processes.run([str(program), *_ALWAYS, *flags, "-I.", *sources.search_options, "unit.cu"], folder)
        if status:
            raise failure(log, unit, sources, cc)
        yield folder, log
