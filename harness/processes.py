"""Tying a process's life to its parent's, and silencing its output."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

_PR_SET_PDEATHSIG = 1


def end_with_parent(signal_number: int) -> None:
    """This process gets the signal when the thread that started it ends, even if that one is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal_number)


@contextlib.contextmanager
def silenced(descriptor: int) -> Iterator[None]:
    """Native code's output too."""
    flush, kept = ctypes.CDLL(None).fflush, os.dup(descriptor)
    flush(None)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), descriptor)
    try:
        yield
    finally:
        flush(None)
        os.dup2(kept, descriptor)
        os.close(kept)
