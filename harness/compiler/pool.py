"""Compiling in the background, each distinct thing once."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness.compiler import cache, dependencies
from harness.compiler.binary import Binary, Unit
from harness.compiler.nvrtc import MissingCompilerError
from harness.compiler.sources import FILE_OPTIONS, MissingHeaderError, Sources, snapshot, with_named_headers
from harness.results import CellError, Reason

_STEP_SECONDS = 0.1
_Result = TypeVar("_Result")


class Compiler(Protocol):
    name: str

    def identity(self, unit: Unit, sources: Sources) -> object: ...

    def other_files(self, unit: Unit, sources: Sources, cc: int) -> frozenset[Path]:
        """What it would read besides the snapshot, and `identity` does not cover."""

    def compile(self, unit: Unit, sources: Sources, cc: int) -> Binary: ...


class _Compilation(Future[_Result]):
    def result(self, timeout: float | None = None) -> _Result:
        """Waits in short steps. A signal that another thread happens to take would not end one long wait."""
        while timeout is None and not self.done():
            wait([self], _STEP_SECONDS)
        return super().result(timeout)


class Pool:
    """Threads that compile in the order of asking. Each waits for a compiler's process, which that compiler can stop.

    They are daemons, so that Ctrl-C ends the command even while one of them parses a long source.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._futures: dict[object, Future[Binary]] = {}
        self._sources: dict[object, Sources] = {}
        self._others: dict[object, frozenset[Path]] = {}  # by snapshot, so the two sides of a gate ask once
        self._read: dict[object, frozenset[Path]] = {}
        self._hits: list[bool] = []
        cores = min(32, len(os.sched_getaffinity(0)))
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(cores)]
        for thread in self._threads:
            thread.start()

    @property
    def compiled(self) -> int:
        return self._hits.count(False)

    @property
    def cached(self) -> int:
        return self._hits.count(True)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()

    def close(self) -> None:
        for future in self._futures.values():
            future.cancel()
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join(0.01)

    def snapshot(self, source: Path, include: tuple[Path, ...], options: tuple[str, ...]) -> Sources:
        """Each is taken once. Raises OSError if a file cannot be read."""
        key = source, include, tuple(option for option in options if option.startswith(FILE_OPTIONS))
        if key not in self._sources:
            self._sources[key] = snapshot(*key)
        return self._sources[key]

    def sources(self, unit: Unit) -> Sources:
        try:
            return self.snapshot(unit.source, unit.include, unit.options)
        except OSError as error:
            raise CellError(Reason.COMPILE_ERROR, f"{error.filename} cannot be read: {error.strerror}.") from None

    def compile(self, compiler: Compiler, unit: Unit, cc: int) -> Future[Binary]:
        """Start compiling a unit, unless it has been started. The future raises CellError if it does not compile."""
        if (compiler, unit, cc) not in self._futures:
            try:
                sources = self.sources(unit)
            except CellError as error:
                unreadable: Future[Binary] = Future()
                unreadable.set_exception(error)
                return unreadable
            attempt = partial(self._attempt, compiler, compiler.identity(unit, sources), unit, cc)
            self._futures[compiler, unit, cc] = self._start(partial(with_named_headers, sources, attempt))
        return self._futures[compiler, unit, cc]

    def files_read(self, compiler: Compiler, units: Collection[tuple[Unit, int]]) -> set[Path]:
        """All that the compiler reads for these units, each with its architecture, as far as it gets.

        It compiles only those in which a macro names a header.
        """
        files: set[Path] = set()
        pending: list[Future[Any]] = []
        for unit, cc in units:
            with contextlib.suppress(CellError):
                sources = self.sources(unit)
                files.update(sources.files)
                if sources.search:
                    pending.append(self.compile(compiler, unit, cc))
                elif (compiler, unit, cc) not in self._read:
                    pending.append(self._start(partial(self._other_files, compiler, unit, sources, cc)))
        for future in pending:
            with contextlib.suppress(CellError):
                future.result()
        return files.union(*(self._read.get((compiler, unit, cc), ()) for unit, cc in units))

    def submit(self, key: object, build: Callable[[], Binary]) -> Future[Binary]:
        """Build a binary, or take it from the cache."""
        return self._start(partial(self._cached, lambda: key, build))

    def _attempt(self, compiler: Compiler, identity: object, unit: Unit, cc: int, sources: Sources) -> Binary:
        """The cache also knows which header a snapshot lacks, so that no compiler has to find that out again."""
        self._read[compiler, unit, cc] = frozenset(sources.files)
        request = identity, sources.content, unit.options, unit.kernels, unit.entries, cc
        others = self._other_files(compiler, unit, sources, cc)

        def key(kind: str) -> object:
            digest = None if sources.tests_macro else dependencies.digest(others)
            return digest and (kind, request, digest)

        if sources.search and (name := cache.load_bytes(key("missing header"))):
            raise MissingHeaderError(name.decode())
        try:
            return self._cached(partial(key, "binary"), lambda: compiler.compile(unit, sources, cc))
        except MissingHeaderError as missing:
            if lacks := key("missing header"):
                cache.store_bytes(lacks, missing.name.encode())
            raise

    def _other_files(self, compiler: Compiler, unit: Unit, sources: Sources, cc: int) -> frozenset[Path]:
        request = compiler, sources.content, tuple(sources.search_options), unit.options, cc
        if request not in self._others:
            self._others[request] = compiler.other_files(unit, sources, cc)
        self._read[compiler, unit, cc] = self._others[request].union(sources.files)
        return self._others[request]

    def _cached(self, key: Callable[[], object], build: Callable[[], Binary]) -> Binary:
        """The key is taken again after the build, as a file may be saved meanwhile. With none, nothing is cached."""
        before = key()
        if before and (binary := cache.load(before)) and dependencies.are_unchanged(binary.system_headers):
            self._hits.append(True)
            return binary
        binary = build()
        self._hits.append(False)
        if before and key() == before:
            cache.store(before, binary)
        return binary

    def _start(self, work: Callable[[], _Result]) -> Future[_Result]:
        future = _Compilation[_Result]()

        def job() -> None:
            if not future.set_running_or_notify_cancel():
                return
            try:
                future.set_result(work())
            except (CellError, MissingCompilerError) as error:
                future.set_exception(error)
            except Exception as error:  # a full disk, say
                future.set_exception(CellError(Reason.HARNESS_ERROR, f"The compiler could not be run: {error!r}"))

        self._jobs.put(job)
        return future
