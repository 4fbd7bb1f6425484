"""Choosing the compiler for a unit that does not ask for nvcc.

NVRTC is quicker and needs none of the host's headers, so it comes first. What it refuses, or might read differently,
goes to nvcc: the whole file, or else the device code alone if the host code does not compile here.
"""

import re
from collections.abc import Callable

from harness.compiler import flags, nvcc, standins, torch_types
from harness.compiler.binary import Binary, Unit
from harness.compiler.conditions import Conditions, conditions
from harness.compiler.hostcode import DeviceCode, device_code
from harness.compiler.processes import CompilerCrashError, Processes
from harness.compiler.sources import MissingHeaderError, Sources
from harness.results import CellError, Reason

_PLACE = re.compile(r".*?:\d+(?=[:\d]*: )")
_UNDEFINED = re.compile(r'error: identifier "(?!__|typeof)(\w+)" is undefined')
_PLAIN_MISTAKE = re.compile(r'error: (?:expected a ";"|static assertion failed|#error)|has no kernel .* is undefined')
_NAME_OF_TORCH = re.compile(
    r'\A.*(?:namespace "(?:at|c10|torch)\b.* has no member|(?:namespace name|is undefined).*\n.*\b(?:at|c10|torch)::)'
)
_GNU_SYNTAX = re.compile(r"__attribute|typeof|asm|__restrict\b|__builtin")


