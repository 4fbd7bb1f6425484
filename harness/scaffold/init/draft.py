"""A suite that has yet to be given its place."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.scaffold.writer import Mark, Noted, to_yaml

FORWARD_ALONE = "It checks the forward pass alone."


@dataclass(frozen=True)
class Wrapper:
    """The Python function that a `call` names, and what it must import."""

    function: str
    text: str
    folder: Path | None = None  # to import the project from, if no build puts it on the path


@dataclass(frozen=True)
class Draft:
    name: str  # of its launcher, kernel or function
    file: str  # where that is defined, from the project's root
    kernels: frozenset[tuple[str, str]]  # those that it runs, each as its file and its name
    keys: Mapping[str, object] = field(repr=False)  # a Path among them is written from the suite's folder
    wrapper: Wrapper | None = None
    notes: tuple[str, ...] = ()
    hazard: str = ""  # why running it could change the user's files

    @property
    def marks(self) -> int:
        return _marks(self.keys)

    def without_backward(self) -> "Draft | None":
        """None if it has no backward variant."""
        variants: Any = self.keys["variants"]
        forward = {name: each for name, each in variants.items() if not (self.wrapper and "backward" in each)}
        if forward == variants:
            return None
        return replace(self, keys={**self.keys, "variants": forward}, notes=(*self.notes, FORWARD_ALONE))

    def files(self, suite: Path) -> dict[Path, str]:
        """The texts of the suite, and of the Python file that it calls."""
        folder = suite.parent.resolve()
        calls = suite.with_name(f"{suite.stem}_call.py")

        def placed(value: object) -> object:
            if isinstance(value, Path):
                return os.path.relpath(value, folder)
            if isinstance(value, Wrapper):
                return f"{calls.name}:{value.function}"
            if isinstance(value, Noted):
                return Noted(placed(value.value), value.comment)
            if isinstance(value, Mapping):
                return {key: placed(item) for key, item in value.items()}
            return [placed(item) for item in value] if isinstance(value, list) else value

        heading = " ".join([f"A suite for {self.name} of {self.file}, drafted by harness init.", *self.notes])
        texts = {suite: to_yaml({key: placed(value) for key, value in self.keys.items()}, heading)}
        if self.wrapper:
            texts[calls] = self.wrapper.text
            if self.wrapper.folder:
                texts[calls] = self.wrapper.text.replace("FOLDER", repr(placed(self.wrapper.folder)), 1)
        return texts


def _marks(value: object) -> int:
    if isinstance(value, Noted):
        return _marks(value.value)
    if isinstance(value, Mapping | list):
        return sum(map(_marks, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Mark)


BASE = Noted("base", "a gate holds the results to those of the base commit")
