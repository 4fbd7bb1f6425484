"""Memory that is aligned as a GPU's allocators align theirs."""

import ctypes

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 512


class Memory:
    """It lasts as long as this object does. It is a `Storage`, with the attributes of CuPy's class of this name."""

    def __init__(self, ptr: int, size: int, owner: object, device_id: int = 0) -> None:
        self.ptr, self.size, self.device_id, self._owner = ptr, size, device_id, owner

    @staticmethod
    def allocate(size: int, byte: int) -> "Memory":
        owner = np.full(size + _ALIGNMENT, byte, np.uint8)
        return Memory(owner.ctypes.data + -owner.ctypes.data % _ALIGNMENT, size, owner)

    def data_ptr(self) -> int:
        return self.ptr

    def nbytes(self) -> int:
        return self.size

    def as_bytes(self) -> NDArray[np.uint8]:
        """A view, which keeps the memory alive."""
        buffer = (ctypes.c_ubyte * self.size).from_address(self.ptr)
        vars(buffer)["memory"] = self
        return np.frombuffer(memoryview(buffer), np.uint8)
