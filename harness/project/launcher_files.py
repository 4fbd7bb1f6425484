"""The files that a launcher may open. Native code opens them unseen, so it goes by the strings in the source."""

import contextlib
import re
from functools import lru_cache
from pathlib import PurePath

from harness.compiler.sources import snapshot
from harness.project.definition import without_comments
from harness.project.diff import Diff
from harness.project.suffixes import C_SUFFIXES
from harness.suite.model import Variant

_OPENS = re.compile(r"\b(?:fopen|freopen|open|openat|dlopen|popen|i?fstream|filebuf)\b")
_STRING = re.compile(r'"((?:\\.|[^"\\\n])*)"')


def changed_files_of(variant: Variant, diff: Diff | None) -> list[str]:
    """Of a `host` variant, those that the change has edited."""
    if not (diff and variant.host_calls and variant.source):
        return []
    with contextlib.suppress(OSError):  # the compiler will say which file cannot be read
        sources = snapshot(variant.source, variant.include, variant.options)
        names = _file_names((sources.text, *sources.headers.values()))
        edited = (edit.name for edit in diff.edits if not edit.name.endswith(C_SUFFIXES))
        return [name for name in edited if PurePath(name).name in names]
    return []


@lru_cache(maxsize=16)
def _file_names(texts: tuple[str, ...]) -> frozenset[str]:
    code = "\n".join(map(without_comments, texts))
    return frozenset(PurePath(text).name for text in _STRING.findall(code)) if _OPENS.search(code) else frozenset()
