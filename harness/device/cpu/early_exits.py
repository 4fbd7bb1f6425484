"""Whether a thread that has exited without reaching a barrier has returned early, or has run past it.

CUDA allows the first, and leaves the second undefined. In PTX both are a branch to the end, so the source decides.
"""

import re
from collections.abc import Mapping, Sequence

from harness.ptx.layout import Frame

_RETURN = re.compile(r"\b(?:return|exit)\b")
_BLOCK_RETURNS = re.compile(r"[^}]*\b(?:return|exit)\b")
_LAST_STATEMENT = re.compile(r"[^;]*;\s*(?:[}#]|else\b|break\b|return\b)")
_UNSEEN_LINES = 2  # a `return` is no instruction, so it may lie after a function's last line that has one


def has_returned(barrier: Sequence[Frame], last_access: Sequence[Frame], texts: Mapping[str, str]) -> bool:
    """`last_access` is the thread's last since the barrier before. Where the source is not known, it is believed."""
    if not barrier or any(frame.file not in texts for frame in barrier):
        return True
    for at, access in zip(barrier, last_access, strict=False):
        is_later = (access.line, access.column) > (at.line, at.column)
        if is_later and (access.file, access.first_line) == (at.file, at.first_line):
            return bool(_BLOCK_RETURNS.match(_from(access, texts)))
        if access != at:
            break
    for frame in barrier:
        lines = texts[frame.file].split("\n")[frame.first_line - 1 : frame.last_line + _UNSEEN_LINES]
        if _RETURN.search(re.split(r"\n\}", "\n".join(lines))[0]):
            return True
        if not _LAST_STATEMENT.match(_from(frame, texts)):
            return False  # a return from the function that is called here would not end the thread
    return False


def _from(frame: Frame, texts: Mapping[str, str]) -> str:
    return texts[frame.file].split("\n", frame.line - 1)[-1][max(0, frame.column - 1) :]
