"""Which process runs each function of the user's."""

from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

from harness.check.usercode import UserCode, Watchdog
from harness.reads import Reads
from harness.results import Reason
from harness.suite.model import Function
from harness.worker import tree as trees
from harness.worker.messages import MOST_USER_PROCESSES, Home
from harness.worker.user_process import UserProcess
from harness.worker.user_server import UserServer


class RoutedCode(UserCode):
    """The references and inputs functions of the worker's home run here, and any others in user processes.

    A worker that was given no home, such as a sanitizer's, runs them all itself.
    """

    def __init__(self, watchdog: Watchdog, supervisor: Connection) -> None:
        super().__init__(watchdog)
        self._supervisor = supervisor
        self._home: Home | None = None
        self._processes: dict[object, UserProcess] = {}  # the most recently used comes last

    def settle(self, home: Home) -> None:
        self._home = home
        trees.enter(home.tree)
        self.built_paths = len(trees.built_paths(home.tree))

    def start(self, function: Function) -> UserProcess:
        return UserProcess(self._supervisor, function.tree)

    def process_of(self, function: Function, *, is_call: bool = True) -> UserProcess:
        """A function that is both a reference and a call has a process for each part."""
        key = function.tree, function.path, function.name, is_call
        self._processes[key] = process = self._processes.pop(key, None) or self.start(function)
        if len(self._processes) > MOST_USER_PROCESSES:
            del self._processes[next(iter(self._processes))]
        return process

    def forget_case(self) -> None:
        for process in self._processes.values():
            process.forget_case()

    def reads_of(self, function: Function, *, is_call: bool) -> Reads:
        """All that has been read so far in the process that runs this function."""
        if process := self._processes.get((function.tree, function.path, function.name, is_call)):
            return process.ask(UserServer.reads)
        return self.reads() | trees.sought_modules()

    def _is_local(self, function: Function) -> bool:
        return self._home is None or self._home.holds(function)

    def call(self, function: Function, timeout: float, arguments: Mapping[str, Any]) -> Any:
        if self._is_local(function):
            return super().call(function, timeout, arguments)
        return self.process_of(function, is_call=False).ask(UserServer.call, function, timeout, arguments)

    def load(self, function: Function, timeout: float, reason: Reason, *, fresh: bool = False) -> Callable[..., Any]:
        if self._is_local(function):
            return super().load(function, timeout, reason, fresh=fresh)
        self.process_of(function, is_call=False).ask(UserServer.load, function, timeout, reason)
        return lambda **arguments: self.call(function, timeout, arguments)
