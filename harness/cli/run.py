"""`harness run`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harness.cli import fleet_flags as flags
from harness.cli.outputs import require_writable, write_output


class Timer(StrEnum):
    CUPTI = "cupti"
    EVENTS = "events"


class L2(StrEnum):
    COLD = "cold"
    WARM = "warm"


def run(
    suites: Annotated[
        list[Path] | None,
        Argument(metavar="[SUITE]...", help="Files or folders. Default: suites/ here, else the bundled ones."),
    ] = None,
    device: flags.Device = "auto",
    select: Annotated[str | None, Option("-k", metavar="EXPR", help='Select cells: "unrolled and n > 1000".')] = None,
    sweep: Annotated[bool, Option("--sweep", help="Add the wider tuning values under sweep:.")] = False,
    no_bench: Annotated[bool, Option("--no-bench", help="Run the check cases only, and time nothing.")] = False,
    sanitize: Annotated[bool, Option("--sanitize", help="Also replay cells under compute-sanitizer.")] = False,
    targets: Annotated[str | None, Option(metavar="GPU,...", help="Compile for these GPUs: T4,H100.")] = None,
    timer: Annotated[Timer, Option(help="CUPTI falls back on events where it cannot be used.")] = Timer.CUPTI,
    l2: Annotated[L2, Option("--l2", help="The state of the L2 cache at the start of a sample.")] = L2.COLD,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the run, with its raw samples.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write a Markdown report.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    results: Annotated[Path | None, Option(metavar="DIR", help="The results folder. Default: results/.")] = None,
    no_record: Annotated[bool, Option("--no-record", help="Leave the results folder alone.")] = False,
    commit: Annotated[str | None, Option(metavar="HASH", help="The commit of an exported tree with no .git.")] = None,
    cluster: flags.Cluster = None,
    models: flags.Gpus = None,
    wait: flags.Wait = flags.DEFAULT_WAIT,
    tls: flags.Tls = None,
    insecure: flags.Insecure = False,
    no_resume: flags.NoResume = False,
) -> None:
    """Compile, check, time and record kernel suites."""
    from harness import gpus
    from harness.errors import Place
    from harness.settings import load_settings
    from harness.suite.find import load_suites

    fleet = flags.fleet_request(device, cluster, models, wait, tls, insecure, no_resume)
    settings = load_settings(Path.cwd())
    settings = replace(settings, results=results.absolute()) if results else settings
    chosen = tuple(gpus.named(name, Place("--targets")) for name in targets.split(",")) if targets else None
    loaded = load_suites(suites or [])
    for flag, path in (("--json", json), ("--markdown", markdown), ("--junit", junit)):
        require_writable(flag, path)
    require_writable("--results", results, folder=True)

    from harness.cli.record import file_run
    from harness.history.runfile import dumps
    from harness.measure.timer import TimerOptions
    from harness.report import junit as junit_report
    from harness.report import markdown as markdown_report
    from harness.report.terminal import ProgressDisplay, make_console, show
    from harness.runner.options import Options
    from harness.runner.run import run_suites

    options = Options(
        device, select, sweep, not no_bench, sanitize, commit, chosen, TimerOptions(timer.value, l2.value)
    )
    if fleet:
        from harness.cluster.outputs import Outputs, deliver
        from harness.cluster.running import run_on_fleet

        outputs = Outputs(json, markdown, junit)
        with run_on_fleet(loaded, options, settings, fleet, outputs.paths) as harvest:
            deliver(harvest, outputs, write_output, None if no_record else lambda done: file_run(done, settings))
        raise typer.Exit(harvest.exit_code)
    display = ProgressDisplay()
    with display.progress:
        done = run_suites(loaded, options, settings, display)
    # Files come first and the terminal last, so that a closed pipe loses nothing.
    lines: list[str] = []
    try:
        for path, render in ((json, dumps), (markdown, markdown_report.markdown), (junit, junit_report.junit)):
            if path:
                write_output(path, render(done))
        if not no_record and done.device.kind == "cuda":
            lines = file_run(done, settings)
    finally:
        show(done, make_console(), lines)
    raise typer.Exit(done.exit_code)
