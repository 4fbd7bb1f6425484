"""--save-mismatches, of `run` and `gate`."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.cli.outputs import require_writable
from harness.errors import HarnessError, shown
from harness.text import counted, listed, printable

if TYPE_CHECKING:
    from harness.options import Options
    from harness.results import CellResult, Run

_FLAG = "--save-mismatches"


@dataclass(frozen=True)
class MismatchFolder:
    path: Path | None  # None without the flag

    @staticmethod
    def checked(path: Path | None, *, is_one_run: bool) -> "MismatchFolder":
        if path and not is_one_run:
            raise HarnessError(f"{_FLAG} takes one device and one commit. Add it to the command that replays a cell.")
        require_writable(_FLAG, path, folder=True)
        return MismatchFolder(path)

    def run(self, work: "Callable[[Options], Run]", options: "Options") -> "Run":
        if self.path is None:
            return work(options)
        from harness.pipeline.mismatches import with_mismatches

        return with_mismatches(work, options)

    def save(self, run: "Run") -> list[str]:
        """Returns what to tell the user."""
        if self.path is None:
            return []
        try:
            paths = [_save(cell, self.path) for cell in run.cells if cell.mismatch]
        except OSError as error:
            raise HarnessError(f"{_FLAG} {self.path} cannot be written: {error.strerror}.") from None
        if not paths:
            return [f"{_FLAG} had no wrong result to save."]
        return [printable(f"Saved the arrays of {counted(len(paths), 'wrong cell')}: {listed(map(shown, paths))}.")]


def _save(cell: "CellResult", folder: Path) -> Path:
    """Under a name that nothing has yet."""
    import numpy as np

    from harness.history.records import safe_name

    axes = [f"{name}_{value}" for name, value in (cell.params | cell.case).items()]
    stem = safe_name("-".join([cell.suite, cell.variant, *axes]))
    arrays: dict[str, Any] = {
        f"{part}.{name}": values for part, named in vars(cell.mismatch).items() for name, values in named.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        path = folder / (f"{stem}.npz" if number == 1 else f"{stem}.{number}.npz")
        try:
            file = path.open("xb")
        except FileExistsError:
            continue
        break
    try:
        with file:
            np.savez(file, **arrays)
    except BaseException:
        path.unlink()
        raise
    return path
