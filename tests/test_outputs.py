"""An output flag replaces its own kind of file, and no other."""

import io
import json
import shutil
import subprocess
from dataclasses import asdict, replace

import pytest
from stored import cell, made_up
from support import COMMAND, ENVIRONMENT, SUITE, TESTS, commit, harness, write_suite

from harness.cli.fleet import fleet_markdown
from harness.cli.output_kinds import Kind, kind_of
from harness.cli.outputs import labelled, require_replaceable, write_output
from harness.cluster.fleet import FleetResult
from harness.errors import HarnessError
from harness.gating.bisect import Bisection
from harness.history.runfile import dumps, read_run
from harness.report.markdown import gate_markdown, markdown
from harness.report.verdicts import gate_summary
from harness.verdict.combination import combine

RELEASED = TESTS / "released"
CPU = ("--device", "cpu", "--targets", "H100")
REPORTS = {"--markdown": Kind.RUN_MARKDOWN, "--junit": Kind.JUNIT}
COMMANDS = {
    "run": (("run", *CPU), {"--json": Kind.RUN, **REPORTS}),
    "commits": (("run", "--commits", "..HEAD", *CPU), REPORTS),
    "gate": (("gate", "--base", "HEAD", *CPU), {"--json": Kind.RUN, **REPORTS}),
    "combine": (("combine", RELEASED / "gate.json"), {"--json": Kind.DECISION, **REPORTS}),
    "choose": (("choose", "scale"), {"--json": Kind.CHOICE, "--header": Kind.HEADER}),
    "report": (("report",), {"--html": Kind.REPORT_HTML, "--markdown": Kind.REPORT_MARKDOWN, "--csv": Kind.REPORT_CSV}),
    "doctor": (("doctor", "--device", "cpu"), {"--json": Kind.DOCTOR}),
    "bisect": (("bisect", "--good", "HEAD"), {"--json": Kind.BISECTION}),
}


def kind(text):
    return kind_of(io.BytesIO(text.encode()))


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(RELEASED / "project", tmp_path / "project")


@pytest.mark.parametrize(("name", "flag"), [(name, flag) for name, (_, flags) in COMMANDS.items() for flag in flags])
def test_a_flag_that_is_taken_for_a_switch_leaves_the_suite_alone(project, name, flag):
    before = (project / "suites/scale.yaml").read_text()
    done = harness(*COMMANDS[name][0], flag, "suites/scale.yaml", cwd=project)
    assert (done.code, (project / "suites/scale.yaml").read_text()) == (2, before)
    assert done.output.startswith(f"{flag} suites/scale.yaml: this would overwrite")


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "bisect"])
def test_a_command_replaces_what_it_wrote(project, name):
    arguments, kinds = COMMANDS[name]
    if name in ("commits", "gate"):
        commit(project)
    outputs = [word for flag in kinds for word in (flag, f"out{flag}")]
    assert harness(*arguments, *outputs, cwd=project).code != 2
    for flag, expected in kinds.items():
        path = project / f"out{flag}"
        text = path.read_text()
        assert kind(text) is expected
        require_replaceable((flag, path, expected))
        write_output(path, text + "\n")
        assert path.read_text() == text + "\n"


def test_every_form_of_an_output_is_known():
    run, gate = made_up(1), combine([read_run(RELEASED / "gate.json")])
    stopped = replace(run, interrupted=True)
    fleets = [({"A": run, "B": run}, ()), ({"A": stopped}, ("gap",)), ({}, ("gap",)), ({}, ())]
    reports = [
        markdown(stopped),
        *(gate_markdown(gate_summary(gate, code)) for code in (0, 1, 3, 130)),
        *(fleet_markdown(FleetResult(runs, frozenset(), gaps, not gaps)) for runs, gaps in fleets),
    ]
    assert set(map(kind, reports)) == {Kind.RUN_MARKDOWN}
    assert kind(json.dumps({"format": 1, "commit": None, **asdict(Bisection(cell(), (), None, 0))})) is Kind.BISECTION
    assert kind(json.dumps(json.loads(dumps(run)))) is Kind.RUN


