"""A suite's data as YAML that people can read and edit.

    to_yaml({"source": "a.cu", "args": {"x": {"dtype": "float32", "shape": Mark("Give the length of x.")}}})

The data is made of dicts, lists, tuples, strings, numbers, truth values and None. `Noted` adds a comment to a value,
and `Mark` stands for a value that the user must give before the suite loads.
"""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from harness.suite.marks import MARK

_WIDTH = 100  # of a line, without its comment


@dataclass(frozen=True)
class Mark:
    """A value to fill in. `remedy` is a whole sentence that names what it is for, as a run prints it alone."""

    remedy: str


@dataclass(frozen=True)
class Noted:
    value: object
    comment: str


def to_yaml(suite: Mapping[str, object], heading: str = "") -> str:
    """`heading` becomes a comment at the top. A blank line surrounds each key that takes several lines."""
    lines = [f"# {_one_line(line)}" for line in textwrap.wrap(heading, 118, break_on_hyphens=False)]
    after_block = False
    for key, value in suite.items():
        entry = _entry(f"{_scalar(key, in_flow=True)}:", value, depth=0)
        if lines and (after_block or len(entry) > 1):
            lines.append("")
        lines += entry
        after_block = len(entry) > 1
    return "\n".join(lines) + "\n"


def _entry(start: str, value: object, depth: int) -> list[str]:
    """The lines of a key or of a list's item, which begins with `start`."""
    indent = "  " * depth
    comments = _comments(value)
    bare = value.value if isinstance(value, Noted) else value
    own = [value.comment] if isinstance(value, Noted) else []
    if isinstance(bare, str) and _is_block_text(bare):
        return [_commented(f"{indent}{start} |-", own), *(f"{indent}  {line}" for line in bare.split("\n"))]
    line = f"{indent}{start} {_inline(bare, in_flow=False)}".rstrip()
    if not isinstance(bare, Mapping | list | tuple) or not bare:
        return [_commented(line, comments)]
    is_section = isinstance(bare, Mapping) and (depth == 0 or _levels(bare) > 2)
    is_row = start == "-" and _levels(bare) == 1  # such as a case, which reads best on one line however long
    if (len(line) <= _WIDTH or is_row) and len(comments) <= 1 and not is_section:
        return [_commented(line, comments)]
    lines = [_commented(f"{indent}{start}", own)]
    if isinstance(bare, Mapping):
        for key, item in bare.items():
            lines += _entry(f"{_scalar(key, in_flow=True)}:", item, depth + 1)
    else:
        for item in bare:
            lines += _entry("-", item, depth + 1)
    return lines


def _inline(value: object, in_flow: bool = True) -> str:
    if isinstance(value, Noted):
        return _inline(value.value, in_flow)
    if isinstance(value, Mark):
        return MARK
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_scalar(key, in_flow=True)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return _scalar(value, in_flow)


def _scalar(value: object, in_flow: bool) -> str:
    if value is None:
        return "null" if in_flow else ""
    if isinstance(value, bool):
        return str(value).lower()
    text = str(value)
    if _reads_back(text, in_flow):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in quoted)


def _reads_back(text: str, in_flow: bool) -> bool:
    """Whether the text means itself without quotes."""
    if not text.isprintable() or text in ("", "~", "null", "<<") or text.count("(") != text.count(")"):
        return False
    try:
        if in_flow:
            return bool(yaml.load(f"{{{text}: [{text}]}}", yaml.BaseLoader) == {text: [text]})
        return bool(yaml.load(f"key: {text}", yaml.BaseLoader) == {"key": text})
    except (yaml.YAMLError, RecursionError):
        return False


def _is_block_text(text: str) -> bool:
    return "\n" in text and text == text.strip() and text.replace("\n", "").isprintable()


def _children(value: object) -> list[object]:
    if isinstance(value, Noted):
        return [value.value]
    if isinstance(value, Mapping):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []


def _levels(value: object) -> int:
    """How deeply its collections are nested."""
    below = max(map(_levels, _children(value)), default=0)
    return below + 1 if isinstance(value, Mapping | list | tuple) else below


def _comments(value: object) -> list[str]:
    if isinstance(value, Mark):
        return [value.remedy]
    below = [comment for child in _children(value) for comment in _comments(child)]
    return list(dict.fromkeys([*below, value.comment] if isinstance(value, Noted) else below))


def _commented(line: str, comments: list[str]) -> str:
    return f"{line}  # {_one_line(' '.join(comments))}" if comments else line


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in " ".join(text.split()))
