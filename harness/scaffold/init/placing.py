"""Where drafts go. No file of the user's is ever replaced."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.errors import HarnessError, shown
from harness.scaffold.init.draft import Draft


def suite_names(drafts: Sequence[Draft]) -> list[str]:
    """A file's only suite is named after the file, and each of several after its function too."""
    per_file = Counter(draft.file for draft in drafts)
    plain = []
    for draft in drafts:
        stem = Path(draft.file).stem
        plain.append(
            stem if per_file[draft.file] == 1 else draft.name if stem in draft.name else f"{stem}_{draft.name}"
        )
    names: list[str] = []
    for draft, name in zip(drafts, plain, strict=True):
        is_shared = any(each == name and other.file != draft.file for other, each in zip(drafts, plain, strict=True))
        start = re.sub(r"^[._]+", "", f"{Path(draft.file).parent.name}_{name}" if is_shared else name) or "suite"
        numbered = (f"{start}_{number}" for number in itertools.count(2))
        names.append(next(each for each in itertools.chain([start], numbered) if each not in names))
    return names


def is_free(texts: Mapping[Path, str]) -> bool:
    return not any(map(os.path.lexists, texts))


def create(texts: Mapping[Path, str]) -> None:
    for path, text in texts.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8", errors="replace") as file:
                file.write(text)
        except OSError as error:
            raise HarnessError(f"{shown(path)} cannot be written: {error.strerror}. Choose another path.") from None


def set_aside(path: Path) -> Path:
    """Give the file a name that is free, and return that."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))
