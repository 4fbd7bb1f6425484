"""nvcc, the toolkit's own compiler, which takes a file whole, host code and all."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from harness.compiler import cache, dependencies, signature, toolkit
from harness.compiler.binary import Binary, Unit, code_digest
from harness.compiler.failure import failure
from harness.compiler.flags import USES_NVCC
from harness.compiler.hostcode import DeviceCode
from harness.compiler.probes import Probes
from harness.compiler.processes import CompilerCrashError, Processes
from harness.compiler.sources import Sources, split_macros, write_files
from harness.results import CellError, Reason

OPTION = USES_NVCC
_ALWAYS = ("--expt-relaxed-constexpr", "--extended-lambda")
_ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_HOST_COMPILER = re.compile(r"(?:-ccbin|--compiler-bindir)[= ]\S+|-?-allow-unsupported-compiler")
_PRELUDE = "harness_prelude.cuh"
# The symbols of an unnamed namespace hold a hash of the source's path, which would be a temporary folder's.
STABLE_NAMES = ("-Xcicc=--orig_src_path_name=unit.cu", "-Xcudafe=--orig_src_path_name=unit.cu")
_ASKING = threading.Lock()  # so that the threads for several targets share one answer
_OPTIONS_FILES = re.compile(r"(?:-optf|--options-file)[= ](\S+)")


@dataclass(frozen=True)
class Headers:
    """What nvcc has, once it has read its own headers and those of the system that a source names."""

    installed: frozenset[str]
    macros: frozenset[str]
    words: frozenset[str]


@lru_cache
def _version(program: Path) -> str | None:
    try:
        command = [str(program), "--version"]
        return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None


def required() -> Path:
    if (program := toolkit.find_nvcc()) is None:
        raise CellError(
            Reason.UNSUPPORTED,
            "compiler: nvcc and host: need a CUDA toolkit, and none was found. Put nvcc on the PATH, or set NVCC.",
        )
    return program


def release() -> toolkit.Release:
    found = re.search(r"release (\d+)\.(\d+)", _version(required()) or "")
    return (int(found[1]), int(found[2])) if found else (0, 0)


def identity() -> object:
    program = toolkit.find_nvcc()
    return program and _version(program), [os.environ.get(name) for name in _ENVIRONMENT]


def headers(names: frozenset[str], flags: list[str], major: int, processes: Processes) -> Headers | None:
    """None if there is no nvcc of that major release, or it does not work, as without a compiler for the host."""
    program = toolkit.find_nvcc()
    if program is None or f"release {major}." not in (_version(program) or ""):
        return None
    ordered = sorted(names)
    lines = [(name, f"#define harness_found_{number}") for number, name in enumerate(ordered)]
    lines += [(name, f"#include <{name}>") for name in ordered]
    text = "".join(f"#if __has_include(<{name}>)\n{line}\n#endif\n" for name, line in lines)
    with _ASKING:
        output = _preprocessed(program, text, flags, processes)
    macros = frozenset(re.findall(r"^#define (\w+)", output, re.M))
    installed = frozenset(name for number, name in enumerate(ordered) if f"harness_found_{number}" in macros)
    return Headers(installed, macros, frozenset(output.split())) if "__NVCC__" in macros else None


def _preprocessed(program: Path, text: str, flags: list[str], processes: Processes) -> str:
    """A line for each macro, and then each other word once. An #error in a header does not stop the preprocessor."""
    key = "nvcc's headers", identity(), text, flags
    if stored := cache.load_bytes(key):
        return stored.decode()
    with tempfile.TemporaryDirectory(prefix="harness-nvcc-") as name, contextlib.suppress(CompilerCrashError):
        write_files({"unit.cu": text}, Path(name))
        command = [str(program), *_ALWAYS, *flags, "-E", "-Xcompiler=-dD,-P", "unit.cu"]
        output = processes.run(command, Path(name), _without_further_folders())[1]
        found = "\n".join({*re.findall(r"^#define \w+", output, re.M), *re.findall(r"\w+", output)})
        if "#define __NVCC__" in found:
            cache.store_bytes(key, found.encode())
        return found
    return ""


