"""Making Triton and CuPy see a GPU, at the moment at which the user's Python imports one of them.

A call that imports neither sees none, so that torch and `torch.compile` run their own code for the CPU.
"""

import builtins
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from harness.device.cpu.launchers.launcher import LIBRARIES, Launcher, package_of
from harness.results import CellError, Reason

_ADAPTERS = {"triton": "triton_driver", "cupy": "cupy_module"}


class Imports:
    """A process has one. A finder would not do, as it hears of the first import only, and that may be torch's own."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self.used: set[str] = set()  # with any that is not installed
        self._installed: set[str] = set()
        self._import: Callable[..., ModuleType] = builtins.__import__
        os.environ.setdefault("CUPY_CACHE_DIR", str(launcher.scratch))  # its import fails if home is read-only
        builtins.__import__ = self._on_import

    def _on_import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        package = name.partition(".")[0]
        if package in _ADAPTERS and not level and globals and package_of(globals) not in LIBRARIES:
            self.use([package])
        return self._import(name, globals, locals, fromlist, level)

    def use(self, packages: Iterable[str]) -> None:
        for package in sorted(_ADAPTERS.keys() & set(packages)):
            self.used.add(package)
            self._install("torch_cuda", "torch")
            if package in sys.modules or importlib.util.find_spec(package):
                self._install(_ADAPTERS[package], package)

    def _install(self, adapter: str, package: str) -> None:
        if adapter in self._installed:
            return
        self._installed.add(adapter)  # already, as the package's own modules import it too
        try:
            with self._launcher.own_work():
                importlib.import_module(f"{__package__}.{adapter}").install(self._launcher)
        except (ImportError, AttributeError, OSError) as error:
            self._installed.remove(adapter)
            message = f"The CPU device cannot use the {package} that is installed ({error}). Upgrade it, or use a GPU."
            raise self._launcher.fail(CellError(Reason.UNSUPPORTED, message)) from None
