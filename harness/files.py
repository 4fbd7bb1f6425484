"""Reading text as editors save it, writing files so that a reader never sees half of one, and removing old ones."""

import codecs
import contextlib
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Without a mark, the zeros round a first letter of ASCII tell the encoding.
_ZEROS = {"-000": "utf-32-le", "000-": "utf-32-be", "-0": "utf-16-le", "0-": "utf-16-be"}


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("harness-windows", _as_windows)


def read_text(path: Path) -> str:
    """The file's text with Unix line ends, whether it was saved as UTF-8, UTF-16, UTF-32, Windows-1252 or a mixture."""
    data = path.read_bytes()
    zeros = "".join("-" if byte else "0" for byte in data[:4])
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    encoding = encoding or _ZEROS.get(zeros) or _ZEROS.get(zeros[:2])
    text = data.decode(encoding, errors="replace") if encoding else data.decode(errors="harness-windows")
    # CR CR LF is a Windows file that was converted once more.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").rstrip("\x1a\0")


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write beside `path`, then rename. `durable` also waits for the disk, so that a power cut leaves old or new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_older(paths: Iterable[Path], seconds: float) -> None:
    """Those last modified longer ago than that, where it can. A folder goes only if it is empty."""
    for path in paths:
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > seconds:
                path.rmdir() if path.is_dir() else path.unlink()
