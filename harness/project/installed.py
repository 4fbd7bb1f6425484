"""Which files belong to the machine: to the system, the toolkit or an installed library, and not to the project."""

import contextlib
import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Collection
from functools import cache, cached_property
from importlib.metadata import Distribution
from pathlib import Path, PurePosixPath

from harness.compiler import toolkit

_SITES = ("site-packages", "dist-packages")
_SYSTEM = re.compile(
    r"/(?:usr/(?:local/)?)?(?:include|lib\w*|s?bin|share|cuda[\d.-]*|\w+-linux-\w+)/"
    r"|/(?:etc|proc|sys|dev(?!/shm)|run|var/lib|nix/store|opt/(?:nvidia|rh))/"
)
_SHARED = ("/", "/usr", "/usr/local")  # these may hold sources too, as in /usr/src
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
SOURCE_FOLDERS = ("", "src", "python", "lib")
_PROJECT_NAME = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""")


def is_in_environment(file: Path) -> bool:
    """Whether it belongs to a Python environment or to the harness. Either may lie within a project's folder."""
    return any(part in _SITES for part in file.parts) or f"{file}/".startswith(_environment())


@cache
def _environment() -> tuple[str, ...]:
    """The harness, the standard library and Python's headers, as they are named and as they resolve."""
    folders = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")), *(top / "include" for top in _prefixes()))
    return tuple({f"{spelt}/" for folder in folders for spelt in (folder, folder.resolve())})


def belongs_to_machine(file: Path) -> bool:
    """For a file outside the project. The hidden folders of the user's home hold the settings and caches of tools."""
    is_hidden_in_home = str(file).startswith(os.path.realpath(os.path.expanduser("~")) + "/.")  # noqa: PTH111
    if _SYSTEM.match(str(file)) or is_hidden_in_home or is_in_environment(file):
        return True
    return any(file.is_relative_to(top) for top in (*_prefixes(), *_compilers()) if str(top) not in _SHARED)


@cache
def _prefixes() -> list[Path]:
    folders = (sys.prefix, sys.base_prefix, os.environ.get("CONDA_PREFIX"))
    return [Path(folder).resolve() for folder in folders if folder]


@cache
def _compilers() -> list[Path]:
    """The folders in which the CUDA toolkits and g++ are installed."""
    programs = (toolkit.find_nvcc(), shutil.which("g++"))
    roots = [Path(program).resolve().parent.parent for program in programs if program] + toolkit.system_toolkits()
    marks = ("include/cuda_runtime.h", "lib/gcc")
    return [root.resolve() for root in roots if any((root / mark).exists() for mark in marks)]


class InstalledCopies:
    """Tells the project's own files, as `pip install` or `make install` has copied them, from other libraries'."""

    def __init__(self, root: Path, names: Collection[str]) -> None:
        """`names` are those of the project's files, relative to `root`."""
        self._root, self._names = root, names
        self._distributed = cache(self._modules_of_own_distributions)

    def __contains__(self, file: Path) -> bool:
        for at, part in enumerate(file.parts[:-1]):
            if part in _SITES:
                module = file.parts[at + 1].partition(".")[0]
                return module in self._modules or module in self._distributed(Path(*file.parts[: at + 1]))
        return str(file).partition("/include/")[2] in self._headers

    @cached_property
    def _packaging(self) -> list[PurePosixPath]:
        """The files that say how to install the project. Deeper ones are those of libraries that it has vendored."""
        paths = (PurePosixPath(name) for name in self._names if name.endswith(_PACKAGING) and name.count("/") < 2)
        return [path for path in paths if path.name in _PACKAGING]

    @cached_property
    def _modules(self) -> set[str]:
        tops = {PurePosixPath(), *(path.parent for path in self._packaging)}
        folders = {top / inner for top in tops for inner in SOURCE_FOLDERS}
        packages = (PurePosixPath(name).parent for name in self._names if name.endswith("/__init__.py"))
        modules = (PurePosixPath(name) for name in self._names if name.startswith("src/") and name.endswith(".py"))
        return {path.stem for path in (*packages, *modules) if path.parent in folders}

    @cached_property
    def _headers(self) -> set[str]:
        """Only those in a folder, since many projects have a `math.h` or a `config.h` of their own."""
        inner = (name.removeprefix("include/") for name in self._names if name.startswith("include/"))
        return {name for name in inner if "/" in name}

    def _modules_of_own_distributions(self, site: Path) -> set[str]:
        """Those that have the project's name, or were installed from its folder. Extensions are found this way."""
        own = set()
        for path in self._packaging:
            with contextlib.suppress(OSError):
                if named := _PROJECT_NAME.search((self._root / path).read_text(errors="replace")):
                    own.add(_normalized(named[1]))
        modules: set[str] = set()
        for folder in site.glob("*.*-info"):
            distribution = Distribution.at(folder)
            origin = json.loads(distribution.read_text("direct_url.json") or "{}")
            if origin.get("dir_info", {}).get("editable"):  # it has installed only a pointer to the project
                continue
            is_from_here = f"{origin.get('url')}/".startswith(f"{self._root.as_uri()}/")
            if is_from_here or _normalized(folder.stem.partition("-")[0]) in own:
                modules.update(file.parts[0].partition(".")[0] for file in distribution.files or ())
                modules.update((distribution.read_text("top_level.txt") or "").split())
        return modules - {"", "__pycache__"}


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
