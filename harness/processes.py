"""Tying a process's life to its parent's."""

import ctypes

_PR_SET_PDEATHSIG = 1


def end_with_parent(signal_number: int) -> None:
    """This process gets the signal when the thread that started it ends, even if that one is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal_number)
