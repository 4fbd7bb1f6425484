"""The runs of several models, as files and on the terminal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from harness.cluster.campaign import Harvest
from harness.errors import shown
from harness.history.records import safe_name
from harness.history.runfile import dumps
from harness.report import summary
from harness.report.junit import junit
from harness.report.markdown import _LIMIT, _escaped, markdown
from harness.report.terminal import make_console, say, show
from harness.report.units import printable
from harness.results import Run


@dataclass(frozen=True)
class Outputs:
    json: Path | None
    markdown: Path | None
    junit: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.markdown, self.junit) if path]

    def files(self, harvest: Harvest) -> Iterator[tuple[Path, str]]:
        """One model with nothing missing gets the files of a single device."""
        is_plain = len(harvest.runs) == 1 and not harvest.gaps
        for model, run in harvest.runs.items() if self.json else ():
            yield self.json_of(model, harvest), dumps(run)
        for path, one, many in ((self.markdown, markdown, fleet_markdown), (self.junit, junit, fleet_junit)):
            if path:
                yield path, one(*harvest.runs.values()) if is_plain else many(harvest)

    def json_of(self, model: str, harvest: Harvest) -> Path:
        """A run file holds one model, so with several each gets its own: run.json becomes run.NVIDIA-H100.json.

        So does a lone one if another is missing, or a script could take it for the whole answer.
        """
        assert self.json
        is_stream = self.json.is_relative_to("/dev") or (self.json.exists() and not self.json.is_file())
        if is_stream or (len(harvest.runs) == 1 and not harvest.gaps):
            return self.json
        return self.json.with_name(f"{self.json.stem}.{safe_name(model)}{self.json.suffix}")


def _overview(harvest: Harvest) -> list[tuple[str, int]]:
    """A line for each model, with its exit code."""
    lines = [(f"{model}: {summary.tally(run)}", run.exit_code) for model, run in harvest.runs.items()]
    return lines + [(f"No answer: {gap}", 3) for gap in harvest.gaps]


def fleet_markdown(harvest: Harvest) -> str:
    """Within the length of one comment, which the models with the worst news have the first claim on."""
    text = "".join(f"- {_escaped(line)}\n" for line, _ in _overview(harvest)) + "\n"
    for model, run in sorted(harvest.runs.items(), key=lambda item: (item[1].exit_code != 1, not item[1].exit_code)):
        if len(text) + len(section := markdown(run)) > _LIMIT:
            troubled = replace(run, cells=tuple(cell for cell in run.cells if cell.reason), targets=())
            section = (
                "Only the cells that did not pass are shown, for length.\n\n" + markdown(troubled).split("\n\n", 2)[2]
            )
        if len(text) + len(section) > _LIMIT:
            section = "It is left out for length. The JSON has everything.\n\n"
        text += f"# {_escaped(model)}\n\n{section}"
    return text


def fleet_junit(harvest: Harvest) -> str:
    root = ElementTree.Element("testsuites", name="harness")
    for model, run in harvest.runs.items():
        root.set("time", str(run.seconds))
        for suite in ElementTree.fromstring(junit(run)):
            for element, attribute in ((suite, "name"), *((case, "classname") for case in suite)):
                element.set(attribute, f"{printable(model)}/{element.get(attribute)}")
            root.append(suite)
    if count := len(harvest.gaps):
        suite = ElementTree.SubElement(root, "testsuite", name="fleet", tests=str(count), errors=str(count))
        for gap in map(printable, harvest.gaps):
            case = ElementTree.SubElement(suite, "testcase", classname="fleet", name=gap.partition(". ")[0])
            ElementTree.SubElement(case, "error", message="no answer").text = gap
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def deliver(
    harvest: Harvest, outputs: Outputs, write: Callable[[Path, str], None], record: Callable[[Run], list[str]] | None
) -> None:
    """Files come first and the terminal last, so that a closed pipe loses nothing."""
    closing: dict[str, list[str]] = {model: [] for model in harvest.runs}
    try:
        for path, text in outputs.files(harvest):
            write(path, text)
        for model, run in harvest.runs.items():
            if outputs.json and (path := outputs.json_of(model, harvest)) != outputs.json:
                closing[model].append(f"Wrote {shown(path)}.")
            if model in harvest.unfinished:
                closing[model].append("The same command will resume this run. Until it ends, it is not recorded.")
            elif record and run.device.kind == "cuda":
                closing[model] += record(run)
    finally:
        console = make_console()
        for model, run in harvest.runs.items():
            gpus = len({cell.gpu for cell in run.cells if cell.gpu})
            say(console, f"== {model}{f', shared among {gpus}' * (gpus > 1)} ==", "bold")
            show(run, console, [*closing[model], ""])
        for line, code in _overview(harvest) if len(harvest.runs) > 1 or harvest.gaps else ():
            say(console, line, {0: "bold green", 1: "bold red"}.get(code, "bold yellow"))
