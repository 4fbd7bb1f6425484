"""A launcher's kernels on the CPU device. Each is translated when it is first launched, as there may be hundreds."""

from dataclasses import replace

from harness.compiler import cache
from harness.compiler.binary import Binary, Launcher
from harness.device.cpu.program import CpuProgram, Runtime
from harness.device.protocol import Pause


class Kernels:
    """They share the device variables."""

    def __init__(self, runtime: Runtime, binary: Binary, own_work: Pause) -> None:
        self._runtime, self._binary, self._own_work = runtime, binary, own_work
        self._programs: dict[tuple[str, ...], CpuProgram] = {}

    def program(self, name: str | None) -> CpuProgram:
        """The one that has this kernel. For None, any: they all have the variables."""
        launcher, kernels = self._binary.launcher, self._binary.kernels
        assert launcher is not None
        first = next(iter(self._programs.values()), None)
        if first and name is None:
            return first
        names: tuple[str, ...] = (name,) if name else ()
        if name and ".callprototype" in launcher.ptx:  # one kernel may call a function whose address another has taken
            names = tuple(kernels)
        if names not in self._programs:
            with self._own_work():
                translated = self._translated(launcher, [kernels[each].symbol for each in names])
                self._programs[names] = CpuProgram(self._runtime, replace(translated, kernels=kernels), beside=first)
        return self._programs[names]

    def _translated(self, launcher: Launcher, symbols: list[str]) -> Binary:
        compiler = self._runtime.compiler
        key = "launcher", compiler.identity, launcher.ptx, launcher.files, symbols
        if (binary := cache.load(key)) is None:
            cache.store(key, binary := compiler.translate_source(launcher.ptx, symbols, launcher.files))
        return binary
