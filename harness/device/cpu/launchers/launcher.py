"""What Triton's and CuPy's launches share: translating PTX, the memory that a kernel may touch, and the first fault."""

import contextlib
import sys
import threading
import traceback
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import NamedTuple, Protocol

from harness.compiler import cache
from harness.compiler.binary import Binary, Kernel
from harness.compiler.limits import require_fit
from harness.device.cpu.program import CpuProgram, Runtime
from harness.device.protocol import POISON, Order, Pause, Span
from harness.errors import Place, shown
from harness.gpus import Gpu
from harness.ptx.symbols import FileNames
from harness.results import CellError, Reason
from harness.suite.plan import Plan, PlannedLaunch

LIBRARIES = frozenset({"harness", "torch", "triton", "cupy", "cupyx", "cupy_backends"})  # none is the user's


class Storage(Protocol):
    """An allocation, as torch describes one."""

    def data_ptr(self) -> int: ...

    def nbytes(self) -> int: ...


class Pointer(NamedTuple):
    """An array that is given to a kernel."""

    name: str
    address: int
    itemsize: int
    storage: Storage


class Launcher:
    """A process has one."""

    def __init__(self, runtime: Runtime, unobserved: Pause) -> None:
        self._runtime, self._unobserved = runtime, unobserved
        self.scratch = runtime.folder
        self._lock = threading.Lock()
        self._spans: Sequence[Span] = ()
        self._order = Order.FORWARD
        self._fault: CellError | None = None
        self._exposed: weakref.WeakValueDictionary[int, Storage] = weakref.WeakValueDictionary()
        self._held: dict[int, Storage] = {}
        self.untimed: Pause = contextlib.nullcontext  # it stops the clock of the suite's timeout
        self.launches = 0  # in the present run of the call

    @property
    def gpu(self) -> Gpu:
        return self._runtime.gpu

    @property
    def poison(self) -> int:
        """The byte that fills a new array."""
        return POISON[self._order]

    @contextlib.contextmanager
    def running(self, spans: Sequence[Span], order: Order, untimed: Pause) -> Iterator[None]:
        """Round the user's Python. It ends with the first fault, even if that Python has caught it."""
        self._spans, self._order, self.untimed, self._fault, self.launches = spans, order, untimed, None, 0
        try:
            yield
        finally:
            self._held.clear()
            self.untimed = contextlib.nullcontext
            if self._fault:
                raise self._fault from None

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Neither the time that is taken in here, nor the files that are read, are the call's."""
        with self.untimed(), self._unobserved():
            yield

    def fail(self, error: CellError) -> CellError:
        """The error to raise, which is now the cell's result."""
        self._fault = self._fault or error
        return self._fault

    def unsupported(self, what: str) -> CellError:
        return self.fail(CellError(Reason.UNSUPPORTED, f"{users_place()}: {what} needs a GPU."))

    def note(self, observation: str, text: str) -> None:
        """Set a field of the run's `Observations`."""
        self._runtime.observed.setdefault(observation, text)

    def expose(self, storage: Storage) -> None:
        """Its address has been taken, so any later launch may touch it.

        It lasts until the call returns. A GPU's allocator too leaves a freed array as it is for the next kernel.
        """
        self._exposed[id(storage)] = self._held[id(storage)] = storage

    def translate(self, ptx: str, file_names: FileNames) -> Binary:
        """All of its kernels. `file_names` must depend on nothing but the path that it is given."""
        with self.own_work():
            key = "call", self._runtime.compiler.identity, cache.fingerprint(Path(__file__).parent), ptx
            if (binary := cache.load(key)) is None:
                try:
                    binary = self._runtime.compiler.translate(ptx, None, file_names)
                except CellError as error:
                    raise self.fail(error) from None
                cache.store(key, binary)
        return binary

    def load(self, binary: Binary, *, is_triton: bool = False) -> CpuProgram:
        return CpuProgram(self._runtime, binary, repeats_accesses=is_triton)

    def launch(
        self, program: CpuProgram, kernel: Kernel, launch: PlannedLaunch, arguments: Sequence[bytes | Pointer]
    ) -> None:
        """A launch beyond the GPU's limits is no fault until it ends the call, which may try a smaller one."""
        if self._fault:
            raise self._fault
        require_fit(Plan({}, (launch,)), {launch.kernel: kernel}, self.gpu)
        pointers = [each for each in arguments if isinstance(each, Pointer)]
        packed = [each.address.to_bytes(8, sys.byteorder) if isinstance(each, Pointer) else each for each in arguments]
        with self._lock:
            run = program.prepare(launch, packed, self._reachable(pointers), self._order)
            self.launches += 1
            try:
                run()
            except CellError as error:
                raise self.fail(error) from None
        for each in pointers:
            self._held.pop(id(each.storage), None)

    def _reachable(self, pointers: Sequence[Pointer]) -> list[Span]:
        """The suite's arrays, the arguments' allocations, and those whose address may lie in an argument."""
        spans = [
            *self._spans,
            *(
                Span(each.name, each.storage.data_ptr(), each.storage.nbytes(), each.itemsize, True)
                for each in pointers
            ),
            *(Span("an array of the call", each.data_ptr(), each.nbytes(), 0, True) for each in self._exposed.values()),
        ]
        merged: list[Span] = []
        for span in sorted(spans, key=lambda span: (span.address, -span.size)):
            if merged and span.address < (last := merged[-1]).address + last.size:
                merged[-1] = replace(last, size=max(last.size, span.address + span.size - last.address))
            else:
                merged.append(span)
        return merged


class StandIn:
    """It takes the place of a library's object. To ask it for what it lacks is a skip."""

    def __init__(self, launcher: Launcher, title: str, /, **attributes: object) -> None:
        self.__dict__.update(attributes, _launcher=launcher, _title=title)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self.__dict__["_launcher"].unsupported(f"{self._title}.{name}")

    def __enter__(self) -> "StandIn":
        return self

    def __exit__(self, *_: object) -> None:
        """There is one device and one stream, so to choose either does nothing."""


def do_nothing(*_: object, **__: object) -> None:
    """In place of what waits for the GPU, or chooses one."""


def package_of(module_globals: dict[str, object]) -> str:
    return str(module_globals.get("__name__")).partition(".")[0]


def users_frame() -> FrameType:
    """The innermost."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    return next((frame for frame in frames if package_of(frame.f_globals) not in LIBRARIES), frames[0])


def users_place() -> Place:
    frame = users_frame()
    return Place(shown(Path(frame.f_code.co_filename)), frame.f_lineno)
