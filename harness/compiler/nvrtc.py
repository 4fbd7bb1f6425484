"""CUDA source to a cubin, through NVIDIA's binding of NVRTC. It needs neither a GPU nor a driver.

`cupy.RawKernel` would add -ftz=true and keep a cache that ignores headers, so it is not used.
"""

import hashlib
import os
import re
import weakref
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from harness.compiler import cache, nvcc, signature, toolkit
from harness.compiler.binary import Binary, Unit, code_digest
from harness.compiler.failure import failure
from harness.compiler.hostcode import DeviceCode, device_code
from harness.compiler.named import compile_named
from harness.compiler.nvrtc_server import Request, call
from harness.compiler.probes import Probes, is_request
from harness.compiler.processes import CompilerCrashError, Processes
from harness.compiler.sources import MissingHeaderError, Sources, split_macros
from harness.results import CellError, Reason

INSTALL = 'Install the "cuda13" extra (pip install ".[cuda13]" in the checkout), or "cuda12" for an older driver.'
_RUNTIME_NAMES = re.compile(r"\bcuda|\bCUDA|\bCU_|#include <")
# Flags of an nvcc command line that NVRTC refuses and does not need.
_NVCC_ONLY = re.compile(r"-O[23]|--?expt-(?:relaxed-constexpr|extended-lambda)|--?extended-lambda|-l(?:cu|nccl|m$)\w*")


class MissingCompilerError(Exception):
    """Says what is missing, and how to install it."""


