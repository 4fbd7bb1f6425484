"""Which suite files a command line means."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.errors import HarnessError, shown, suggest
from harness.suite.load import load_suite
from harness.suite.model import Suite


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
        if name.is_dir() and (found := suites_in(name)):
            paths += found
        elif name.is_dir() and str(name) not in by_stem:
            raise HarnessError(f"{shown(name)} holds no .yaml file. Name a suite, or a folder of suites.")
        elif name.is_file():
            paths.append(name)
        elif str(name) in by_stem:
            paths.append(by_stem[str(name)])
        else:
            nearby = [str(path) for path in suites_in(name.parent)] or list(by_stem)
            raise HarnessError(f"{name}: no such suite. {suggest(str(name), nearby)}")
    return list({path.resolve(): path for path in paths}.values())


def load_suites(names: Sequence[Path]) -> list[Suite]:
    return named_apart(map(load_suite, find_suites(names)))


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
