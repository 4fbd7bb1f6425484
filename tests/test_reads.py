"""What follows from what the user's Python is seen to read, beyond the routes of `test_gate_property.py`."""

import json
import shutil

import numpy as np
import pytest
from gate_support import write
from safetensors.numpy import save_file
from support import ENVIRONMENT, SUITE, commit, git, harness, run, write_suite

from harness.errors import HarnessError
from harness.gating.commits import run_commits
from harness.gating.examine import Policy
from harness.gating.gate import gate_suites
from harness.options import Listener, Options
from harness.project.installed import InstalledCopies
from harness.settings import Settings
from harness.suite.find import load_suites

HERE = "import os, subprocess\nHERE = os.path.dirname(__file__)\n"
FROM_FILE = "int(open(HERE + '/factor.txt').read())"
FROM_TENSORS = "float(__import__('safetensors').safe_open(HERE + '/t', 'np').get_tensor('f')[0])"


def reference(factor):
    return [("reference.py", "def", HERE + "def"), ("reference.py", "2 *", f"{factor} *")]


def called(text):
    return [("suite.yaml", "", "  python: {call: call.py:run}\n"), ("call.py", "", HERE + text)]


class Observing(Listener):
    count = 0

    def working(self, text, done):
        self.count += text.startswith("seeing")


def gate(root, listener=None):
    paths, settings = [root / "suite.yaml"], Settings(root, root / "results")
    options = Options("cuda", only_gpu=True)
    return gate_suites(paths, load_suites(paths), "HEAD", options, Policy(), settings, listener or Listener())


def verdicts(gated):
    return {cell.variant: cell.verdict for cell in gated.cells if cell.bench}


