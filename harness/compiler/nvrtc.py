"""CUDA source to a cubin. This is the only module that uses CuPy's NVRTC binding, which CuPy does not document.

`cupy.RawKernel` would add -ftz=true and keep a cache that ignores headers, so it is not used.
"""

import hashlib
import os
import re
import struct
from functools import cached_property
from pathlib import Path

from harness.compiler import cache, ptx, signature, toolkit
from harness.compiler.binary import Binary, Unit
from harness.compiler.macros import split_macros
from harness.compiler.sources import Sources
from harness.errors import suggest
from harness.results import CellError, Reason

INSTALL = 'Install the "cuda13" extra (pip install ".[cuda13]" in the checkout), or "cuda12" for an older driver.'
_BEYOND_TARGET = re.compile(r"requires \.target|not supported on \.target|too much shared data|only supported for sm_")
_MAX_LOG_LINES = 24


class MissingCompilerError(Exception):
    """Says what is missing, and how to install it."""


class Nvrtc:
    def __init__(self) -> None:
        try:
            from cupy.cuda import nvrtc

            self.release: tuple[int, int] = tuple(nvrtc.getVersion())
            self.architectures = frozenset(nvrtc.getSupportedArchs())
        except Exception as error:  # CuPy raises several kinds when it or its libraries are missing
            detail = str(error).strip().partition("\n")[0]
            raise MissingCompilerError(f"NVRTC is not available ({detail}). {INSTALL}") from None
        self._binding = nvrtc
        self._folders = toolkit.header_folders(self.release)
        library = toolkit.loaded_library("libnvrtc")
        self.name = "NVRTC {}.{}".format(*self.release)
        self._build = library.stat().st_size if library else 0  # tells patch releases apart
        self._own = cache.fingerprint(Path(__file__).parent)

    def identity(self, sources: Sources) -> object:
        """All that decides a binary, beyond the user's sources, options and target."""
        return self.name, self._build, self._own, self._toolkit_headers if sources.foreign or sources.search else None

    @cached_property
    def _toolkit_headers(self) -> str:
        listing = [
            (os.path.relpath(folder, top), name, os.lstat(f"{folder}/{name}").st_size)
            for top in self._folders
            for folder, _, names in sorted(os.walk(top))
            for name in sorted(names)
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest()

    def compile(self, unit: Unit, sources: Sources, cc: int) -> Binary:
        binding = self._binding
        text = split_macros(unit.options)[0] + sources.text + signature.probe_source()
        headers, names = ([item.encode() for item in items] for items in (sources.headers.values(), sources.headers))
        program = binding.createProgram(text, sources.name, headers, names)
        probes = {name: f"&harness_probe<{signature.probe_type(name)}>" for name in unit.kernels}
        try:
            for expression in (*probes, *probes.values()):
                binding.addNameExpression(program, expression)
            try:
                binding.compileProgram(program, self._options(unit, sources, cc))
            except binding.NVRTCError as error:
                raise _failure(binding.getProgramLog(program) or str(error), unit, sources, cc) from None
            log, code = binding.getProgramLog(program), binding.getPTX(program).decode(errors="replace")
            kernels = {
                name: ptx.describe(
                    binding.getLoweredName(program, name),
                    signature.decode(binding.getLoweredName(program, probe)),
                    code,
                    log,
                )
                for name, probe in probes.items()
            }
            image = binding.getCUBIN(program)
        finally:
            binding.destroyProgram(program)
        if not image.startswith(b"\x7fELF"):
            raise CellError(Reason.COMPILE_ERROR, f"The options {' '.join(unit.options)} leave no cubin. Remove them.")
        return Binary(_whole(image), kernels)

    def _options(self, unit: Unit, sources: Sources, cc: int) -> list[str]:
        options = [option for option in split_macros(unit.options)[1] if not option.startswith("--pre-include=")]
        chosen = [option for option in options if re.match(r"-arch|--gpu-architecture", option)]
        # The GPU decides the architecture. Only a suffix, as in sm_90a, is the user's to add.
        suffix = next((match[1] for option in chosen if (match := re.search(rf"_{cc}([af])$", option))), "")
        return [
            f"--gpu-architecture=sm_{cc}{suffix}",
            "--ptxas-options=-v",
            # NVRTC's own cache would leave the resource log empty, and would initialise CUDA in this process.
            *(["--no-cache"] if self.release >= (12, 9) else []),
            *(["--frandom-seed=1"] if self.release >= (12, 8) else []),
            *(option for option in options if option not in chosen and not re.fullmatch(r"-O[23]", option)),
            *(f"-I{folder}" for folder in (*sources.search, *self._folders)),
        ]


def _whole(image: bytes) -> bytes:
    """CuPy takes the cubin for a string and drops its last byte, a zero, from the table that ends it."""
    programs_at, sections_at = struct.unpack_from("<QQ", image, 32)
    program_size, programs, section_size, sections = struct.unpack_from("<HHHH", image, 54)
    return image.ljust(max(programs_at + program_size * programs, sections_at + section_size * sections), b"\0")


def _failure(log: str, unit: Unit, sources: Sources, cc: int) -> CellError:
    paragraphs = re.split(r"\n(?=\S)", sources.located(log.replace("\0", "")))
    errors = [text.rstrip() for text in paragraphs if re.search(r"\b(error|fatal)\b ?(#\S+)? *:", text.split("\n")[0])]
    own = [text for text in errors if not text.startswith(("__nv_name_map", "harness_signature"))]
    if errors and not own:
        code = "\n".join([sources.text, *sources.headers.values()])
        defined = set(re.findall(r"__global__[^;{]*?\b(?!__launch_bounds__)(\w+)\s*\(", code))
        if re.search(r"#\s*define.*__global__", code):  # a macro makes kernels, so any word may name one
            defined = set(re.findall(r"\((\w+)[,)]", code)) | defined
        missing = [name for name in unit.kernels if re.split(r"\W+", name.partition("<")[0].strip())[-1] not in defined]
        remedy = suggest(missing[0], defined) if missing else "Check its namespace, template arguments and any #if."
        cause = errors[0].split("\n")[0].partition("error")[2].lstrip(": ")
        where = sources.located(f"{sources.name}:1").removesuffix(":1")
        names = '", "'.join(missing or unit.kernels)
        return CellError(Reason.COMPILE_ERROR, f'{where} has no kernel "{names}" ({cause}). {remedy}')
    message = "\n".join("\n".join(own or paragraphs).strip().splitlines()[:_MAX_LOG_LINES])
    if own and all(_BEYOND_TARGET.search(text) or "aborted due to errors" in text for text in own):
        return CellError(
            Reason.UNSUPPORTED, f"sm_{cc} cannot run it: {message}\nExclude it there with where: on gpu.cc."
        )
    return CellError(Reason.COMPILE_ERROR, message)
