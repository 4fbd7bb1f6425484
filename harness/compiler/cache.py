"""Compiled binaries on disk, keyed on content.

An entry is one file, renamed into place and checked against its own hash when read. So two runs at once, a killed run
or a damaged disk cost a compilation at most. So does pruning, which needs no lock for that reason.
"""

import contextlib
import hashlib
import os
import time
from pathlib import Path

import msgspec

from harness.compiler.binary import Binary
from harness.errors import NoAnswerError
from harness.files import remove_older, write_atomically

_DAY = 86_400
KEPT_SECONDS = 30 * _DAY  # after an entry's last use
_ENTRIES = f"{2 * '[0-9a-f]'}/{64 * '[0-9a-f]'}"  # the folder is the user's choice, and may hold other things


def cache_folder() -> Path:
    try:
        if chosen := os.environ.get("HARNESS_CACHE_DIR"):
            return Path(chosen).expanduser()
        return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "kernel-harness"
    except RuntimeError:
        raise NoAnswerError("There is no home folder for the cache. Set HARNESS_CACHE_DIR to a whole path.") from None


def fingerprint(*folders: Path) -> str:
    """A digest of the harness's own files that shape a binary or an entry. It is part of every key."""
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _path(key: object) -> Path:
    name = hashlib.sha256(repr(key).encode()).hexdigest()
    return cache_folder() / name[:2] / name


def load_bytes(key: object) -> bytes | None:
    try:
        checksum, _, body = (path := _path(key)).read_bytes().partition(b"\n")
    except (OSError, NoAnswerError):
        return None
    if checksum != hashlib.sha256(body).hexdigest().encode():
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return body


def load(key: object) -> Binary | None:
    body = load_bytes(key)
    return None if body is None else msgspec.msgpack.decode(body, type=Binary)


def store(key: object, binary: Binary) -> None:
    store_bytes(key, msgspec.msgpack.encode(binary))


def store_bytes(key: object, body: bytes) -> None:
    with contextlib.suppress(
        OSError, NoAnswerError
    ):  # a full, read-only or absent cache only makes the next run slower
        write_atomically(_path(key), hashlib.sha256(body).hexdigest().encode() + b"\n" + body, durable=False)
        _prune()


def _prune() -> None:
    """Remove unused entries, once a day at most. A runner that gates every push would otherwise fill its disk."""
    stamp = cache_folder() / ".pruned"
    if stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < _DAY:
        return
    stamp.touch()
    remove_older(cache_folder().glob(_ENTRIES), KEPT_SECONDS)