def test_an_observation_is_cached_until_something_that_was_read_changes(tmp_path, fake_gpu, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TABLE", "a")
    root, listener = tmp_path / "project", Observing()
    write(root, [*reference("int(open(HERE + '/' + os.environ['TABLE']).read())"), ("a", "", "2"), ("b", "", "2")])
    commit(root)
    for content in ("3", "4"):
        (root / "b").write_text(content)
        assert (gate(root, listener).exit_code, listener.count) == (0, 2)
    monkeypatch.setenv("TABLE", "b")
    assert gate(root).exit_code == 1


def test_an_inputs_function_that_returns_the_same_data_times_nothing(tmp_path, fake_gpu):
    inputs = "def inputs(rng, n):\n    return {'x': rng.random(n)}\n"
    edits = [("suite.yaml", "cases:", "inputs: inputs.py:inputs\ncases:"), ("inputs.py", "", inputs)]
    write(tmp_path, edits)
    commit(tmp_path)
    write(tmp_path, [*edits, ("inputs.py", "", "UNUSED = 1\n")])
    assert (verdicts(gate(tmp_path)), fake_gpu.measurements) == ({"plain": "identical"}, [])
    write(tmp_path, [*edits, ("inputs.py", "random(n)", "random(n) + (n > 100)")])
    assert verdicts(gate(tmp_path)) == {"plain": "unchanged"}


def test_a_call_that_starts_a_process_is_changed_by_any_file_but_documentation(tmp_path, fake_gpu):
    write(tmp_path, called("subprocess.run('true')\ndef run(x):\n    return 2 * x\n"))
    commit(tmp_path)
    (tmp_path / "README.md").write_text("new")
    assert verdicts(gate(tmp_path)) == {"plain": "identical", "python": "identical"}
    (tmp_path / "op.h").write_text("int op;")
    assert verdicts(gate(tmp_path)) == {"plain": "identical", "python": "unchanged"}


def test_a_compiled_call_is_the_same_after_an_unrelated_change(tmp_path, fake_gpu):
    body = "def run(x):\n    return x * int(os.environ.get('NO_SUCH_FACTOR', 2))\n"
    edits = called(f"import torch\n@torch.compile(fullgraph=True, backend='eager')\n{body}")
    write(tmp_path, [*edits, ("suite.yaml", "cases:", "timeout: 120\ncases:")])
    commit(tmp_path)
    write(tmp_path, [*edits, ("suite.yaml", "cases:", "timeout: 120\ncases:"), ("call.py", "", "# A comment.\n")])
    (tmp_path / "unrelated.py").write_text("A = 1")
    gated = gate(tmp_path)
    assert (verdicts(gated), gated.exit_code) == ({"plain": "identical", "python": "identical"}, 0)


@pytest.mark.parametrize("place", ["ignored", "site-packages", "working tree"])
def test_a_module_that_the_base_cannot_have_is_named(tmp_path, fake_gpu, place):
    root, site = tmp_path / "project", tmp_path / "site-packages"
    source = f"open({str(root / 'src/acme/__init__.py')!r}).read()" if place == "working tree" else "__import__('acme')"
    write(root, called(f"{source}\ndef run(x):\n    return 2 * x\n"))
    (root / "src/acme").mkdir(parents=True)
    (root / "src/acme/__init__.py").write_text("A = 1\n")
    (root / ".gitignore").write_text("/acme\n")
    commit(root)
    (root / "src/acme/__init__.py").write_text("A = 2\n")
    shutil.copytree(root / "src/acme", (root if place == "ignored" else site) / "acme")
    environment = {"PYTHONPATH": f"{site}:{ENVIRONMENT['PYTHONPATH']}"}
    flags = ("--base", "HEAD", "--only-gpu", "--json", tmp_path / "out.json")
    done = harness("gate", "suite.yaml", *flags, cwd=root, env=environment | fake_gpu.env)
    (gap,) = json.loads((tmp_path / "out.json").read_text())["gaps"]
    assert (done.code, "acme/__init__.py" in gap) == (3, True)


def test_a_commit_is_measured_again_only_when_what_its_python_reads_has_changed(tmp_path, fake_gpu):
    for number, factor in enumerate("2232"):
        write(tmp_path / "suites", [*reference(FROM_FILE), ("factor.txt", "", factor), ("notes", "", str(number))])
        commit(tmp_path)
    names, settings = [tmp_path / "suites"], Settings(tmp_path, tmp_path / "results")
    steps = run_commits(names, load_suites(names), "..HEAD", Options("cuda", only_gpu=True), settings, Listener())
    assert [(step.measured, step.run.exit_code) for step in steps] == [(2, 0), (0, 0), (2, 1), (0, 0)]
    assert all("content ./suites/factor.txt" in step.run.reads[0].files for step in steps)


@pytest.mark.parametrize(
    ("factor", "file"), [("__import__('helper').F", "helper.py"), (FROM_FILE, "factor.txt"), (FROM_TENSORS, "t")]
)
def test_a_run_is_dirty_only_if_it_reads_the_file_that_is_not_in_git(tmp_path, factor, file):
    path = write(tmp_path, [*reference(factor), ("helper.py", "", "F = 2"), ("factor.txt", "", "2")])
    save_file({"f": np.array([2.0])}, tmp_path / "t")
    commit(tmp_path)
    (tmp_path / "unread.py").touch()
    clean = run(path).json
    assert (clean["dirty"], any(name.endswith(f"/{file}") for name in clean["reads"][0]["files"])) == (False, True)
    git(tmp_path, "rm", "-q", "--cached", file)
    git(tmp_path, "commit", "-qm", "untracked")
    done = run(path, cwd=tmp_path)
    assert (done.code, done.json["dirty"], f"its Python read {file}" in done.json["warnings"][-1]) == (0, True, True)


@pytest.mark.parametrize(
    "text",
    [
        "from maths import double as twice",
        "from package import *",
        "try:\n    from maths import double\nexcept ImportError:\n    pass\ntwice = double",
        "twice = lambda x, scale=2: scale * x",
        "if True:\n    def twice(x, scale=2):\n        return scale * x",
    ],
)
def test_a_function_that_is_imported_or_renamed_gets_its_arguments(tmp_path, text):
    (tmp_path / "maths.py").write_text("import torch\ndef double(x, scale=2):\n    return scale * x\n")
    (tmp_path / "package").mkdir()
    (tmp_path / "package/__init__.py").write_text("from .inner import twice\n")
    (tmp_path / "package/inner.py").write_text("def twice(x, scale=2):\n    return scale * x\n")
    function = load_suites([write_suite(tmp_path, SUITE, reference=text)])[0].variants[0].reference
    assert (function.required, function.optional, "torch" in function.imports) == (("x",), ("scale",), "maths" in text)


@pytest.mark.parametrize("text", ["from numpy import square as twice", "twice = make()", "from reference import twice"])
def test_a_function_whose_arguments_cannot_be_told_is_refused(tmp_path, text):
    with pytest.raises(HarnessError, match="does not show which arguments it takes"):
        load_suites([write_suite(tmp_path, SUITE, reference=text)])


def test_a_file_that_was_only_looked_for_at_small_sizes_counts_at_large_ones(tmp_path, fake_gpu):
    text = "assert os.path.exists(HERE + '/factor.txt')\ndef run(x):\n"
    text += f"    return ({FROM_FILE} if len(x) > 100 else 2) * x\n"
    write(tmp_path, [*called(text), ("factor.txt", "", "2")])
    commit(tmp_path)
    (tmp_path / "factor.txt").write_text("3")
    assert verdicts(gate(tmp_path))["python"] == "broken"


def test_the_base_can_find_the_top_of_its_project_through_git(tmp_path, fake_gpu):
    text = "def run(x):\n"
    text += "    top = subprocess.check_output(['git', 'rev-parse', '--show-toplevel'], cwd=HERE, text=True).strip()\n"
    text += "    os.environ['FAKE_CALL_MICROSECONDS'] = open(top + '/time.txt').read()\n    return 2 * x\n"
    write(tmp_path, [*called(text), ("time.txt", "", "100")])
    commit(tmp_path)
    (tmp_path / "time.txt").write_text("400")
    assert verdicts(gate(tmp_path))["python"] == "slower"


def test_the_pointer_that_an_editable_install_leaves_is_no_copy_of_the_project(tmp_path):
    root, site = tmp_path / "project", tmp_path / "site-packages"
    info = site / "acme-1.0.dist-info"
    for folder in (root, info):
        folder.mkdir(parents=True)
    (root / "pyproject.toml").write_text('[project]\nname = "acme"\n')
    (info / "RECORD").write_text("finder.py,,\n")
    (site / "finder.py").touch()
    for editable in (True, False):
        (info / "direct_url.json").write_text(json.dumps({"url": root.as_uri(), "dir_info": {"editable": editable}}))
        assert (site / "finder.py" in InstalledCopies(root, ["pyproject.toml"])) is not editable


def test_an_added_file_costs_an_observation_only_if_it_may_have_been_looked_for(tmp_path, fake_gpu, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    root, listener = tmp_path / "project", Observing()
    optional = ("reference.py", "HERE =", "try:\n    from fast import F\nexcept ImportError:\n    F = 2\nHERE =")
    write(root, [*reference("F"), optional])
    commit(root)
    for name in ("one.py", "two.py", "other.cuh"):
        (root / name).touch()
        assert (gate(root, listener).exit_code, listener.count) == (0, 2)
    (root / "fast.py").write_text("F = 3")
    assert gate(root).exit_code == 1


def test_a_reference_is_not_said_to_change_with_the_inputs_function_beside_it(tmp_path, fake_gpu):
    edits = [("suite.yaml", "cases:", "inputs: inputs.py:inputs\ncases:")]
    edits.append(("inputs.py", "", "def inputs(rng, n):\n    return {'x': rng.random(n)}\n"))
    write(tmp_path, edits)
    commit(tmp_path)
    write(tmp_path, [*edits, ("inputs.py", "random(n)", "random(n) + 1")])
    assert gate(tmp_path).notices == ("suite: the inputs function changed (plain).",)


@pytest.mark.parametrize(("before", "after"), [("", "src"), ("src", "")])
def test_the_base_finds_an_editable_package_that_has_moved(tmp_path, fake_gpu, monkeypatch, before, after):
    write(tmp_path, [*called("import acme\ndef run(x):\n    return acme.F * x\n")])
    root = tmp_path / "package"
    (root / before / "acme").mkdir(parents=True)
    (root / before / "acme/__init__.py").write_text("F = 2\n")
    commit(tmp_path)
    (root / before / "acme").rename(tmp_path / "moving")
    (root / after).mkdir(exist_ok=True)
    (tmp_path / "moving").rename(root / after / "acme")
    monkeypatch.syspath_prepend(root / after)  # as the .pth file of an editable install does
    gated = gate(tmp_path)
    assert (verdicts(gated), gated.exit_code) == ({"plain": "identical", "python": "unchanged"}, 0)