def test_the_outputs_of_an_earlier_release_are_known():
    expected = {
        "run.json": Kind.RUN,
        "gate.json": Kind.RUN,
        "outputs/decision.json": Kind.DECISION,
        "outputs/choice.json": Kind.CHOICE,
        "outputs/choice.h": Kind.HEADER,
        "outputs/report.csv": Kind.REPORT_CSV,
    }
    assert {name: kind((RELEASED / name).read_text()) for name in expected} == expected


def test_files_that_only_look_like_outputs_are_not_taken_for_them():
    texts = [
        '{"format": 1, "items": [1]}',
        '{"format": 1, "id"',
        "## The gate\n",
        "# Kernels across GPUs\n\nOur notes.\n",
        f"# Notes\n\n{markdown(made_up(1))}",
        '<testsuites name="pytest tests">',
        "gpu,suite,group,variant,notes\n",
        *(path.read_text() for path in (RELEASED / "project").rglob("*.json*")),
    ]
    assert set(map(kind, texts)) == {None}


def test_combine_does_not_overwrite_a_run(tmp_path):
    shutil.copy(RELEASED / "gate.json", tmp_path)
    assert harness("combine", "--json", "gate.json", RELEASED / "gate.json", cwd=tmp_path).code == 2
    assert (tmp_path / "gate.json").read_bytes() == (RELEASED / "gate.json").read_bytes()


@pytest.mark.parametrize("name", ["link", "absent/../suite.yaml"])
def test_a_file_is_guarded_under_any_of_its_names(tmp_path, name):
    (tmp_path / "link").symlink_to(write_suite(tmp_path))
    with pytest.raises(HarnessError, match="would overwrite"):
        require_replaceable(("--json", tmp_path / name, Kind.RUN))
    with pytest.raises(HarnessError, match="was not overwritten"):
        write_output(tmp_path / name, dumps(made_up(1)))
    assert (tmp_path / "suite.yaml").read_text() == SUITE


def test_two_flags_may_share_a_device_but_not_a_file(tmp_path):
    (empty := tmp_path / "empty").touch()
    (device := tmp_path / "device").symlink_to("/dev/null")
    require_replaceable(
        ("--json", device, Kind.RUN), ("--junit", device, Kind.JUNIT), ("--csv", empty, Kind.REPORT_CSV)
    )
    assert labelled(device, "H100") == device
    with pytest.raises(HarnessError, match="--json and --junit both name"):
        require_replaceable(("--json", empty, Kind.RUN), ("--junit", empty, Kind.JUNIT))


@pytest.mark.parametrize(
    ("flags", "name"), [(("--commits", "..HEAD"), "out.0123abcd.json"), (("--device", "cpu,cpu"), "out.CPU.json")]
)
def test_the_files_of_several_runs_are_guarded_too(tmp_path, flags, name):
    (tmp_path / name).write_text("[1]")
    done = harness("run", write_suite(tmp_path), *flags, "--json", "out.json", cwd=tmp_path)
    assert (done.code, done.output.startswith(f"--json {name}: this would overwrite")) == (2, True)


def test_standard_output_that_goes_to_a_file_keeps_all_that_is_written(tmp_path):
    command = [*COMMAND, "combine", RELEASED / "gate.json", "--json", "/dev/stdout"]
    with (tmp_path / "log").open("w") as log:
        print("earlier", file=log, flush=True)
        subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, stdout=log, check=False)
    text = (tmp_path / "log").read_text().removeprefix("earlier\n")
    document, end = json.JSONDecoder().raw_decode(text)
    assert document["headline"] in text[end:]


def test_init_overwrites_only_when_forced(tmp_path):
    suite = write_suite(tmp_path)
    assert (harness("init", "kernel.cu", "-o", suite, cwd=tmp_path).code, suite.read_text()) == (2, SUITE)
    assert harness("init", "kernel.cu", "-o", suite, "--force", cwd=tmp_path).code == 0
    assert "reference: base" in suite.read_text()
    assert suite.with_name(f"{suite.name}.1.bak").read_text() == SUITE
