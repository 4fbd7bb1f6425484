"""A fleet gives the outcomes of a local run, with one Run for each model."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from fleet_support import KEY, Lab, essence, outcome
from safetensors.numpy import save_file
from support import KERNEL, SUITE, TESTS, TIMED_SUITE, commit, run, write_suite

from harness.history.records import read_records
from harness.history.runfile import read_run

H100, A100, SLICE = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "NVIDIA A100-SXM4-80GB MIG 1g.10gb"

PROJECT = {
    "suites/twice.yaml": SUITE.replace("kernel.cu", "../code/kernel.cu\ninclude: ../code/include")
    .replace("reference.py", "../code/reference.py")
    .replace("[1, 100]}", "[1, 100, 7]}\n  bench: {n: 2**20}")
    + """\
  wrong: {defines: {FACTOR: 3}, launch: *launch}
  planted: {defines: {FACTOR: "(n == 100 ? 3 : 2)"}, launch: *launch, expect: mismatch}
  broken: {defines: {FACTOR: "?"}, launch: *launch, where: n == 7}
ship: plain
""",
    "suites/loaded.yaml": SUITE.replace("kernel.cu", "../code/kernel.cu\ninclude: ../code/include")
    .replace("reference.py", "../code/reference.py")
    .replace("[1, 100]", "5")
    .replace("shape: n}", "shape: n, file: '../inputs/x_{n}.npy'}"),
    "code/kernel.cu": '#include "../common/alias.cuh"\n' + KERNEL.replace("2 *", "FACTOR *"),
    "common/real.cuh": "#include <lib/factor.h>\n",
    "code/include/lib/factor.h": "#ifndef FACTOR\n#define FACTOR 2\n#endif\n",
    "code/reference.py": "from neighbour import factor\n"
    "def twice(x, n):\n    return factor() * x if n != 7 else {}[n]\n",
    "code/neighbour.py": "from pathlib import Path\nfrom package.numbers import ONE\n"
    "def factor():\n    return ONE * int((Path(__file__).parent / 'data/factor.dat').read_text())\n",
    "code/data/factor.dat": "2",
    "package/numbers.py": "ONE = 1\n",
    ".gitignore": "__pycache__\n",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.scheduler()
        lab.worker(models=[H100, H100, A100, SLICE])
        yield lab


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "common/alias.cuh").symlink_to("real.cuh")
    (folder / "inputs").mkdir()
    np.save(folder / "inputs/x_5.npy", np.arange(5, dtype=np.float32))
    commit(folder)
    local = run(cwd=folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert local.results() == {"passed", "mismatch", "reference_error", "compile_error"}
    assert local.results("loaded") == {"passed"}
    return folder, local


def test_one_device_does_not_import_dask(project):
    imported = {line.rpartition("|")[2].strip() for line in project[1].output.splitlines()}
    assert imported & {"typer", "dask", "distributed", "tornado"} == {"typer"}


def test_a_worker_with_none_of_the_files_gives_the_outcomes_of_a_local_run(lab, tmp_path, project):
    folder, local = project
    with Lab(tmp_path, lab.address) as lab:
        command = lab.begin(folder, "--gpus", "cpu")
        assert "Waiting for a worker" in command.stdout.readline()
        hidden = [(folder / name, tmp_path / name) for name in ("code", "inputs", "common", "package", "suites")]
        try:
            for path, away in hidden:
                path.rename(away)
            lab.worker()
            finished = outcome(folder, command)
        finally:
            for path, away in hidden:
                away.rename(path)
        assert lab.sockets
    assert essence(finished.json) == essence(local.json)
    assert (finished.code, finished.json["warnings"]) == (1, local.json["warnings"])


def test_the_devices_of_one_machine_need_no_cluster(tmp_path, project):
    folder, local = project
    with Lab(tmp_path) as lab:
        flags = ("--device", "cpu,cpu", "--targets", "H100", "--json", tmp_path / "out.json")
        finished = outcome(tmp_path, lab.harness("run", *flags, cwd=folder))
    assert essence(finished.json) == essence(local.json)
    assert len({cell["gpu"] for cell in finished.cells}) == 2


def test_every_model_gets_every_cell_a_case_stays_on_one_gpu_and_a_missing_model_is_named(lab, tmp_path):
    reference = "import os\ndef twice(x):\n    print('process', os.getpid())\n    return 2 * x\n"
    suite = SUITE.replace("[1, 100]", "[1, 2, 3, 4, 5, 6]") + "  second: {launch: *launch}\n"
    write_suite(tmp_path, suite, reference=reference)
    (tmp_path / "out.json").write_text((TESTS / "released" / "run.json").read_text())
    flags = ("--gpus", "h100,a100,a10", "--wait", "0.5", "--junit", "out.xml", "--markdown", "out.md")
    finished = lab.run(tmp_path, "suite.yaml", *flags)
    assert (finished.code, finished.json) == (3, None)
    for text in (finished.output, (tmp_path / "out.md").read_text(), (tmp_path / "out.xml").read_text()):
        assert "No worker with a10 came within 0.5 s" in text
    runs = {path.name: read_run(path) for path in tmp_path.glob("*.json")}
    assert runs.keys() == {"out.NVIDIA-H100-80GB-HBM3.json", "out.NVIDIA-A100-SXM4-80GB.json"}
    for name, each in runs.items():
        assert f"Wrote {tmp_path.joinpath(name).name}" in finished.output
        assert [(cell.case["n"], cell.outcome) for cell in each.cells] == [(n // 2, "passed") for n in range(2, 14)]
        assert len({(cell.case["n"], cell.gpu) for cell in each.cells}) == 6
        assert len({cell.gpu for cell in each.cells}) == (2 if "H100" in name else 1)
    # Each slot has started one worker, and not one for each case.
    assert len({line for line in finished.output.splitlines() if line.startswith("process")}) == 3
    suites = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert {suite.get("name"): len(suite) for suite in suites} == {f"{H100}/suite": 12, f"{A100}/suite": 12, "fleet": 1}
    assert {f"# {H100}", f"# {A100}"} <= set((tmp_path / "out.md").read_text().splitlines())


def test_two_commands_at_once_do_not_take_turns_at_each_case(lab, tmp_path):
    reference = "import os\ndef twice(x):\n    print('process', os.getpid())\n    return 2 * x\n"
    suite = SUITE.replace("[1, 100]", "[1, 2, 3, 4, 5]")
    folders = [write_suite(tmp_path / name, suite, reference=reference).parent for name in ("first", "second")]
    commands = [lab.begin(folder, "suite.yaml", "--gpus", "a100") for folder in folders]
    for finished in map(outcome, folders, commands):
        assert (finished.code, len(finished.cells)) == (0, 5)
        assert len({line for line in finished.output.splitlines() if line.startswith("process")}) <= 2


def test_what_native_code_reads_on_a_worker_is_recorded(lab, tmp_path):
    reference = (
        "import safetensors\ndef twice(x):\n    return safetensors.safe_open('t', 'np').get_tensor('f')[0] * x\n"
    )
    write_suite(tmp_path, reference=reference)
    save_file({"f": np.array([2.0])}, tmp_path / "t")
    commit(tmp_path)
    finished = lab.run(tmp_path, "suite.yaml", "--gpus", "a100 mig")
    assert (finished.code, "content ./t" in finished.json["reads"][0]["files"]) == (0, True)


def test_a_slip_in_a_suite_is_told_as_it_is_locally(lab, tmp_path):
    write_suite(tmp_path, SUITE.replace("cdiv(n, 64)", "cdiv(m, 64)"))
    finished = lab.run(tmp_path, "suite.yaml", "--gpus", "a100 mig")
    assert (finished.code, finished.output.startswith('suite.yaml:13: unknown name "m".')) == (2, True)


def test_a_worker_that_dask_starts_can_be_made_a_slot(lab, tmp_path):
    write_suite(tmp_path)
    with Lab(tmp_path, lab.address) as lab:
        addresses = ("--host", "127.0.0.1", "--protocol", "tls://", "--dashboard-address", "127.0.0.1:0")
        lab.start(
            *(sys.executable, "-m", "distributed.cli.dask_worker", lab.address, *addresses, "--no-dashboard"),
            *("--tls-ca-file", KEY / "ca.pem", "--tls-cert", KEY / "cert.pem", "--tls-key", KEY / "key.pem"),
            *("--no-nanny", "--nthreads", "1", "--preload", "harness.cluster.slot"),
            env={"HARNESS_SLOT_DEVICE": "cpu"},
        )
        finished = lab.run(tmp_path, "suite.yaml", "--gpus", "cpu")
    assert (finished.code, finished.results()) == (0, {"passed"})


@pytest.mark.gpu
def test_all_the_gpus_of_this_machine_are_timed_and_recorded(tmp_path):
    write_suite(tmp_path, TIMED_SUITE)
    head = commit(tmp_path)
    assert run("suite.yaml", device="all", record=True, cwd=tmp_path).code == 0
    for each in read_records(tmp_path / "results")[0] or pytest.fail("Nothing was recorded."):
        (timed,) = (cell for cell in each.cells if cell.time)
        assert (each.commit, timed.gpu[:4], len(timed.gpu)) == (head, "GPU-", 16)