class Fallback:
    def __init__(self, unit: Unit, sources: Sources, cc: int, major: int, processes: Processes, as_ptx: bool) -> None:
        """`major` is the release of NVRTC. The driver may be too old for an nvcc of another."""
        self._unit, self._sources, self._cc, self._major = unit, sources, cc, major
        self._processes, self._as_ptx = processes, as_ptx
        self._flags = flags.for_nvcc(unit, cc)

    def compile(self, with_nvrtc: Callable[[DeviceCode], Binary]) -> Binary:
        try:
            return self._without_torch(with_nvrtc)
        except CellError as error:
            if not self._lacks_part_of_torch(error):
                raise
        self._flags = flags.for_whole_file(self._unit, self._sources, self._cc)
        return self._nvcc(None)

    def _lacks_part_of_torch(self, error: CellError) -> bool:
        """Torch's own headers cost nvcc a minute, so they are only for a name that the stand-ins do not have."""
        if not _NAME_OF_TORCH.search(error.message) or flags.USES_NVRTC in self._unit.options:
            return False
        return bool(torch_types.nvcc_options(self._unit, self._sources) and self._headers())

    def _without_torch(self, with_nvrtc: Callable[[DeviceCode], Binary]) -> Binary:
        code = device_code(self._sources, self._unit)
        if flags.USES_NVRTC in self._unit.options:
            return with_nvrtc(code)
        tested = self._conditions(code)
        if self._is_in_doubt(code, tested):
            return self._with_nvcc(code, tested, None)
        try:
            return with_nvrtc(code)
        except (CompilerCrashError, MissingHeaderError):
            raise
        except CellError as error:
            if self._is_final(error, code):
                raise
            return self._with_nvcc(code, tested, error)

    def _conditions(self, code: DeviceCode) -> Conditions:
        alike = standins.ALWAYS_DEFINED.intersection(re.findall(r"#define (\w+)", code.prelude))
        return conditions((code.text, *code.headers.values()), self._unit.options, alike)

    def _headers(self) -> nvcc.Headers | None:
        return nvcc.headers(self._sources.foreign, self._flags[1:], self._major, self._processes)

    def _is_in_doubt(self, code: DeviceCode, tested: Conditions) -> bool:
        """Whether NVRTC might compile other code than nvcc. Raises CellError if so, and there is no nvcc."""
        if not (tested or code.doubt or self._sources.tests_macro):
            return False
        if headers := self._headers():
            return bool(
                code.doubt
                or self._sources.tests_macro
                or tested.headers & headers.installed
                or tested.set_by(headers.macros | standins.MACROS.keys())
                or tested.set_by_the_host()
                or tested.set_by_libraries(set(code.absent) - headers.installed)
            )
        remedy = f"Install nvcc {self._major} and g++"
        if code.doubt:
            raise CellError(Reason.UNSUPPORTED, f"{self._sources.located(code.doubt)} {remedy}.")
        names = tested.set_by_the_host() | tested.set_by_libraries(code.absent) | _driver_version(tested, code)
        names |= {f"__has_include(<{name}>)" for name in tested.headers if standins.is_host_header(name)}
        if names:
            raise _unsure(names, "nvcc or a header of the host's, and there is no nvcc to ask", remedy)
        return False

    def _is_final(self, error: CellError, code: DeviceCode) -> bool:
        """Whether nvcc cannot do better. With one front end, the two agree on plain mistakes in the same text."""
        if error.reason is not Reason.COMPILE_ERROR or error.message.startswith("ptxas"):
            return True
        first, _, quoted = error.message.partition("\n")
        is_whole = (code.text, code.headers) == (self._sources.text, self._sources.headers)
        if is_whole and _PLAIN_MISTAKE.search(first) and not _GNU_SYNTAX.search(quoted):
            return True
        headers, undefined = self._headers(), _UNDEFINED.search(first)
        return headers is None or bool(is_whole and undefined and undefined[1] not in headers.words)

    def _with_nvcc(self, code: DeviceCode, tested: Conditions, refusal: CellError | None) -> Binary:
        """`refusal` is NVRTC's. Where nvcc stops at the same line, that is reported, because it has a remedy."""
        try:
            return self._nvcc(None)
        except (CompilerCrashError, MissingHeaderError):
            raise
        except CellError as error:
            of_whole = error
        if refusal and _same_place(refusal, of_whole):
            raise refusal
        source_compiles = of_whole.reason is not Reason.COMPILE_ERROR or "has no kernel" in of_whole.message
        if source_compiles or not (code.left_out or code.absent):
            raise of_whole
        headers = self._headers()
        assert headers is not None
        missing = sorted(set(code.absent) - headers.installed)
        lacks_header = any(f"{name}: No such file" in of_whole.message for name in missing)
        not_found, remedy = (
            f"headers that were not found ({', '.join(missing[:6])})",
            "Name their folder under include:",
        )
        if code.doubt:
            message = f"{self._sources.located(code.doubt)} The host code needs {not_found}. {remedy}."
            raise CellError(Reason.UNSUPPORTED, message) if lacks_header else of_whole
        if missing and (names := (tested.set_by_libraries(missing) | _driver_version(tested, code)) - headers.macros):
            raise _unsure(names, not_found, remedy)
        try:
            return self._nvcc(device_code(self._sources, self._unit, headers.installed))
        except (CompilerCrashError, MissingHeaderError):
            raise
        except CellError as error:
            if refusal and _same_place(refusal, error):
                raise refusal from None
            if not lacks_header:
                raise of_whole from None
            if error.reason is not Reason.COMPILE_ERROR:
                raise
            raise CellError(error.reason, f"{error.message}\nIt may need {not_found}. {remedy}.") from None

    def _nvcc(self, code: DeviceCode | None) -> Binary:
        return nvcc.compile_unasked(
            self._unit, self._sources, self._cc, self._flags, self._processes, code, self._as_ptx
        )


def _driver_version(tested: Conditions, code: DeviceCode) -> set[str]:
    """CUDA_VERSION, if it is tested and no header is known to bring it."""
    is_brought = any(name.startswith(standins.WITH_DRIVER_API) for name in code.absent)
    return set() if is_brought else {"CUDA_VERSION"}.intersection(tested.macros - tested.given)


def _same_place(one: CellError, other: CellError) -> bool:
    first, second = _PLACE.match(one.message), _PLACE.match(other.message)
    return one.reason is other.reason and (first and first[0]) == (second and second[0])


def _unsure(names: set[str], origin: str, remedy: str) -> CellError:
    return CellError(
        Reason.UNSUPPORTED,
        f"It is not known which branch nvcc would take at an #if on {', '.join(sorted(names))}. That depends on "
        f"{origin}. {remedy}, or settle each macro with -D or -U in options.",
    )
