"""The layout of the asv files that we write, and the stamp that says what a result file was derived from.

Every key but the first stands on a line that begins with its comma. So when git merges two versions by keeping the
lines of both, the outcome is still JSON, and the stamp no longer fits it.
"""

import json
import os
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

FORMAT = 1
_OPENING = b'{"version":2\n'
_KEY = b',"harness":'


class Stamp(NamedTuple):
    records: list[list[Any]]
    lines: list[str]  # Series.digest of each record


def _members(document: Mapping[str, Any]) -> bytes:
    return b"," + json.dumps(document, separators=(",", ":")).encode()[1:-1] + b"\n"


def key_by_key(document: Mapping[str, Any]) -> bytes:
    return _OPENING + b"".join(_members({key: value}) for key, value in document.items() if key != "version") + b"}\n"


def stamped(document: Mapping[str, Any], stamp: Stamp) -> bytes:
    body = _members({key: value for key, value in document.items() if key != "version"}) + b"}\n"
    fields = {"format": FORMAT, "length": len(body), "crc": zlib.crc32(body), **stamp._asdict()}
    return _OPENING + _members({"harness": fields}) + body


def read_stamp(path: os.PathLike[str], *, verify: bool) -> Stamp | None:
    """None unless the file is as we wrote it, going by its length or, with `verify`, by all of it."""
    try:
        with open(path, "rb", buffering=1024) as file:  # noqa: PTH123 (a Path for each of thousands takes longer)
            if file.readline(len(_OPENING)) != _OPENING:
                return None
            fields = json.loads(file.readline().removeprefix(_KEY).decode())
            if fields["format"] != FORMAT or os.fstat(file.fileno()).st_size != file.tell() + fields["length"]:
                return None
            if verify and zlib.crc32(file.read()) != fields["crc"]:
                return None
            return Stamp(list(map(list, fields["records"])), fields["lines"])
    except (OSError, ValueError, TypeError, KeyError):
        return None
