"""The process that holds one job on one slot, from its first share to its last.

It does what the parent process of a local command does, and keeps its worker, so that torch is imported once. Being a
process, it has a working directory and a GPU of its own, and can be stopped in the middle of a share.
"""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from multiprocessing.connection import Connection
from pathlib import Path

from harness.cluster.bundle import pack_answer, unpack
from harness.device.discovery import LocalGpu
from harness.errors import HarnessError, NoAnswerError
from harness.options import Listener
from harness.pipeline.built import open_builder
from harness.pipeline.context import open_context
from harness.processes import end_with_parent
from harness.redaction import redact
from harness.tokens import without_tokens

_BOOT = "import sys; sys.path[:] = sys.argv[6:]; from harness.cluster.job_process import main; main(*sys.argv[1:6])"


class Status(Enum):
    DONE = auto()
    WRONG = auto()  # a suite is wrong, and would be on any slot
    UNFIT = auto()  # this slot cannot do the job, but another may
    BUSY = auto()  # with the job of another command
    LOST = auto()  # the share may be at fault, or the machine


@dataclass(frozen=True)
class Answer:
    status: Status
    data: bytes = b""
    message: str = ""


class JobProcess:
    def __init__(self, gpu: LocalGpu, slot: str, bundle: bytes) -> None:
        """`slot` is the name that its findings give the GPU. It lives no longer than the thread that starts it."""
        self._folder = Path(tempfile.mkdtemp(prefix="harness-job-")).resolve()  # whichever side lives deletes it
        ours, theirs = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), str(os.getpid()), gpu.device, slot, str(self._folder)]
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *arguments, *(str(Path(entry).absolute()) for entry in sys.path)],
                env=without_tokens(os.environ) | {"CUDA_VISIBLE_DEVICES": gpu.visible},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        with contextlib.suppress(OSError):  # a dead process is noticed when its answer is awaited
            self._connection.send_bytes(bundle)

    def ask(self, share: bytes, tell: Callable[[str, str], None], is_wanted: Callable[[], bool]) -> Answer:
        """`tell` gets "working" or "printed", and a text."""
        try:
            self._connection.send_bytes(share)
            while is_wanted():
                if self._connection.poll(0.2):
                    if isinstance(message := self._connection.recv(), Answer):
                        return message
                    tell(*message)
        except (EOFError, OSError):
            self.close()
            return Answer(Status.LOST, message=f"its process ended with status {self._process.returncode}")
        return Answer(Status.LOST, message="it was stopped")

    def close(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


class _Relay(Listener):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def working(self, activity: str, done: int) -> None:
        self._connection.send(("working", activity))

    def printed(self, text: str) -> None:
        self._connection.send(("printed", text))


def _serve(connection: Connection, device: str, slot: str, folder: Path) -> None:
    bundle, share = connection.recv_bytes(), connection.recv_bytes()
    is_open = False
    try:
        job, top = unpack(bundle, folder)
        del bundle
        with (
            open_context(replace(job.options, device=device), job.settings, _Relay(connection), slot) as context,
            open_builder(context, job.settings) as builder,
        ):
            is_open = True
            while True:
                answer = job.answer(pickle.loads(share), context, builder)
                connection.send(Answer(Status.DONE, pack_answer(answer, top)))
                share = connection.recv_bytes()
    except HarnessError as error:
        status = Status.UNFIT if isinstance(error, NoAnswerError) else Status.WRONG
        connection.send(Answer(status, message=redact(str(error).replace(str(folder), ""))))
    except Exception as error:  # a full disk, say
        connection.send(Answer(Status.LOST if is_open else Status.UNFIT, message=redact(repr(error))))


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the cleaning up short
    raise KeyboardInterrupt


def main(descriptor: str, parent: str, device: str, slot: str, folder: str) -> None:
    try:
        signal.signal(signal.SIGTERM, _stop)
        end_with_parent(signal.SIGTERM)
        if int(parent) == os.getppid():
            os.set_inheritable(int(descriptor), False)
            _serve(Connection(int(descriptor)), device, slot, Path(folder))
    except (KeyboardInterrupt, OSError):
        pass  # the slot has stopped it, or has gone
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        shutil.rmtree(folder, ignore_errors=True)
