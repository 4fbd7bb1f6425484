"""A launcher's library, connected to a stand-in runtime."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64
from typing import Any

from harness.device.cpu.cudart.refusal import RefusedError
from harness.device.cpu.cudart.runtime import Runtime
from harness.device.launcher import Library
from harness.device.protocol import HostCode, Span
from harness.results import Reason

_Ask = CFUNCTYPE(c_int64, c_char_p, POINTER(c_int64), c_int)
_STOP = -(2**63)


class Loaded:
    """Call `close` when it is no longer needed."""

    def __init__(self, image: bytes, runtime: Runtime) -> None:
        self._library, self._runtime, self._is_started = Library(image), runtime, False
        self._callback: Any = _Ask(self._answer)
        self._stopped_by: BaseException | None = None
        self.refusal: RefusedError | None = None  # the last of the present call
        slot = ctypes.c_void_p.in_dll(self._library.symbols, "harness_python")
        slot.value = ctypes.cast(self._callback, ctypes.c_void_p).value

    def _answer(self, method: bytes, values: Any, count: int) -> int:
        try:
            with self._runtime.lock:
                return getattr(self._runtime, method.decode())(*values[:count]) or 0
        except RefusedError as refusal:
            self.refusal = refusal.with_traceback(None)
            return -refusal.error
        except BaseException as error:  # which must not pass through the launcher's C++
            self._stopped_by = self._stopped_by or error
            return _STOP

    def call(self, code: HostCode, closed: Callable[[], Sequence[Span]] = list) -> None:
        """Raises CellError unless the launcher returns and leaves no error. `closed` gives the GPU's memory."""
        entries = (code.entry,) if self._is_started else ("harness_start", code.entry)
        self._is_started, self._runtime.place, self.refusal = True, code.place, None
        for entry in entries:
            ending = self._library.call(entry, code.values)
            if stopped_by := self._stopped_by:
                self._stopped_by = None
                raise stopped_by
            if ending.how:
                error = ending.error(code.who, closed())
                if self.refusal and error.reason in (Reason.CRASH, Reason.OUT_OF_MEMORY):
                    raise type(error)(error.reason, f"{error} {self.refusal.cause}")
                raise error

    def state(self) -> bytes:
        """The launcher's global and static variables."""
        start = ctypes.c_void_p()
        size = self._library.symbols.harness_peek(ctypes.byref(start))
        return ctypes.string_at(start, size)

    def close(self) -> None:
        self._library.close()
        self._callback = self._stopped_by = None
