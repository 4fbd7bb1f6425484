"""Which macros decide the branches of a source's device code, and whether NVRTC has them as nvcc would."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harness.compiler.declarations import DIRECTIVE, expanded, macro_bodies, without_comments, words
from harness.suite.flags import name_and_value

_HAS_INCLUDE = re.compile(r'__has_include\s*\(\s*["<](?!harness_header_)([^">\n]+)')
_GUARD = re.compile(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1[ \t]*$", re.M)
# Both compilers define these alike, once the stand-ins are there.
_ALIKE = re.compile(
    r"defined|__CUDA_ARCH\w*|__CUDACC_(?:_|VER_\w+|DEBUG__)|CUDART_VERSION|__cplusplus|__LP64__|NDEBUG|NULL|assert"
    r"|__(?:host|device|global|forceinline|launch_bounds|grid_constant|align)__|__has_include"
)
_OF_ONE_COMPILER = re.compile(r"__CUDACC_RTC\w*|__has_(?:builtin|attribute|cpp_attribute)")
# What nvcc and the C and C++ libraries define. Where there is an nvcc, it is asked too.
_OF_THE_HOST = re.compile(
    r"__(?:NVCC|GNUC|GNUG|GXX|GCC|GLIBC|STDC_|SIZEOF|BYTE_ORDER|ORDER|WORDSIZE|CHAR|S?U?INT|LONG|FLT|DBL|SSE|OPTIMIZE"
    r"|USE|cpp_lib|CUDACC_(?:EXTENDED|RELAXED))\w*|(?:__)?(?:gnu_)?(?:linux|unix)(?:__)?|__(?:x86_64|amd64|aarch64|ELF)_*"
    r"|_(?:GLIBCXX|POSIX|XOPEN)\w+|_(?:GNU|DEFAULT)_SOURCE|_LP64|_(?:STD\w+|MATH|FLOAT|LIMITS|ASSERT|STRING|TIME)_H_*"
    r"|(?:FLT|L?DBL|FP|FE|SEEK|EXIT)_(?:M(?:AX|IN|ANT)\w*|RADIX|DIG|EPSILON|EVAL_METHOD|ROUNDS|\w+_(?:DIG|MIN|SUBNORM)"
    r"|NAN|INFINITE|ZERO|(?:SUB)?NORMAL|FAST_FMA\w?|ILOGB\w+|TONEAREST|SET|CUR|END|SUCCESS|FAILURE)|M_(?:PI|E|LN|LOG|SQRT|[12]_)\w*"
    r"|(?:[SU]?CHAR|U?SHRT|U?INT\w*|U?L?LONG|S?SIZE|PTRDIFF|WCHAR|RAND|PATH|NAME)_(?:MIN|MAX|WIDTH|BIT|C)|WORD_BIT"
    r"|HUGE_VAL[FL]?|INFINITY|NAN|MAXFLOAT|DECIMAL_DIG|EOF|BUFSIZ|CLOCKS_PER_SEC|E(?:DOM|RANGE|INVAL|NOMEM)|PRI[diuxX]\w+"
    r"|BYTE_ORDER|(?:BIG|LITTLE)_ENDIAN|offsetof|errno|std(?:in|out|err)|alloca"
)
_NAMED_AS_THEIR_MACROS = "cublas cudnn cufft curand cusolver cusparse nccl nvml nvtx mpi boost fmt gtest"
# By the start of a library's headers, the macros that it may define.
_OF_LIBRARIES: dict[tuple[str, ...], str] = {
    ("torch/", "ATen/", "c10/", "THC/"): r"(?:TORCH|C10|AT|CAFFE2|PYBIND11|PY)_\w+",
    ("pybind11/", "nanobind/", "Python.h"): r"(?:PYBIND11|NB|PY|Py)_\w+",
    ("cub/", "thrust/"): r"(?:CUB|THRUST|_?CCCL)_\w+",
    ("cuda.h", "cudaTypedefs.h"): r"CU_\w+",
    ("opencv2/",): r"CV_\w+",
    ("helper_",): r"MIN|MAX|EXIT_WAIVED|checkCudaErrors|getLastCudaError",
    ("sys/param.h",): r"MIN|MAX",
    **{(stem,): rf"{stem.upper()}_\w+" for stem in _NAMED_AS_THEIR_MACROS.split()},
}


@dataclass(frozen=True)
class Conditions:
    macros: frozenset[str]  # that an #if tests, directly or through the user's macros
    headers: frozenset[str]  # that __has_include asks for, and that are not the user's
    guards: frozenset[str]  # those of `macros` that guard a header of the user's
    given: frozenset[str]  # by -D or -U

    def __bool__(self) -> bool:
        return bool(self.macros or self.headers)

    def set_by(self, defined: Collection[str]) -> set[str]:
        """Those whose branch may differ under NVRTC, if nvcc and its headers define `defined`."""
        given = {name for name in self.given if name.startswith("_")}  # a header would override the others
        return {name for name in self.macros - given if name in defined or _OF_ONE_COMPILER.fullmatch(name)}

    def set_by_the_host(self) -> set[str]:
        return self.set_by(set(filter(_OF_THE_HOST.fullmatch, self.macros - self.guards))) - self.given

    def set_by_libraries(self, headers: Iterable[str]) -> set[str]:
        """Those that may come from these headers, which are not read."""
        patterns = {each for header in headers for starts, each in _OF_LIBRARIES.items() if header.startswith(starts)}
        return {name for name in self.macros - self.guards - self.given if re.fullmatch("|".join(patterns), name)}


def conditions(texts: Iterable[str], options: Iterable[str], alike: Collection[str]) -> Conditions:
    """`texts` have no host code. `alike` are further macros that NVRTC has as nvcc would."""
    flags = [(name, value) for name, value in map(name_and_value, options) if name.endswith("define-macro") and value]
    codes = [without_comments(text, literals=True) for text in texts if "if" in text]
    tests = "\n".join(test for code in codes for test in _tests(code))
    bodies = macro_bodies(
        [*map(without_comments, texts), *(f"#define {each.replace('=', ' ', 1)}" for _, each in flags)] if tests else []
    )
    names = expanded(words(_HAS_INCLUDE.sub("__has_include", tests)), bodies)
    asking = "\n".join(codes) if "__has_include" in names else ""
    return Conditions(
        macros=frozenset(name for name in names if not (_ALIKE.fullmatch(name) or name in alike)),
        headers=frozenset(_HAS_INCLUDE.findall(asking)),
        guards=frozenset(name for code in codes for name in _GUARD.findall(code)),
        given=frozenset(value.partition("=")[0] for _, value in flags),
    )


def _tests(code: str) -> list[str]:
    """The conditions of each #if that has something in a branch. One that held only host code is empty by now."""
    tests: list[str] = []
    empty: list[list[str]] = []  # for each #if that is open, its conditions that have governed nothing so far
    done = 0
    for directive in DIRECTIVE.finditer(code):
        word = directive[1]
        if code[done : directive.start()].strip() or not word.startswith(("if", "el", "endif")):
            for pending in empty:
                tests += pending
                pending.clear()
        done = directive.end()
        if word.startswith("if"):
            empty.append([directive[2]])
        elif word.startswith("elif") and empty:
            empty[-1].append(directive[2])
        elif word == "endif" and empty:
            empty.pop()
    return tests
