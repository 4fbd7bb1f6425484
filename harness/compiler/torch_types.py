"""Torch's types in device code. nvcc gets the installed headers. NVRTC cannot read those, and gets torch_types.cuh."""

import importlib.util
import re
import sysconfig
from functools import cache
from pathlib import Path

from harness.compiler.binary import Unit
from harness.compiler.declarations import without_comments, words
from harness.compiler.sources import Sources

_FOLDERS = ("torch/", "ATen/", "c10/", "THC/")
# Torch builds extensions with these. Without them, comparing two at::Half is ambiguous.
_BUILD_MACROS = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
)
_WITH_ATOMICS = re.compile(r"ATen/cuda/Atomic\.cuh|THC/THCAtomics\.cuh|ATen/native/cuda/KernelUtils\.cuh")
_ACCESSORS = re.compile(r"(?:GenericPacked|Packed)?TensorAccessor(?:32|64)?|(?:Restrict|Default)PtrTraits")
_SUMS = re.compile(r"acc_type|opmath_type|OpMathType")
_MACROS = {
    "C10_HOST": "__host__",
    "C10_WARP_SIZE": "32",
    "C10_RESTRICT": "__restrict__",
    "C10_ALWAYS_INLINE": "__forceinline__",
    "C10_LIKELY(x)": "__builtin_expect(bool(x), 1)",
    "C10_UNLIKELY(x)": "__builtin_expect(bool(x), 0)",
    "C10_LAUNCH_BOUNDS_1(threads)": "__launch_bounds__((threads) <= 1024 ? (threads) : 256)",
    "CUDA_KERNEL_ASSERT_MSG(condition, text)": "assert((condition) && text)",
    "CUDA_KERNEL_LOOP_TYPE(i, n, type)": "HARNESS_GRID_LOOP(i, n, type)",
    "CUDA_KERNEL_LOOP(i, n)": "HARNESS_GRID_LOOP(i, n, int)",
}
_OF_CUDA = {"__half": "at::Half", "__nv_bfloat16": "at::BFloat16"}
_CUDA_TYPE = r"(?:(?:__)?half|(?:__)?nv_bfloat16)\b"
# As a template argument other than that of a cast, or behind an alias.
_INSTANTIATES = re.compile(
    rf"(?:(?<!_cast)<|,)\s*{_CUDA_TYPE}\s*[,>]|\btypedef\s+{_CUDA_TYPE}|\busing\s+\w+\s*=\s*{_CUDA_TYPE}"
)


def includes_torch(headers: frozenset[str] | tuple[str, ...]) -> bool:
    return any(name.startswith(_FOLDERS) for name in headers)


def as_dispatched(kernel: str, sources: Sources) -> str:
    """`k<__half>` means `k<at::Half>` in a file that dispatches on torch's types, and has none of CUDA's to choose."""
    if not (words(kernel) & _OF_CUDA.keys()):
        return kernel
    code = without_comments("\n".join((sources.text, *sources.headers.values())))
    if not re.search(r"\bAT_DISPATCH_", code) or _INSTANTIATES.search(code):
        return kernel
    return re.sub(r"\w+", lambda word: _OF_CUDA.get(word[0], word[0]), kernel)


def prelude(code: str, asked: set[str], wanted: set[str], absent: tuple[str, ...]) -> str:
    """The parts of torch_types.cuh that the device code names. `wanted` has the words that it does not define."""
    if not includes_torch(absent):
        return ""
    mentioned = asked | set(re.findall(r"\b(?:at|c10|torch|headeronly)\s*::\s*(\w+)", code))
    if re.search(r"\bnamespace\s+(?:at|c10)\b", code):
        mentioned |= wanted
    unqualified = sorted(word for word in wanted if _ACCESSORS.fullmatch(word) or _SUMS.fullmatch(word))
    unqualified = [word for word in unqualified if re.search(rf"(?<![:\w]){word}\b", code)]
    parts = {
        "HALF": "Half" in mentioned,
        "BFLOAT16": "BFloat16" in mentioned,
        "LIMITS": "numeric_limits" in wanted,
        "ACCESSORS": any(map(_ACCESSORS.fullmatch, (*mentioned, *unqualified))),
        "SUMS": any(map(_SUMS.fullmatch, (*mentioned, *unqualified))),
        "ATOMICS": any(map(_WITH_ATOMICS.fullmatch, absent)),
    }
    lines = [f"#define HARNESS_TORCH_{part}" for part, is_needed in parts.items() if is_needed]
    lines += [f"#define {macro} {body}" for macro, body in _MACROS.items() if macro.partition("(")[0] in wanted]
    if parts["HALF"] or parts["BFLOAT16"]:
        lines += [f"#define {macro}" for macro in _build_macros(code, asked)]
    if not lines:
        return ""
    # `using namespace at` has gone with the host code.
    return "".join(f"{line}\n" for line in (*lines, _stand_ins(), *(f"using at::{word};" for word in unqualified)))


def nvcc_options(unit: Unit, sources: Sources) -> list[str]:
    """What torch's own build adds, unless the suite has named a folder with torch's headers."""
    spec = importlib.util.find_spec("torch") if includes_torch(sources.foreign) else None
    named = (*unit.include, *(Path(option[option.index("/") :]) for option in unit.options if "/" in option))
    if spec is None or spec.origin is None or any((folder / "ATen").is_dir() for folder in named):
        return []
    include = Path(spec.origin).parent / "include"
    folders = include, include / "torch/csrc/api/include", sysconfig.get_path("include")
    options = [word for folder in folders for word in ("-isystem", str(folder))]
    # A build of torch for the CPU lacks the file that this leaves out, which only says how it was linked.
    macros = ["C10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    code = without_comments("\n".join((sources.text, *sources.headers.values(), *unit.kernels)))
    if words(code) & {"Half", "BFloat16"} or "AT_DISPATCH_" in code:
        macros += _build_macros(code, words(" ".join(unit.options)))
    return options + [f"-D{macro}" for macro in macros]


def _build_macros(code: str, options: set[str]) -> list[str]:
    """Less those that the project settles itself, with -U, -D or #undef."""
    settled = options.union(re.findall(r"#\s*undef\s+(\w+)", code))
    return [macro for macro in _BUILD_MACROS if not any(word.endswith(macro) for word in settled)]


@cache
def _stand_ins() -> str:
    return '#line 1 "harness_torch_types.cuh"\n' + Path(__file__).with_suffix(".cuh").read_text(encoding="utf-8")
