"""Which suite files a command line means."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.errors import HarnessError, shown, suggest
from harness.suite.load import load_suite
from harness.suite.marks import UnfilledError
from harness.suite.model import Suite


class NoSuchSuiteError(HarnessError):
    pass


def bundled() -> Path:
    """The bundled suites: data of the installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    installed = package / "bundled" / "suites"
    return installed if installed.is_dir() else package.parent / "suites"


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def suites_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_yaml(path))


def find_suites(names: Sequence[Path]) -> list[Path]:
    """A name is a file, a folder of suites, or the name of a suite in the default folder or its examples."""
    default = Path("suites") if Path("suites").is_dir() else bundled()
    by_stem = {path.stem: path for folder in (default / "examples", default) for path in suites_in(folder)}
    paths = []
    for name in names or [default]:
        try:
            paths += _meant_by(name, by_stem)
        except OSError as error:
            raise HarnessError(f"{name}: cannot be read: {error.strerror}. Check the path.") from None
    return list({os.path.realpath(path): path for path in paths}.values())


def _meant_by(name: Path, by_stem: dict[str, Path]) -> list[Path]:
    if name.is_dir() and (found := suites_in(name)):
        return found
    if name.is_file():
        return [name]
    if str(name) in by_stem:
        return [by_stem[str(name)]]
    if name.is_dir():
        raise HarnessError(f"{shown(name)} holds no .yaml file. Name a suite, or a folder of suites.")
    if name.is_symlink():
        raise HarnessError(f"{shown(name)} is a link to {name.readlink()}, which leads to no file. Mend the link.")
    nearby = [str(path) for path in suites_in(name.parent)] or list(by_stem)
    raise NoSuchSuiteError(f"{name}: no such suite. {suggest(str(name), nearby)}")


def load_suites(names: Sequence[Path]) -> list[Suite]:
    """Load the suites. What is left to fill in is reported for all of them at once."""
    suites = []
    marks: list[str] = []
    for path in find_suites(names):
        try:
            suites.append(load_suite(path))
        except UnfilledError as error:
            marks += error.marks
    if marks:
        raise UnfilledError(marks)
    return named_apart(suites)


def named_apart(loaded: Iterable[Suite]) -> list[Suite]:
    suites: dict[str, Suite] = {}
    for suite in loaded:
        if other := suites.get(suite.name):
            raise HarnessError(
                f'{shown(suite.path)} and {shown(other.path)} are both called "{suite.name}", so their results '
                "would mix. Give one of them another name: key."
            )
        suites[suite.name] = suite
    return list(suites.values())
