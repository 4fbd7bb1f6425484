"""Using a GPU in the user's own process, and leaving that process as it was."""

import contextlib
import random
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import FrameType

import numpy as np

from harness.device.cuda.driver import DriverError
from harness.device.factory import GpuFactory, NoDevice, OpenDevice, gpu_factory
from harness.device.protocol import Device, DeviceLostError
from harness.errors import HarnessError, NoAnswerError, NoGpuError
from harness.measure.schedule import NothingMeasuredError
from harness.measure.timer import Job, Timer, TimerOptions

Function = Callable[[], object]

_PROFILED = "torch.profiler is recording, so times come from CUDA events, which read about 3 us too long."
_measuring = threading.Lock()


def chosen_gpu(device: object) -> GpuFactory:
    """None stands for this thread's current GPU."""
    if not (match := re.fullmatch(r"None|cuda|(?:cuda:)?([0-9]{1,4})", str(device))):
        raise HarnessError(f'device is {device!r}. Name a GPU, such as "cuda:1", or leave it out.')
    factory = gpu_factory()
    try:
        count = len(factory.visible())
    except DriverError as error:
        raise NoGpuError(f"The NVIDIA driver does not start ({error}). See what nvidia-smi says.") from None
    if not count:
        raise NoGpuError(
            "Timing a function needs an NVIDIA GPU, and this process sees none. See what nvidia-smi says, and what "
            "CUDA_VISIBLE_DEVICES holds. To check a kernel without a GPU, use harness.run."
        )
    index = int(match[1]) if match[1] else factory.current()
    if index >= count:
        raise NoGpuError(f"There is no GPU {index}. This process sees {count}, numbered from 0.")
    return factory(index)


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """How often a function is called varies, and must not decide which random numbers the user gets next."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            for generator in torch.cuda.default_generators:  # there are none until torch has started CUDA
                stack.callback(generator.set_state, generator.get_state())
        yield


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[Callable[[], None]]:
    """Ctrl-C takes effect when the yielded function is called, at the end, or when it is pressed again.

    Otherwise it could be raised inside a callback of CUPTI, which would swallow it and lose a buffer.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    is_pending = False

    def deliver() -> None:
        nonlocal is_pending
        if is_pending:
            is_pending = False
            handler(signal.SIGINT, None)

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal is_pending
        deliver()
        is_pending = True

    signal.signal(signal.SIGINT, note)
    try:
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()


@dataclass(frozen=True)
class Session:
    timer: Timer
    jobs: list[Job]
    gpu: str
    warnings: tuple[str, ...]
    before_batch: Callable[[], None]


@contextlib.contextmanager
def on_gpu(gpu: GpuFactory) -> Iterator[OpenDevice]:
    """Within this it is the current GPU, and its faults are explained."""
    try:
        with gpu.made_current():
            yield _opened(gpu)
    except DeviceLostError as error:
        raise HarnessError(f"{error} CUDA cannot be used again in this process, so restart it.") from None
    except DriverError as error:
        raise NoAnswerError(f"GPU {gpu.index} cannot be used: {error}. See what nvidia-smi says.") from None


@contextlib.contextmanager
def open_session(gpu: GpuFactory, functions: Sequence[Function], l2: str) -> Iterator[Session]:
    """Within this, the timer is ready for the functions, and no harness command uses the GPU."""
    with contextlib.ExitStack() as stack:
        if not _measuring.acquire(blocking=False):
            raise HarnessError("This process is already timing a function. Call bench and compare one at a time.")
        stack.callback(_measuring.release)
        opened = stack.enter_context(on_gpu(gpu))
        device, lock, is_profiled = opened.device, opened.lock, _is_profiled()
        if lock:
            stack.enter_context(lock.held(alone=True))
        device.finish()
        before_batch = stack.enter_context(_interrupt_deferred())
        timer = _timer(gpu, TimerOptions("events" if is_profiled else "cupti", l2))
        jobs = [Job(_joined(function, device), restores=(), launches=None) for function in functions]
        warnings = list(timer.warnings(own_processes=1))
        if is_profiled:
            warnings.append(_PROFILED)
        if lock and lock.trouble:
            warnings.append(lock.trouble)
        try:
            with timer.ready(jobs):
                yield Session(timer, jobs, device.info.name, tuple(warnings), before_batch)
        except NothingMeasuredError:
            raise HarnessError(
                f"A call launched nothing on GPU {gpu.index}, so there is nothing to time. Give a function that does "
                'the work at every call, with its data on the GPU. For another GPU, give device="cuda:N".'
            ) from None


@cache
def _opened(gpu: GpuFactory) -> OpenDevice:
    opened = gpu.open(lambda: print("Waiting for a harness command that is using the GPU.", file=sys.stderr))
    if isinstance(opened, NoDevice):
        raise NoGpuError(f"GPU {gpu.index} cannot be used: {opened.cause}")
    return opened


@cache
def _timer(gpu: GpuFactory, options: TimerOptions) -> Timer:
    """It lasts as long as the process, so its memory is allocated once, and CUPTI's callbacks stay valid."""
    timer = _opened(gpu).device.timer(options)
    assert timer is not None
    return timer


def _is_profiled() -> bool:
    """CUPTI serves one client at a time. Using it would leave torch.profiler without its kernels."""
    return bool(getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False))


def _joined(function: Function, device: Device) -> Function:
    """Work on any stream must neither start before the sample does, nor outlast it."""

    def launch() -> None:
        device.join_streams()
        function()
        device.join_streams()

    return launch
