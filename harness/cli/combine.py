"""`harness combine`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import flags
from harness.cli.output_kinds import Kind
from harness.cli.outputs import Outputs, announce
from harness.errors import HarnessError, shown


def combine(
    files: Annotated[list[Path], Argument(metavar="RUN.json...", help="From harness gate --json, or folders of them.")],
    gpus: Annotated[
        str | None,
        Option("--gpus", "--require", metavar="MODEL,...", help="Required models. Default: the setting gpus."),
    ] = None,
    no_bench: Annotated[bool, Option("--no-bench", help="Take runs that judged correctness alone as enough.")] = False,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    junit: flags.Junit = None,
) -> None:
    """Make one merge decision from the gate runs of several GPUs."""
    from harness.history.runfile import read_run
    from harness.report.junit import junit_of_several
    from harness.report.verdicts import decision_json
    from harness.verdict import combination

    required = flags.settings_here().required if gpus is None else [name.strip() for name in gpus.split(",") if name]
    Outputs(json, markdown, junit).require_replaceable(Kind.DECISION)
    paths = []
    for given in files:
        paths += sorted(given.rglob("*.json")) if given.is_dir() else [given]
    runs = []
    for path in paths:
        run = read_run(path)
        if run.base is None:
            raise HarnessError(f"{shown(path)} is from harness run, and has no verdicts. Give one from harness gate.")
        runs.append(run)
    found = combination.combine(runs, required, needs_timing=not no_bench)
    others = [(json, lambda: decision_json(found)), (junit, lambda: junit_of_several(found.runs, found.objections))]
    announce(found, found.exit_code, markdown, others)
    raise typer.Exit(found.exit_code)
