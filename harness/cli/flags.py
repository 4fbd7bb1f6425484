"""The flags that several commands have."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from harness.gpus import Gpu
    from harness.settings import Settings


class TimerName(StrEnum):
    CUPTI = "cupti"
    EVENTS = "events"


class L2State(StrEnum):
    COLD = "cold"
    WARM = "warm"


Suites = Annotated[
    list[Path] | None,
    Argument(metavar="[SUITE]...", help="Files or folders. Default: suites/ here, else the bundled ones."),
]
OneDevice = Annotated[str, Option(metavar="auto|cpu|cuda|cuda:N", help="auto takes a GPU if there is one.")]
Select = Annotated[str | None, Option("-k", metavar="EXPR", help='Select cells: "unrolled and n > 1000".')]
Sweep = Annotated[bool, Option("--sweep", help="Add the wider tuning values under sweep:.")]
Targets = Annotated[str | None, Option(metavar="GPU,...", help="Compile for these GPUs: T4,H100.")]
Timer = Annotated[TimerName, Option(help="CUPTI falls back on events where it cannot be used.")]
L2 = Annotated[L2State, Option("--l2", help="The state of the L2 cache at the start of a sample.")]
Json = Annotated[Path | None, Option(metavar="FILE", help="Write all that was found, as JSON.")]
Markdown = Annotated[Path | None, Option(metavar="FILE", help="Write a Markdown report.")]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")]
Results = Annotated[Path | None, Option(metavar="DIR", help="The results folder. Default: results/.")]
Commit = Annotated[str | None, Option(metavar="HASH", help="The commit of an exported tree with no .git.")]
Threshold = Annotated[str | None, Option(metavar="2%", help="The smallest slowdown that matters, for every suite.")]


def settings_here(results: Path | None = None) -> "Settings":
    from harness.settings import load_settings

    settings = load_settings(Path.cwd())
    return replace(settings, results=results.absolute()) if results else settings


def target_gpus(targets: str | None) -> "tuple[Gpu, ...] | None":
    from harness import gpus
    from harness.errors import Place

    return tuple(gpus.named(name, Place("--targets")) for name in targets.split(",")) if targets else None


def fraction(threshold: str | None) -> float | None:
    from harness.errors import Place
    from harness.settings import read_percentage

    return None if threshold is None else read_percentage(threshold, Place("--threshold"))
