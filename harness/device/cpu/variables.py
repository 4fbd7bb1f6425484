"""Where a module's variables and a launch's parameters lie. Each has room round it, so that an overrun hits nothing."""

import ctypes
import mmap
import re
from collections.abc import Sequence

from harness.device.protocol import Span
from harness.ptx.layout import Entry, Storage

_GAP = 2**20
_KIB = 1024
_SHARED_REACH = 256 * _KIB  # of the addresses in a wgmma descriptor


class Spaced:
    """Pieces of zeroed memory, which last as long as this object does."""

    def __init__(self, sizes: Sequence[int]) -> None:
        steps = [_rounded_up(size, mmap.PAGESIZE) + _GAP for size in sizes]
        self._mapping = mmap.mmap(-1, sum(steps) + _GAP, mmap.MAP_PRIVATE)
        self.addresses, address = [], ctypes.addressof(ctypes.c_char.from_buffer(self._mapping)) + _GAP
        for step in steps:
            self.addresses.append(address)
            address += step

    def write(self, index: int, offset: int, content: bytes) -> None:
        ctypes.memmove(self.addresses[index] + offset, content, len(content))


class Variables:
    """The `__device__` and `__constant__` variables of one load of a module."""

    def __init__(self, variables: Sequence[Storage], beside: "Variables | None" = None) -> None:
        """Those that `beside` has too are the same memory."""
        self._variables, self._beside = variables, beside
        self._memory = Spaced([each.size or 0 for each in variables])
        known = (
            {each.symbol: at for each, at in zip(beside._variables, beside.addresses, strict=True)} if beside else {}
        )
        self.addresses: list[int] = [
            known.get(each.symbol, own) for each, own in zip(variables, self._memory.addresses, strict=True)
        ]
        self.spans = []
        for index, each in enumerate(variables):
            if each.space == "shared":
                continue
            self._memory.write(index, 0, each.initial)
            for pointer in each.pointers:
                target = (self.addresses[pointer.variable] + pointer.offset).to_bytes(8, "little")
                self._memory.write(index, pointer.at, target[pointer.first_byte :][: pointer.size])
            is_writable = each.space == "global"
            name = f"{'__device__' if is_writable else '__constant__'} {source_name(each.symbol)}"
            self.spans.append(Span(name, self.addresses[index], each.size or 0, 0, is_writable))

    def with_shared(self, entry: Entry, dynamic: int) -> tuple[list[int], list[Span]]:
        """The address of every variable in a launch of this kernel, and the spans of its shared memory."""
        sizes = {index: size for index in entry.shared if (size := self._variables[index].size) is not None}
        used = sum(_rounded_up(size, _KIB) for size in (*sizes.values(), dynamic))
        gap = max(_KIB, (_SHARED_REACH - used) // (len(sizes) + 1) // _KIB * _KIB)
        addresses, spans, address = list(self.addresses), [], _KIB
        for index, size in sizes.items():
            spans.append(Span(f"__shared__ {source_name(self._variables[index].symbol)}", address, size, 0, True))
            addresses[index], address = address, address + _rounded_up(size, _KIB) + gap
        if externs := set(entry.shared) - set(sizes):
            spans.append(Span("the dynamic shared memory", address, dynamic, 0, True))
        for index in externs:
            addresses[index] = address
        return addresses, spans


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def source_name(symbol: str) -> str:
    """The last name in a mangled one, in which each name follows its length."""
    if symbol.startswith("_Z"):
        for match in reversed(list(re.finditer(r"(?=([1-9]\d*)[A-Za-z_])", symbol))):
            start = match.end(1)
            end = start + int(match[1])
            if end <= len(symbol) and re.fullmatch(r"E?(?:_+\d+_?|\$\d+)?", symbol[end:]):
                return symbol[start:end]
    return symbol
