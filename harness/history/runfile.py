"""A Run as JSON, and back."""

import json
import math
import types
import typing
from dataclasses import MISSING, asdict, fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, shown
from harness.files import read_text
from harness.results import Run

FORMAT = 1


class NewerFormatError(HarnessError):
    pass


def encode(run: Run) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(run)}


def dumps(run: Run) -> str:
    return json.dumps(encode(run), allow_nan=False, indent=1) + "\n"


def read_run(path: Path) -> Run:
    try:
        document = json.loads(read_text(path))
    except OSError as error:
        raise HarnessError(f"{shown(path)} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise HarnessError(f"{shown(path)} is not JSON ({error}). Give a file that harness run --json wrote.") from None
    return decode(document, path)


def decode(document: object, path: Path) -> Run:
    """Unknown fields are passed over, so that adding one needs no new format."""
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise NewerFormatError(f"{shown(path)} has format {version}; this harness reads up to {FORMAT}. Upgrade it.")
    try:
        if version != FORMAT:
            raise ValueError(f"format is {version!r}")
        run: Run = _built(Run, document, "the run")
    except ValueError as error:
        raise HarnessError(f"{shown(path)} is not a run of the harness, or is damaged: {error}.") from None
    return run


@cache
def _hints(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind)


def _built(kind: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if type(value) in arguments and not isinstance(value, float):
            return value
        return _built(float if float in arguments else arguments[0], value, name)
    if origin is tuple and isinstance(value, list):
        return tuple(_built(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _built(arguments[1], item, key) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        for field in fields(kind):
            if field.name not in value and field.default is MISSING and field.default_factory is MISSING:
                raise ValueError(f'{name} lacks "{field.name}"')
        return kind(**{key: _built(hint, value[key], key) for key, hint in _hints(kind).items() if key in value})
    if isinstance(kind, type) and issubclass(kind, Enum):
        return kind(value)
    if kind is float and type(value) in (int, float) and abs(value) < math.inf:
        return float(value)
    if kind is not float and type(value) is kind:
        return value
    raise ValueError(f"{name} is {str(value)[:40]!r}")
