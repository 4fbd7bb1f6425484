"""What a suite's Python was seen to read, kept on disk for as long as it would read the same again."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import harness
from harness.compiler import cache as disk_cache
from harness.files import file_digest
from harness.pipeline.invocations import Invocation, Observation
from harness.pipeline.machine import Machine
from harness.project.tree_files import TreeFiles, as_in_working_tree, content_digest
from harness.reads import LINKS, Read, Use

# The environment variables that a shell, a scheduler or a CI runner sets anew for each command.
_BOOKKEEPING = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|COLUMNS|LINES|INVOCATION_ID|JOURNAL_STREAM|DESCRIPTION"
    r"|(?:GITHUB|RUNNER|ACTIONS|CI|GITLAB|SLURM|SSH|TMUX|XDG_SESSION)_\w+"
)


class CacheEntry:
    """For some invocations of one suite. It has an observation for each of their functions, in order."""

    def __init__(
        self, wanted: Sequence[Invocation], earlier: Sequence[Observation], files: TreeFiles, machine: Machine
    ) -> None:
        """The key has all that has a say in what they read, apart from what they read."""
        self._files = files
        named = {path for each in wanted for path in (each.cell.path.resolve(), each.function.path)}
        places = as_in_working_tree((Read(Use.EXISTENCE, str(path)) for path in named), files.tree)
        self._key = (
            _release(),
            sorted(map(files.portable, places)),
            content_digest(wanted[0].cell.path),
            [(each.cell.key, each.role, each.may_fail) for each in wanted],
            (machine.info.kind, machine.gpu.name, sys.executable, _search_path(files.home)),
            sorted(item for item in os.environ.items() if not _BOOKKEEPING.fullmatch(item[0])),
            self._states(earlier) if earlier else None,
        )

    def load(self) -> list[Observation] | None:
        if (entry := disk_cache.load_bytes(self._key)) is None:
            return None
        states, listed = json.loads(entry)
        found = [Observation(set(map(self._files.parsed, reads)), when_called) for reads, when_called in listed]
        return found if states == self._states(found) else None

    def store(self, found: Sequence[Observation]) -> None:
        listed = [(sorted(map(self._files.portable, each.reads)), each.reads_when_called) for each in found]
        disk_cache.store_bytes(self._key, json.dumps([self._states(found), listed]).encode())

    def _states(self, found: Sequence[Observation]) -> str:
        """Native code that looks for a file in vain leaves no trace, so the names of what it may look for count too.

        A library may look for data. Native code that is the project's, or that reads its files, may look for anything.
        """
        files, reads = self._files, {read for each in found for read in each.reads}
        states = sorted((files.portable(read), ascii(files.state(read))) for read in reads)
        names = files.names if LINKS in reads else files.names_of_data
        return hashlib.sha256(ascii((states, names)).encode()).hexdigest()


def _search_path(home: Path) -> list[tuple[str, float]]:
    """Where Python finds modules. Installing a library changes the time of its folder."""
    folders = [path for path in map(Path, sys.path) if path.is_dir()]
    return [
        (str(path).removeprefix(str(home)), path.stat().st_mtime if path.name.endswith("-packages") else 0)
        for path in folders
    ]


@cache
def _release() -> str:
    package = Path(harness.__file__).parent
    observing = (package / "pipeline" / name for name in ("observe.py", "invocations.py"))
    return disk_cache.fingerprint(package / "check", package / "worker") + "".join(map(file_digest, observing))
