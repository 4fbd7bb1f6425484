"""The processes that compile: each has a time limit, all can be stopped at once, and a crash is one cell's error."""

import contextlib
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from harness.compiler.nvrtc_server import Reply, Request
from harness.results import CellError, Reason

MOST_SECONDS = 1800  # for one compilation

_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; from harness.compiler.nvrtc_server import serve; "
    "serve(int(sys.argv[1]), sys.argv[2])"
)
# Its input closes when the harness ends, even by SIGKILL. It then kills its process group, and so a whole compiler.
_GUARD = ("/bin/sh", "-c", "read -r line; kill -s KILL 0")
# How g++, clang++ and nvcc say that a signal ended one of the programs that they run.
_PART_DIED = re.compile(
    r"^[\w.+-]+(?: error +)?: .*(?:signal terminated program|failed due to signal|died due to signal).*", re.M
)


class CompilerCrashError(CellError):
    """The compiler ended without a verdict on the source, so the kernel is not blamed."""

    def __init__(self, compiler: str, what_happened: str) -> None:
        super().__init__(
            Reason.HARNESS_ERROR,
            f"{compiler} {what_happened}. If that happens again, simplify the source or try another compiler version.",
        )


@dataclass(frozen=True)
class _Server:
    process: subprocess.Popen[bytes]
    channel: socket.socket
    log: IO[bytes]


class Processes:
    """Those of one compiler. Several threads may use it at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._guards: dict[subprocess.Popen[bytes], subprocess.Popen[bytes]] = {}  # of each process that is running
        self._idle: list[_Server] = []
        self._stopped = False

    def run(self, command: Sequence[str], folder: Path, changed: Mapping[str, str] | None = None) -> tuple[int, str]:
        """The exit status and the output of a program, which keeps its temporary files in `folder`."""
        name, environment = Path(command[0]).name, os.environ | {"LC_ALL": "C", "TMPDIR": str(folder)}
        environment.update(changed or {})
        with self._start(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
            try:
                output = process.communicate(timeout=MOST_SECONDS)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                raise _overran(name) from None
            finally:
                self._end(process)
        if process.returncode < 0:
            raise _died(name, process.returncode, "")
        if process.returncode and (line := _PART_DIED.search(output)):
            raise CompilerCrashError(name, f"crashed ({line[0].strip()})")
        return process.returncode, output

    def ask_nvrtc(self, library: Path, request: Request) -> Reply:
        """Compile in a process that is idle, or else in a new one. It is kept for the next request."""
        server = self._idle_server() or self._new_server(library)
        try:
            server.channel.settimeout(MOST_SECONDS)
            server.channel.sendall(pickle.dumps(request), socket.MSG_NOSIGNAL)
            with server.channel.makefile("rb") as file:
                reply: Reply = pickle.load(file)
        except TimeoutError:
            self._close(server)
            raise _overran("NVRTC") from None
        except (EOFError, OSError, pickle.UnpicklingError):
            status = server.process.wait()
            server.log.seek(0)
            printed = server.log.read().decode(errors="replace")
            self._close(server)
            raise _died("NVRTC", status, printed) from None
        self._keep(server)
        return reply

    def start_nvrtc(self, library: Path) -> None:
        """Start a process ahead of the first request, and do not wait for it."""
        self._keep(self._new_server(library))

    def stop(self) -> None:
        """End them all, and start no more."""
        with self._lock:
            self._stopped = True
            idle, self._idle = self._idle, []
            running = list(self._guards)
        for process in running:
            self._end(process)
        for server in idle:
            self._close(server)

    def _start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """In a process group of its own, which Ctrl-C does not reach, and which a guard leads."""
        with self._lock, contextlib.ExitStack() as on_failure:
            if self._stopped:
                raise InterruptedError("the compilers have been stopped")
            guard = on_failure.enter_context(subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0))
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, process_group=guard.pid, **options
            )
            on_failure.pop_all()
            self._guards[process] = guard
        return process

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        """Kill a process with all that it has started, unless another thread has."""
        with self._lock:
            guard = self._guards.pop(process, None)
        if guard:
            os.killpg(guard.pid, signal.SIGKILL)
            guard.communicate()
        process.wait()

    def _keep(self, server: _Server) -> None:
        with self._lock:
            if not self._stopped:
                self._idle.append(server)
                return
        self._close(server)

    def _idle_server(self) -> _Server | None:
        while True:
            with self._lock:
                server = self._idle.pop() if self._idle else None
            if server is None or server.process.poll() is None:
                return server
            self._close(server)

    def _new_server(self, library: Path) -> _Server:
        with contextlib.ExitStack() as on_failure:
            log = on_failure.enter_context(tempfile.TemporaryFile())
            ours, theirs = socket.socketpair()
            on_failure.enter_context(ours)
            with theirs:
                path = (str(Path(entry).absolute()) for entry in sys.path)
                command = [sys.executable, "-c", _BOOT, str(theirs.fileno()), str(library), *path]
                # NVRTC also looks for a quoted header in its working directory, where it must find none of the user's.
                process = self._start(command, pass_fds=[theirs.fileno()], stdout=log, cwd="/")
            on_failure.pop_all()
        return _Server(process, ours, log)

    def _close(self, server: _Server) -> None:
        self._end(server.process)
        server.channel.close()
        server.log.close()


def _overran(compiler: str) -> CompilerCrashError:
    return CompilerCrashError(compiler, f"did not finish within {MOST_SECONDS:g} s, and was stopped")


def _died(compiler: str, status: int, printed: str) -> CompilerCrashError:
    if status == -signal.SIGKILL:
        return CompilerCrashError(compiler, "was killed from outside, perhaps for lack of memory")
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    last_line = printed.strip().rpartition("\n")[2][:300]
    return CompilerCrashError(compiler, f"crashed ({cause}: {last_line})" if last_line else f"crashed ({cause})")
