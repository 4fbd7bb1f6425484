"""Whether a thread that has exited without reaching a barrier has returned early, or has run past it.

CUDA allows the first, and leaves the second undefined. In PTX both are a branch to the end, so the source decides.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from harness.ptx.layout import Frame, Site

_RETURN = re.compile(r"\b(?:return|exit|goto)\b")
_RETURN_AFTER_STATEMENT = re.compile(r";\s*return\b")
_ELSE_RETURNS = re.compile(r"\belse\b(?:[^;{]*|[^;{]*\{[^}]*)\b(?:return|exit|goto)\b")
_CONTROL = re.compile(r"(?<!#)\b(?:if|else|for|while|do|switch)\b")
_LOOP = re.compile(r"\b(?:for|while|do)\b|^\s*[A-Z_]+\s*\(")  # a macro that opens a block is taken for one
_LAST_STATEMENT = re.compile(r"[^;]*;\s*(?:[}#]|else\b|break\b|return\b)")


class _Statement(NamedTuple):
    """One that holds a place of the source. Its header is what comes before its brace, or before that place."""

    header: str
    start: int
    end: int


def has_returned(barrier: Site, last_access: Site | None, texts: Mapping[str, str]) -> bool:
    """`last_access` is the thread's last since the barrier before. Where the source is not known, it is believed."""
    if any(frame.file not in texts for frame in barrier.frames):
        return True
    accesses = last_access.frames if last_access else ()
    ends_thread, may_be_skipped = True, False
    for depth, frame in enumerate(barrier.frames):
        text, access = texts[frame.file], None
        if accesses[:depth] == barrier.frames[:depth] and accesses[depth:]:
            other = accesses[depth]
            access = _offset(other, text) if (other.file, other.first_line) == (frame.file, frame.first_line) else None
        at = _offset(frame, text)
        *inner, function = _statements_round(at, frame, text)
        if _may_return(text, at, access, frame):
            return ends_thread
        if (
            access is not None
            and access > _end_of_line(at, text)
            and not any(_LOOP.search(each.header) for each in inner)
        ):
            return False
        may_be_skipped |= bool(_CONTROL.search(text, at, _end_of_line(at, text)))
        may_be_skipped |= any(_CONTROL.search(each.header) for each in inner)
        # A return from the function that is called here ends the thread only if nothing follows the call.
        ends_thread &= bool(_LAST_STATEMENT.match(text, at, function.end + 1))
    return not may_be_skipped if barrier.is_in_kernel else _caller_may_return(texts)


def _caller_may_return(texts: Mapping[str, str]) -> bool:
    """The caller of a function that is not inlined is not known, so any `return` without a value will do."""
    everything = "\n".join(texts.values())
    return "__global__" not in everything or bool(re.search(r"\breturn\s*[;(]|\b(?:exit|goto)\b", everything))


def _may_return(text: str, barrier: int, access: int | None, frame: Frame) -> bool:
    """Whether a `return` of the barrier's function lies on a way from the last access that avoids the barrier."""
    *inner, function = holding = _statements_round(barrier, frame, text)
    if any(_LOOP.search(each.header) and _RETURN.search(text, each.start, each.end) for each in inner):
        return True
    start, end = function.start, _end_of_line(barrier, text)
    if access is not None:
        apart = [each for each in _statements_round(access, frame, text) if each not in holding]
        if access > end:
            if _RETURN_AFTER_STATEMENT.search(text, start, end):
                return True  # the compiler may have merged that statement with the later access
            return bool(apart and _RETURN.search(text, access, apart[-1].end))
        start = min(barrier, apart[-1].start if apart else access)
    return bool(_RETURN.search(text, start, end) or _ELSE_RETURNS.search(text, barrier, function.end))


def _statements_round(at: int, frame: Frame, text: str) -> list[_Statement]:
    """From the innermost to the function."""
    start = _start_of_statement(at, text)
    found = [_Statement(text[start:at], start, text.find(";", at) + 1)]
    braces: list[int] = []
    for brace in re.finditer(r"[{}]", text[:at]):
        braces = [*braces, brace.start()] if brace[0] == "{" else braces[:-1]
    for opening in reversed(braces):
        start = _start_of_statement(opening, text)
        header = text[start:opening]
        found.append(_Statement(header, start, _closing(opening, text)))
        begins_in_time = text.count("\n", 0, start) < frame.first_line
        if begins_in_time and header.strip() and not _CONTROL.search(header):
            break
    return found


def _start_of_statement(at: int, text: str) -> int:
    depth = 0  # of parentheses, in which a semicolon ends nothing
    while at and (depth > 0 or text[at - 1] not in ";{}"):
        at -= 1
        depth = max(0, depth + (text[at] == ")") - (text[at] == "("))
    return at


def _closing(opening: int, text: str) -> int:
    depth = 0
    for brace in re.finditer(r"[{}]", text[opening:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return opening + brace.start()
    return len(text)


def _end_of_line(at: int, text: str) -> int:
    """The compiler often gives all the statements of a line the column of the first."""
    return f"{text}\n".index("\n", at)


def _offset(frame: Frame, text: str) -> int:
    lines = text.split("\n", frame.line)[: frame.line]
    return sum(len(line) + 1 for line in lines[:-1]) + min(len(lines[-1]), max(0, frame.column - 1))
