"""Whether a thread that has exited without reaching a barrier has returned early, or has run past it.

CUDA allows the first, and leaves the second undefined. In PTX both are a branch to the end, so the source decides.
"""

import re
from collections.abc import Mapping, Sequence

from harness.ptx.layout import Frame

_RETURN = re.compile(r"\b(?:return|exit)\b")
_RETURN_OR_END = re.compile(r"\b(?:return|exit)\b|\}")


def has_returned(barrier: Sequence[Frame], last_access: Sequence[Frame], texts: Mapping[str, str]) -> bool:
    """`last_access` is the thread's last since the barrier before. Where the source is not known, it is believed."""
    if not barrier or any(frame.file not in texts for frame in barrier):
        return True
    for at, access in zip(barrier, last_access, strict=False):
        if (access.file, access.first_line) != (at.file, at.first_line):
            break
        if (access.line, access.column) > (at.line, at.column):
            after = _lines(texts[at.file], access.line, access.last_line)[max(0, access.column - 1) :]
            return bool((found := _RETURN_OR_END.search(after)) and found[0] != "}")
        if access != at:
            break
    return any(_RETURN.search(_lines(texts[each.file], each.first_line, each.last_line)) for each in barrier)


def _lines(text: str, first: int, last: int) -> str:
    return "\n".join(text.split("\n")[first - 1 : last])
