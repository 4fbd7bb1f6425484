"""The files that a command writes beside its terminal output."""

import os
from pathlib import Path

from harness.errors import HarnessError
from harness.files import write_atomically


def require_writable(flag: str, path: Path | None, *, folder: bool = False) -> None:
    """Before the run, so that its results are not lost after it."""
    if path is None:
        return
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if os.path.lexists(each))
    should_be_folder = folder or nearest != path.absolute()
    if nearest.is_dir() != should_be_folder:
        raise HarnessError(f"{flag} {path}: {nearest} is {'not ' * should_be_folder}a folder. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise HarnessError(f"{flag} {path}: {nearest} cannot be written. Choose another path.")


def write_output(path: Path, text: str) -> None:
    data = text.encode()
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):  # /dev/stdout, or a pipe
            with path.open("wb" if path.is_file() and not path.is_relative_to("/dev") else "ab") as stream:
                stream.write(data)
        else:
            write_atomically(path, data)
    except OSError as error:
        raise HarnessError(f"{path} cannot be written: {error.strerror}.") from None
