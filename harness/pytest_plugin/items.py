"""The collector and the tests of the pytest plugin."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import gpus
from harness.api import Printer
from harness.errors import HarnessError, NoCellsError
from harness.options import Options
from harness.report.summary import known_reasons, known_text, unchecked_remedy
from harness.results import CellKey, CellResult, Outcome, Reason, Run
from harness.settings import load_settings
from harness.suite.cells import Cell, expand
from harness.suite.load import load_suite
from harness.suite.scope import NeedsInputsError, Scope


def _may_exist(cell: Cell) -> bool:
    """The device is not known while tests are collected, so a `where` that may depend on it is left for later."""
    variant = cell.variant
    if variant.where and any("gpu." in expr.text for expr in (variant.where, *variant.let.values())):
        return True
    try:
        return Scope(cell, gpus.table()["H100"]).exists()
    except NeedsInputsError:
        return True


def _test_name(cell: Cell) -> str:
    """Of the characters that pytest's -k takes, which = is not among."""
    axes = "-".join(f"{name}:{value}" for name, value in (cell.params | cell.case).items())
    return re.sub(r"::|[^\w:+.\[\]-]+", "_", f"{cell.variant.name}[{axes}]" if axes else cell.variant.name)


class SuiteFile(pytest.File):
    """Its selected cells run together, when the first of them is due, so they share a worker and their references."""

    def collect(self) -> Iterator["CellTest"]:
        self._sweep = self.config.getoption("--harness-sweep")
        try:
            self._suite = load_suite(self.path)
            self._every = expand(self._suite, sweep=self._sweep)
            cells = list(filter(_may_exist, self._every))
        except HarnessError as error:
            raise self.CollectError(str(error)) from None
        self._collected = {cell.key for cell in cells}
        self._answers: dict[CellKey, Run | HarnessError | None] = {}
        self.results: dict[CellKey, CellResult] = {}
        seen: Counter[str] = Counter()
        for cell in cells:
            name = _test_name(cell)
            seen[name] += 1
            test = CellTest.from_parent(self, name=name if seen[name] == 1 else f"{name}-{seen[name]}", cell=cell)
            if cell.check:
                test.add_marker("harness_check")
            if cell.bench:
                test.add_marker("harness_bench")
            yield test

    def answer(self, cell: Cell) -> Run | HarnessError | None:
        """The run that the cell was part of. None if `where` left that run no cell."""
        if cell.key in self._answers:
            return self._answers[cell.key]
        selected = [test.cell for test in self.session.items if isinstance(test, CellTest) and test.parent is self]
        if not hasattr(self.config, "workerinput"):
            self._run([cell, *selected])
            return self._answers[cell.key]
        # A worker of pytest-xdist knows all the tests, but not which of them will be its own.
        self._run([cell])
        done = self._answers[cell.key]
        if isinstance(done, Run) and done.unchecked_variants:  # only the variant's other cells can tell
            self._run([each for each in selected if each.variant.name == cell.variant.name])
        return self._answers[cell.key]

    def _run(self, cells: list[Cell]) -> None:
        from harness.pipeline.run import run_suites

        planted = {cell.variant.name for cell in cells if cell.variant.expect}  # which are judged as a whole
        keys = {cell.key for cell in cells} | {cell.key for cell in self._every if cell.variant.name in planted}
        device, only_gpu = self.config.getoption("--harness-device"), self.config.getoption("--harness-only-gpu")
        options = Options(device, sweep=self._sweep, only_gpu=only_gpu)
        is_whole = keys >= self._collected
        try:
            here, root = self.config.invocation_params.dir, self.config.rootpath
            settings = load_settings(here if here.is_relative_to(root) else root)
            done = run_suites([self._suite], options, settings, Printer(), only=None if is_whole else keys)
        except HarnessError as error:
            self._answers |= dict.fromkeys(keys, None if isinstance(error, NoCellsError) else error)
            return
        if done.interrupted:
            raise KeyboardInterrupt
        self._answers |= dict.fromkeys(keys, done)
        self.results |= {result.key: result for result in done.cells}
        if is_whole:  # or each test of a run under pytest-xdist would repeat them
            for warning in done.warnings:
                warnings.warn_explicit(warning, UserWarning, str(self.path), 1)


def _trouble(key: CellKey, result: CellResult | None, done: Run) -> str | None:
    """Why the cell's test fails. What could not be checked must not look like a pass or a skip."""
    if result and result.outcome is not Outcome.PASSED and result.reason is not Reason.UNSUPPORTED:
        return f"{result.reason}: {result.message}\nReplay: {result.replay}"
    for fit in done.targets:
        is_troubled = fit.reason not in (None, Reason.UNSUPPORTED)
        if is_troubled and CellKey.of(fit.suite, fit.variant, fit.params, fit.case) == key:
            return f"{fit.reason}: For {fit.target}: {fit.message}"
    if done.gaps:
        return "\n".join(done.gaps)
    if result and result.reason and any(cells[0].variant == key.variant for cells in done.unchecked_variants):
        return f"{result.message}\n{unchecked_remedy(done)}"
    return None


class CellTest(pytest.Item):
    def __init__(self, *, cell: Cell, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell = cell

    def runtest(self) -> None:
        assert isinstance(self.parent, SuiteFile)
        done, key = self.parent.answer(self.cell), self.cell.key
        if isinstance(done, HarnessError):
            pytest.fail(str(done), pytrace=False)
        result = self.parent.results.get(key)
        if done and (trouble := _trouble(key, result, done)):
            pytest.fail(trouble, pytrace=False)
        if result is None:
            pytest.skip("It does not run on this device: bench cases need a GPU, and where: may exclude it.")
        if result.reason:
            pytest.skip(result.message)
        if result.time:
            self.user_properties.append(("median_seconds", result.time.median))
        if result.known_faults:
            pytest.xfail(f"{', '.join(known_reasons(result))}: {known_text(result.known_faults)}")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.cell.variant.place.line - 1, str(self.cell)