def _without_further_folders() -> dict[str, str]:
    """Changes to the environment that leave nvcc only the choice of the host's compiler."""
    changed = {name: "" for name in ("CPATH", "CPLUS_INCLUDE_PATH") if name in os.environ}
    return changed | {name: " ".join(_HOST_COMPILER.findall(os.environ.get(name, ""))) for name in _ENVIRONMENT[:2]}


def other_files(unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes) -> frozenset[Path]:
    """What nvcc reads besides the snapshot: headers that it finds by itself, and files of further options."""
    words = " ".join((*flags, *(os.environ.get(name, "") for name in _ENVIRONMENT)))
    of_options = {Path(name).resolve() for names in _OPTIONS_FILES.findall(words) for name in names.split(",")}
    with run(unit, sources, cc, [*dependencies.OPTIONS, *flags], processes) as (folder, _):
        return dependencies.listed_in(folder) | of_options


def compile_whole(
    unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes, *, as_ptx: bool
) -> Binary:
    """Compile the file with its host code. `flags` name the architecture, and hold the user's options."""
    with run(unit, sources, cc, [*_output(as_ptx), *flags], processes) as (folder, log):
        return _binary(unit, folder, log, as_ptx)


def compile_unasked(
    unit: Unit, sources: Sources, cc: int, flags: list[str], processes: Processes, code: DeviceCode | None, as_ptx: bool
) -> Binary:
    """Compile in place of NVRTC: `code`, or else the whole file.

    Nobody has asked `other_files`, so nvcc is kept to the snapshot and to the headers of the toolkit and the system.
    The binary lists those, and the cache holds it only while they stay the same.
    """
    flags = [*_output(as_ptx), "-MD", "-MF", dependencies.RULE_FILE, *flags]
    if code:
        sources = replace(sources, text=code.text, headers=code.headers | {_PRELUDE: code.prelude})
        flags.append(f"--pre-include={_PRELUDE}")  # before the user's macros
    with run(unit, sources, cc, flags, processes, _without_further_folders()) as (folder, log):
        read = dependencies.each_digest(dependencies.listed_in(folder))
        return replace(_binary(unit, folder, log, as_ptx), system_headers=read)


def _output(as_ptx: bool) -> tuple[str, ...]:
    kind = ("--ptx", "-lineinfo") if as_ptx else ("--cubin", "--keep", "-Xptxas=-v")
    return *kind, *STABLE_NAMES


def _binary(unit: Unit, folder: Path, log: str, as_ptx: bool) -> Binary:
    probes, code = Probes(unit), (folder / "unit.ptx").read_text(errors="replace")
    symbols = dict(re.findall(r"harness_symbol_(\d+) = (?:generic\()?([\w$]+)", code))
    lowered = {expression: symbols[str(number)] for number, expression in enumerate(probes.expressions)}
    kernels = probes.kernels(lowered, code, log)
    if as_ptx:
        return Binary(code.encode(), kernels)
    return Binary((folder / "unit.cubin").read_bytes(), kernels, code_digest(code))


@contextlib.contextmanager
def run(
    unit: Unit,
    sources: Sources,
    cc: int,
    flags: list[str],
    processes: Processes,
    environment: Mapping[str, str] | None = None,
    appended: str = "",
) -> Iterator[tuple[Path, str]]:
    """Gives the folder in which nvcc has run on the snapshot, and its log."""
    probes = Probes(unit)
    # PTX spells out the initial value of each of these, which is the symbol that was asked for.
    lookups = "".join(
        f'extern "C" {{ __device__ const void* harness_symbol_{number} = (const void*)({expression}); }}\n'
        for number, expression in enumerate(probes.expressions)
    )
    text = split_macros(unit.options)[0] + sources.text + signature.probe_source() + probes.source + appended
    with tempfile.TemporaryDirectory(prefix="harness-nvcc-") as name:
        folder = Path(name)
        write_files(sources.headers | {"unit.cu": f'{text}\n#line 1 "__nv_name_map"\n{lookups}'}, folder)
        # A wheel may have headers that nvcc's own toolkit lacks, such as cuBLAS's.
        last = (f"-Xcompiler=-idirafter,'{each}'" for each in toolkit.header_folders(release()))
        command = [str(required()), *_ALWAYS, *flags, "-I.", *sources.search_options, *last, "unit.cu"]
        status, log = processes.run(command, folder, environment)
        if status:
            raise failure(log, unit, sources, cc)
        yield folder, log
