"""The calls that a program has recorded."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness import dtypes
from harness.scaffold.capture.hook.recorder import MOST_ARRAY_BYTES
from harness.suite.values import MAX_DIMENSIONS, row_major


@dataclass
class Tensor:
    library: str  # torch, numpy or cupy; or python for a number that was returned
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, as the offset is
    offset: int = 0  # from an aligned address
    is_on_gpu: bool = False
    is_written: bool = False
    overlaps: bool = False  # it is written, and lies among another argument's bytes
    signs: frozenset[str] = frozenset()
    content: str | None = None  # the file with an integer array's bytes
    path: str = ""  # for an output, what picks it out of the returned value

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return dtypes.BY_NAME[self.dtype].size if self.dtype in dtypes.BY_NAME else 1

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint", "bool"))

    @property
    def has_odd_strides(self) -> bool:
        """Whether it has a layout that no view of a suite has."""
        return any(step < 0 or step % self.itemsize for step in (*self.strides, self.offset))

    @property
    def is_packed(self) -> bool:
        steps = zip(self.shape, self.strides, row_major(self.shape, self.itemsize), strict=True)
        return not self.count or all(length == 1 or stride == packed for length, stride, packed in steps)

    @property
    def flaw(self) -> str | None:
        """Why no suite can have it."""
        if self.library != "python" and self.dtype not in dtypes.BY_NAME:
            return f"has the type {self.dtype}, which suites do not have"
        if len(self.shape) > MAX_DIMENSIONS:
            return f"has more than {MAX_DIMENSIONS} dimensions"
        return None


@dataclass(eq=False)
class Call:
    """All the calls that had the same shapes, layouts, types and scalars, with the data of the first."""

    arguments: tuple[str, ...]  # as Python
    grid: str
    autocast: str  # its type, if it was on
    arrays: dict[str, Tensor]
    scalars: dict[str, bool | int | float | str]
    unknown: dict[str, str]
    imports: dict[str, str]
    outputs: dict[str, Tensor]
    unchecked: tuple[str, ...]
    module: str
    folders: dict[str, str | None]
    texts: tuple[str, ...] = ()  # the arguments and attributes whose strings are kept
    script: str = ""  # the program's file, if the suite must import it and would thereby run it
    times: int = 0
    gradients: frozenset[str] = frozenset()  # the inputs that a backward pass has reached

    @property
    def size(self) -> int:
        return sum(each.count for each in (*self.arrays.values(), *self.outputs.values()))

    @property
    def on_host(self) -> list[str]:
        """The tensors that were left on the host while others were on a GPU."""
        tensors = {name: each for name, each in (self.arrays | self.outputs).items() if each.library == "torch"}
        has_gpu = any(each.is_on_gpu for each in tensors.values())
        return [name for name, each in tensors.items() if has_gpu and not each.is_on_gpu]

    @property
    def form(self) -> Hashable:
        """Calls of one form can be made by the same Python, from arguments that are declared alike."""
        tensors = (self.arrays | self.outputs).items()
        kinds = [(name, each.library, len(each.shape), each.is_integer, each.path) for name, each in tensors]
        scalars = [(name, isinstance(value, str)) for name, value in self.scalars.items()]
        source = self.arguments, self.grid, self.autocast
        return source, tuple(kinds), tuple(scalars), tuple(self.unknown), tuple(self.on_host)

    @property
    def flaw(self) -> str | None:
        """Why a suite cannot make this call without the user's help."""
        for name, what in self.unknown.items():
            return f"{name} is {what}"
        for name, each in (self.arrays | self.outputs).items():
            if each.flaw:
                return f"{name} {each.flaw}"
        for name, each in self.arrays.items():
            if each.is_integer and each.content is None and not each.is_written:
                return f"{name} is too large to keep, as the limit is {MOST_ARRAY_BYTES >> 20} MiB"
        return None


@dataclass
class Recording:
    calls: list[Call] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # the number of calls that are not among them, by the reason
    events: set[str] = field(default_factory=set)  # "started" if a Python has run, and "patched" if it had the operator
    missing: str | None = None  # why its module has no such function
    libraries: set[Path] = field(default_factory=set)  # the compiled ones that were loaded, less Python's own


def read_recording(folder: Path) -> Recording:
    recording, calls = Recording(), dict[str, Call]()
    times, gradients = Counter[str](), defaultdict[str, set[str]](set)
    for file in sorted(folder.glob("*.jsonl")):
        with file.open(encoding="utf-8") as lines:
            for record in (json.loads(line) for line in lines if line.endswith("\n")):  # a kill may cut the last one
                match record:
                    case {"event": "count", "key": key}:
                        times[key] += 1
                    case {"event": "call", "key": key, "call": call}:
                        calls.setdefault(key, msgspec.convert(call, Call))
                    case {"event": "backward", "key": key, "inputs": inputs}:
                        gradients[key].update(inputs)
                    case {"event": "skipped", "reason": reason}:
                        recording.skipped[reason] += 1
                    case {"event": "missing", "reason": reason}:
                        recording.missing = reason
                    case {"event": "libraries", "paths": paths}:
                        recording.libraries.update(map(Path, paths))
                    case {"event": event}:
                        recording.events.add(event)
    for key, call in sorted(calls.items()):
        call.times, call.gradients = max(times[key], 1), frozenset(gradients[key])
        recording.calls.append(call)
    return recording
