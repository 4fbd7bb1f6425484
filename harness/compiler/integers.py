"""The sized integers as Linux has them. Under NVRTC, the toolkit's headers would give them other types.

There, int64_t is `long long` and not `long`, which takes another specialisation, and int_fast32_t has 32 bits.
"""

import re
from functools import cache

from harness.compiler import toolkit
from harness.compiler.declarations import without_comments
from harness.compiler.sources import Sources

_DEFINING = (
    "cuda/std/cstdint",
    "cuda/std/detail/libcxx/include/cstdint",
    "cuda_awbarrier_helpers.h",
    "cuda_pipeline_helpers.h",
)
_CORRECTIONS = {
    r"\blong long(?= +u?int64_t;)": "long",
    r"(using u?int64_t +=.*) long long;": r"\1 long;",
    r"(u?int)(?:16|32)(?=_t +u?int_fast\d+_t;)": r"\g<1>64",
    r"(using u?int_fast\d+_t += u?int)(?:16|32)": r"\g<1>64",
    r"(define +U?INT_FAST\d+_M\w+ +U?INT)(?:16|32)": r"\g<1>64",
    r"(define +INT64_MAX +)LLONG_MAX": r"\g<1>0x7fffffffffffffffL",
    r"(define +INT64_MIN +)LLONG_MIN": r"\1(-INT64_MAX - 1)",
}
# The sized name and the other spelling, by what a kernel's name has for the dtype.
_SPELLINGS = {
    "unsigned long long": (r"uint64_t\b", r"unsigned long long\b"),
    "long long": (r"int64_t\b", r"(?<!unsigned )long long\b"),
}


@cache
def corrected_headers(release: toolkit.Release) -> dict[str, str]:
    """NVRTC is given these in place of the installed ones."""
    headers = {}
    for name in _DEFINING:
        if file := next((each / name for each in toolkit.header_folders(release) if (each / name).is_file()), None):
            text = file.read_text(encoding="utf-8", errors="replace")
            for pattern, replacement in _CORRECTIONS.items():
                text = re.sub(pattern, replacement, text)
            headers[name] = text
    return headers


def as_in_the_file(kernel: str, sources: Sources) -> str:
    """`k<long long>`, which is how int64 is spelt, means `k<long>` in a file that prefers int64_t."""
    if "long long" not in kernel:
        return kernel
    code = " ".join(without_comments("\n".join((sources.text, *sources.headers.values()))).split())

    def weight(name: str) -> int:
        name = rf"(?:std::)?\b{name}"
        instantiates = re.search(rf"(?:(?<!_cast)<|,) ?{name} ?[,>]|\btypedef {name}|\busing \w+ ?= ?{name}", code)
        return 2 if instantiates else bool(re.search(name, code))

    def spelt(written: re.Match[str]) -> str:
        sized, other = map(weight, _SPELLINGS[written[0]])
        return written[0].removesuffix(" long") if sized > other else written[0]

    return re.sub(r"\b(?:unsigned )?long long\b(?! int)", spelt, kernel)