class Nvrtc:
    """This process only asks the library for its version. It compiles in processes of its own, started on demand."""

    def __init__(self) -> None:
        try:
            self._library = toolkit.load_nvrtc()
            major, minor = call("nvrtcVersion")
            (architectures,) = call("nvrtcGetSupportedArchs")
        except (ImportError, OSError, RuntimeError) as error:
            detail = str(error).strip().partition("\n")[0]
            raise MissingCompilerError(f"NVRTC is not available ({detail}). {INSTALL}") from None
        self.release: tuple[int, int] = (major, minor)
        self.architectures: frozenset[int] = frozenset(architectures)
        self.name = f"NVRTC {major}.{minor}"
        # All that matters to a source that uses no header. The library's size tells patch releases apart.
        self.build = (self.name, self._library.stat().st_size, cache.fingerprint(Path(__file__).parent))
        self._processes = Processes()
        weakref.finalize(self, self._processes.stop)

    def start_ahead(self) -> None:
        """Spares the first compilation the tenth of a second that a process takes to start."""
        self._processes.start_nvrtc(self._library)

    def stop(self) -> None:
        """End the compilations that are under way, and refuse further ones."""
        self._processes.stop()

    def identity(self, unit: Unit, sources: Sources) -> object:
        """All that decides a binary, beyond the user's sources, options and target."""
        may_use_nvcc = nvcc.OPTION in unit.options or _includes_thrust(sources)
        return self.build, self.toolkit_headers, nvcc.identity() if may_use_nvcc else None

    @cached_property
    def toolkit_headers(self) -> str:
        """A digest of the names and sizes of the toolkit's headers."""
        folders = toolkit.header_folders(self.release)
        listing = []
        for top in folders:
            if top.parent in folders and not top.is_symlink():
                continue  # the walk of its parent covers it
            for folder, _, names in sorted(os.walk(top)):
                sizes = [(name, os.lstat(f"{folder}/{name}").st_size) for name in sorted(names)]
                listing.append((folder.removeprefix(str(top)), sizes))
        return hashlib.sha256(repr(listing).encode()).hexdigest()

    def other_files(self, unit: Unit, sources: Sources, cc: int) -> frozenset[Path]:
        """NVRTC is given no folder but the toolkit's, which `identity` covers."""
        if nvcc.OPTION in unit.options:
            return nvcc.other_files(unit, sources, cc, _flags(unit, cc), self._processes)
        return frozenset()

    def compile(self, unit: Unit, sources: Sources, cc: int, *, as_ptx: bool = False) -> Binary:
        """With `as_ptx`, the image is PTX that names its source lines, and the kernels' resources are not known."""
        return compile_named(unit, sources, partial(self._compile_unit, cc), as_ptx=as_ptx)

    def _compile_unit(self, cc: int, unit: Unit, sources: Sources, as_ptx: bool) -> Binary:
        if as_ptx:  # in a debug build every atomic is a call, which hides its idioms and its line from the race checks
            options = ("-D__CUDACC_DEBUG__" if each in ("-G", "--device-debug") else each for each in unit.options)
            unit = replace(unit, options=tuple(options))
        if nvcc.OPTION not in unit.options:
            try:
                return self._compile_device_code(unit, sources, cc, as_ptx)
            except CellError as error:
                needs_thrust = _includes_thrust(sources) and re.search(r'\bthrust(?:::|")', error.message)
                if not (needs_thrust and toolkit.find_nvcc()):  # NVRTC cannot read most of Thrust
                    raise
        return nvcc.compile_whole(unit, sources, cc, _flags(unit, cc), self._processes, as_ptx=as_ptx)

    def _compile_device_code(self, unit: Unit, sources: Sources, cc: int, as_ptx: bool) -> Binary:
        code = device_code(sources, unit)
        everything = "\n".join((code.prelude, code.text, *code.headers.values(), *unit.options))
        if self.release >= (12, 4) and not (sources.foreign or sources.search or _RUNTIME_NAMES.search(everything)):
            # Without the declarations of textures and of the runtime, a small kernel compiles a third sooner.
            try:
                return self._compile(unit, sources, code, cc, ["--minimal"], as_ptx)
            except (CompilerCrashError, MissingHeaderError):
                raise
            except CellError:
                pass  # it may need those declarations after all
        return self._compile(unit, sources, code, cc, [], as_ptx)

    def _compile(
        self, unit: Unit, sources: Sources, code: DeviceCode, cc: int, extra: list[str], as_ptx: bool
    ) -> Binary:
        probes = Probes(unit)
        text = code.prelude + split_macros(unit.options)[0] + code.text + signature.probe_source() + probes.source
        options = self._options(unit, sources, cc, as_ptx) + extra
        request = Request(sources.name, text, code.headers, options, probes.expressions)
        reply = self._processes.ask_nvrtc(self._library, request)
        if reply.symbols is None:
            raise self._failure(reply.log, unit, sources, cc, code)
        kernels = probes.kernels(reply.symbols, reply.ptx, reply.log)
        if as_ptx:
            return Binary(reply.ptx.encode(), kernels)
        if not reply.cubin.startswith(b"\x7fELF"):
            raise CellError(Reason.COMPILE_ERROR, f"The options {' '.join(unit.options)} leave no cubin. Remove them.")
        return Binary(reply.cubin, kernels, code_digest(reply.ptx))

    def _options(self, unit: Unit, sources: Sources, cc: int, as_ptx: bool) -> list[str]:
        architecture, *flags = _flags(unit, cc)
        options = [architecture, "--ptxas-options=-v"]
        if as_ptx:
            options = [architecture.replace("sm_", "compute_"), *with_lines(flags)]
        if self.release >= (12, 9):
            # NVRTC's own cache would leave the resource log empty, and would initialise CUDA.
            options.append("--no-cache")
        if self.release >= (12, 8):
            options.append("--frandom-seed=1")
        options += [flag for flag in flags if not _NVCC_ONLY.fullmatch(flag)]
        options += [*sources.search_options, *(f"-I{folder}" for folder in toolkit.header_folders(self.release))]
        return options

    def _failure(self, log: str, unit: Unit, sources: Sources, cc: int, code: DeviceCode) -> CellError:
        error = failure(log, unit, sources, cc, code)
        if "open source file" in error.message and (unused := toolkit.other_headers(self.release)):
            return CellError(error.reason, f"{error.message}\n{unused} {INSTALL}")
        return error


def _includes_thrust(sources: Sources) -> bool:
    return any(name.startswith("thrust/") for name in sources.foreign)


def with_lines(flags: list[str]) -> list[str]:
    """NVRTC refuses an option that it is given twice."""
    return [] if {"-lineinfo", "--generate-line-info", "-G", "--device-debug"} & set(flags) else ["-lineinfo"]


def _flags(unit: Unit, cc: int) -> list[str]:
    """The architecture, and then the user's options, less those that the harness has acted on itself."""
    options = [
        option
        for option in split_macros(unit.options)[1]
        if not (option.startswith("--pre-include=") or option == nvcc.OPTION or is_request(option))
    ]
    chosen = [option for option in options if re.match(r"-arch|--gpu-architecture", option)]
    # The GPU decides the architecture. Only a suffix, as in sm_90a, is the user's to add.
    suffix = next((match[1] for option in chosen if (match := re.search(rf"_{cc}([af])$", option))), "")
    return [f"--gpu-architecture=sm_{cc}{suffix}", *(option for option in options if option not in chosen)]
