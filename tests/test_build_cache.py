"""What a build is given, when it is made again, and how it is stopped. No kernel runs here."""

import contextlib
import os
import site
from concurrent.futures import ThreadPoolExecutor

import pytest
from build_support import Project, is_alive
from support import commit, git

from harness.errors import HarnessError, NoAnswerError
from harness.options import Listener
from harness.project.build import cache, reads
from harness.project.build.builder import Builder
from harness.project.build.orders import Order, orders_for
from harness.project.build.source import read_source
from harness.project.checkout import check_out
from harness.project.git import Repository
from harness.results import DeviceInfo
from harness.settings import load_settings
from harness.suite.load import load_suite

CPU = DeviceInfo("cpu", "CPU")


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(made.root)
    return made


@contextlib.contextmanager
def building(project, command="sh make.sh", *, device=CPU, timeout=60):
    order = Order("it", command, read_source(project.root, project.root, project.root / "results"))
    with contextlib.closing(Builder(device, timeout, Listener())) as builder:
        yield builder.build({project.root: order})[project.root]


def build(project, *arguments, **options):
    with building(project, *arguments, **options) as built:
        return built


def test_the_copy_has_what_git_does_not_ignore(project):
    project.write(
        {"new.txt": "", "factor.h": "stale", "results/runs/H100/a.jsonl": "", "env/pyvenv.cfg": "", "env/lib.py": ""}
    )
    project.write({"tool": "#!/bin/sh\necho made > made.txt\n", "inner/own.txt": "1"})
    commit(project.root / "inner")
    (project.root / "tool").chmod(0o755)
    (project.root / "reference.py").unlink()
    (project.root / "absolute").symlink_to(project.root / "factor.txt")
    status = git(project.root, "status", "--porcelain", "--ignored")
    root = build(project, './tool; echo 5 > absolute; test -z "$(ls -A "$HARNESS_PREFIX")"; touch ended').tree.root
    assert {path.name for path in root.iterdir()} == {
        *(".gitignore", "absolute", "ended", "factor.txt", "harness.toml", "inner", "kernel.cu", "made.txt"),
        *("make.sh", "new.txt", "suite.yaml", "tool"),
    }
    assert (root / "inner/own.txt").exists()
    assert (project.root / "factor.txt").read_text() == "2\n"
    assert git(project.root, "status", "--porcelain", "--ignored") == status


def test_a_commit_has_the_content_of_its_clean_working_tree(project, tmp_path):
    project.write({"results/runs/H100/a.jsonl": "{}"})
    (project.root / "link").symlink_to("factor.txt")
    head = commit(project.root)
    project.write({"factor.h": "ignored"})
    settings, suite = load_settings(project.root), load_suite(project.root / "suite.yaml")
    checkout = check_out(Repository(project.root), head, tmp_path / "export", [], [suite], settings)
    (ours,) = orders_for([suite], "", settings).values()
    (theirs,) = orders_for(checkout.suites, "", settings, checkout).values()
    assert ours.source.files == theirs.source.files


def test_it_builds_again_only_if_something_that_matters_has_changed(project, monkeypatch):
    def again(*arguments, **options):
        before = project.builds
        assert not build(project, *arguments, **options).failure
        return project.builds > before

    project.write({"make.sh": (project.root / "make.sh").read_text() + "echo $FORCE_CUDA\n"})
    assert again()
    assert not again()
    monkeypatch.setenv("SOME_JOB_ID", "7")
    assert not again()
    for name in ("CXXFLAGS", "FORCE_CUDA"):
        monkeypatch.setenv(name, "1")
        assert again()
    assert again("sh ./make.sh")
    assert again(device=DeviceInfo("cuda", "H100", 90))
    project.write({"factor.txt": "3\n"})
    assert again()
    project.write({"new.h": "//"})
    assert again()
    (build(project).tree.root / "factor.h").unlink()
    assert again()
    project.write({"../tools/nvcc": ""})
    (project.root / "../tools/nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.root.parent / 'tools'}:{os.environ['PATH']}")
    assert again()


def test_a_file_that_the_build_did_not_read_is_replaced_in_an_idle_tree(project):
    if not reads._notes_reads(project.root):
        pytest.skip("this file system does not tell which files were read")
    first = build(project)
    (first.tree.root / "compiled").mkdir()
    (first.tree.root / "compiled/reference.so").touch()  # as a call may do
    project.write({"reference.py": "# new\n"})
    with building(project) as second:
        assert (second.tree, project.builds) == (first.tree, 1)
        assert not (first.tree.root / "compiled").exists()
        project.write({"reference.py": "# newer\n"})
        assert build(project).tree != first.tree
        assert (first.tree.root / "reference.py").read_text() == "# new\n"


