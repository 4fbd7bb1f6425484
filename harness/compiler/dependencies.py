"""The files that nvcc or the host's compiler reads besides a snapshot, as its option -M lists them."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

RULE_FILE = "unit.d"
OPTIONS = ("-M", "-MF", RULE_FILE)


def listed_in(folder: Path) -> frozenset[Path]:
    """From the make rule that a compiler has left in `folder`. The snapshot's own files have relative names there."""
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode((folder / RULE_FILE).read_bytes()))
    names = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words)
    return frozenset(Path(name).resolve() for name in names if name.startswith("/"))


def each_digest(files: Iterable[Path]) -> dict[str, str]:
    return {str(file): digest([file]) or "" for file in files}


def are_unchanged(digests: Mapping[str, str]) -> bool:
    return each_digest(map(Path, digests)) == digests


def digest(files: Iterable[Path]) -> str | None:
    """Of their names and content. None if one cannot be read."""
    try:
        contents = [(file, hashlib.sha256(file.read_bytes()).digest()) for file in sorted(files)]
    except OSError:
        return None
    return hashlib.sha256(repr(contents).encode()).hexdigest()