def test_a_tree_in_use_is_cloned_for_other_documentation_and_suites(project):
    if not reads._notes_reads(project.root):
        pytest.skip("this file system does not tell which files were read")
    project.write({"README.md": "old", "docs/gone.md": "old"})
    command = "sh make.sh; cat README.md"
    with building(project, command) as first:
        (project.root / "docs/gone.md").unlink()
        project.write({"docs/new.md": "new", "suite.yaml": "cases: new\nvariants: new"})
        with building(project, command) as clone:
            assert project.builds == 1
            assert [path.name for path in (clone.tree.root / "docs").iterdir()] == ["new.md"]
            assert (clone.tree.root / "suite.yaml").read_text() == "cases: new\nvariants: new"
            assert (clone.tree.root / "factor.h").exists()
        assert (first.tree.root / "docs/gone.md").exists()
        for count, name in enumerate(("OTHER.md", "README.md"), 2):
            project.write({name: "new"})
            build(project, command)
            assert project.builds == count


@pytest.mark.parametrize("use", ["cp", "ln", "mv"])
def test_a_file_that_the_build_installed_is_never_stale(project, use):
    for text in ("1\n", "2\n"):
        project.write({"module.py": text})
        assert (build(project, f'{use} module.py "$HARNESS_PREFIX"').tree.prefix / "module.py").read_text() == text


def test_commands_that_want_the_same_build_make_it_once(project):
    with ThreadPoolExecutor(3) as threads:
        trees = {built.tree for built in threads.map(lambda _: build(project, "sleep 0.3; sh make.sh"), range(3))}
    assert (len(trees), project.builds) == (1, 1)


def test_old_trees_are_dropped_unless_they_are_in_use(project, monkeypatch):
    monkeypatch.setattr(cache, "MOST_KEPT", 2)
    with building(project) as held:
        roots = [build(project, f"echo {number}").tree.root for number in range(4)]
        assert [root.exists() for root in (held.tree.root, *roots)] == [True, False, False, True, True]


def test_a_failure_gives_the_first_error_and_the_end_of_the_log_and_is_not_cached(project):
    command = 'sh make.sh; echo "$PWD/kernel.cu:2:1: error: no"; seq 100; false; echo never'
    failure = build(project, command).failure
    assert "exit status 1" in failure
    assert "\n  kernel.cu:2:1: error: no\n  ...\n  71\n" in failure
    assert failure.endswith("\n  100")
    assert build(project, command).failure == failure
    assert project.builds == 2


@pytest.mark.parametrize(("ending", "failure"), [("wait", "was stopped after 1 s"), ("true", "")])
def test_a_build_leaves_no_process_behind(project, tmp_path, ending, failure):
    # As ninja does, it starts one in a process group of its own.
    start = "import subprocess; print(subprocess.Popen(['sleep', '300'], process_group=0).pid)"
    command = f'python -c "{start}" > {tmp_path}/pids; sleep 300 & echo $! >> {tmp_path}/pids; {ending}'
    found = build(project, command, timeout=1 if failure else 60).failure
    assert failure in found and bool(found) == bool(failure)
    assert not any(map(is_alive, (tmp_path / "pids").read_text().split()))


def test_a_build_gets_no_token_and_finds_no_repository(project, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-made-up-secret")
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(project.root / "cache"))
    built = build(project, "env > seen; if git rev-parse HEAD; then false; fi")
    assert not built.failure
    assert "a-made-up-secret" not in (built.tree.root / "seen").read_text()
    assert build(project, "env > seen; if git rev-parse HEAD; then false; fi").tree == built.tree


def test_a_build_that_installs_into_the_shared_python_is_no_answer(project, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])
    with pytest.raises(NoAnswerError, match=r"op-1\.dist-info.*--target"):
        build(project, f"mkdir {tmp_path}/op-1.dist-info")


def test_the_setting_is_for_suites_without_the_key(project):
    suite = (project.root / "suite.yaml").read_text()
    project.write({"harness.toml": 'build = "make"\n', "a.yaml": suite.replace("build: sh make.sh\n", "")})
    project.write({"b.yaml": suite.replace(" sh make.sh", "")})
    builds = [load_suite(project.root / name).build for name in ("suite.yaml", "a.yaml", "b.yaml")]
    assert [build and build.command for build in builds] == ["sh make.sh", "make", None]


@pytest.mark.parametrize("line", ["build = 3", "build_timeout = 0", 'build_timeout = "1h"', "build_timeout = true"])
def test_a_wrong_setting_is_refused(project, line):
    project.write({"harness.toml": f"{line}\n"})
    with pytest.raises(HarnessError, match=r"harness.toml:1: build\w* is .* Write"):
        load_settings(project.root)
