"""`build` in each way of running cells."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from build_support import FILES, SUITE, Project, is_alive, share_compiled, verdicts, wait_for
from fake_gpu import FakeGpus
from fleet_support import Lab
from support import COMMAND, ENVIRONMENT, commit, git

FAILING = {"make.sh": 'echo "$PWD/factor.txt:1: error: not a number"\nexit 2\n'}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_run_builds_a_copy_once_and_speaks_of_the_working_tree(project):
    done = project.run()
    assert (done.code, done.json["commit"], done.json["dirty"]) == (0, project.base, False), done.output
    assert "Building the project: sh make.sh" in done.output
    assert not git(project.root, "status", "--porcelain", "--ignored")
    project.write({"factor.h": "#define FACTOR 3\n"})  # left by a build of the user's own
    assert (project.run().code, project.builds) == (0, 1)

    project.write({"factor.txt": "oops\n"})
    done = project.run()
    assert done.results() == {"compile_error"}
    assert done.cells[0]["replay"].startswith("harness run suite.yaml -k")
    assert "kernel.cu" in done.cells[0]["message"]
    assert str(project.cache) not in done.output + json.dumps(done.json)


def test_a_suite_may_name_files_that_the_build_makes_and_data_that_git_ignores(tmp_path):
    suite = SUITE.replace("kernel.cu", "made/k.cu\n    include: made").replace("reference.py", "made/r.py")
    make = FILES["make.sh"] + "mkdir made; mv factor.h made; cp kernel.cu made/k.cu; cp reference.py made/r.py\n"
    suite = suite.replace("shape: n}", "shape: n, file: x.npy}")
    project = Project(tmp_path, {"suite.yaml": suite, "make.sh": make, ".gitignore": "*.npy\n"})
    np.save(project.root / "x.npy", np.arange(8, dtype=np.float32))
    done = project.run()
    assert (done.code, done.json["commit"]) == (0, project.base)
    project.write({"make.sh": make + "rm made/k.cu\n"})
    done = project.run()
    assert done.code == 2
    assert 'suite.yaml:10: source "made/k.cu" does not exist (looked for made/k.cu)' in done.output


def test_gate_compares_what_the_two_builds_made(project):
    project.write({"notes.txt": "nothing reads this\n"})
    done = project.gate()
    assert (done.code, verdicts(done), project.builds) == (0, {"identical"}, 2), done.output
    project.write({"factor.txt": "3\n"})
    done = project.gate()
    assert (done.code, verdicts(done), project.builds) == (1, {"broken"}, 3)
    assert done.cells[0]["change"]["place"] == "suite.yaml:9"


LIBRARY = {
    "suite.yaml": SUITE[: SUITE.index("    source")] + "    call: calls.py:twice\n",
    "calls.py": 'import ctypes\nlibrary = ctypes.CDLL("libop.so")\ndef twice(x):\n    return library.factor() * x\n',
    "op.cpp": 'extern "C" int factor() { return 2; }\n',
    "make.sh": 'echo built >> "$BUILD_COUNT"\nmkdir "$HARNESS_PREFIX/lib"\n'
    'g++ -g -shared -fPIC "$PWD"/*.cpp -o "$HARNESS_PREFIX/lib/libop.so"\n',  # no two builds give the same bytes
}


def test_a_call_gets_the_library_of_its_own_side(tmp_path, fake_gpu):
    timed = "import os\ndef timed(x):\n"
    timed += "    os.environ['FAKE_CALL_MICROSECONDS'] = str(100 * library.factor())\n    return 2 * x\n"
    suite = LIBRARY["suite.yaml"].replace("args:", "  bench: {n: 8}\nargs:") + "  timed: {call: 'calls.py:timed'}\n"
    project = Project(tmp_path, LIBRARY | {"suite.yaml": suite, "calls.py": LIBRARY["calls.py"] + timed})
    project.write({"NOTES.md": "new\n"})
    done = project.gate()
    assert (done.code, verdicts(done), project.builds) == (0, {"identical"}, 1), done.output
    project.write({"op.cpp": LIBRARY["op.cpp"].replace("2", "3")})
    done = project.gate("--only-gpu", device="cuda", env=fake_gpu.env)
    assert (done.code, done.results("plain"), done.of("timed")[0]["verdict"]) == (1, {"mismatch"}, "slower")
    assert "fails here too" not in done.output


def test_two_builds_that_differ_only_in_their_folders_and_descriptions_are_the_same(tmp_path):
    info = '"$HARNESS_PREFIX/op-1.dist-info"'
    make = f"mkdir {info}; printf 'Name: op\\nVersion: 1\\n\\n' | cat - README.md > {info}/METADATA\n"
    calls = "import importlib.metadata\nassert importlib.metadata.version('op')\n" + LIBRARY["calls.py"]
    source = LIBRARY["op.cpp"] + "const char* file = __FILE__;\n"
    files = {"make.sh": LIBRARY["make.sh"] + make, "calls.py": calls, "op.cpp": source, "README.md": "old"}
    project = Project(tmp_path, LIBRARY | files)
    project.write({"README.md": "new"})
    done = project.gate()
    assert (done.code, verdicts(done), project.builds) == (0, {"identical"}, 2), done.output


def test_a_suite_reaches_the_kernel_files_that_its_build_reads(tmp_path):
    suite = SUITE.replace("kernel.cu", "../made.cu").replace("reference.py", "../reference.py")
    files = {"suites/a.yaml": suite, "other.cu": FILES["kernel.cu"], "suite.yaml": ""}
    project = Project(tmp_path, files | {"make.sh": FILES["make.sh"] + "cp kernel.cu made.cu\n"})
    project.write(dict.fromkeys(("kernel.cu", "other.cu"), FILES["kernel.cu"].replace("FACTOR *", "3 *")))
    (gap,) = project.harness("gate", "--base", "main").json["gaps"]
    assert gap.startswith("The code of other.cu changed")


def test_a_run_is_dirty_if_its_build_read_a_file_that_is_not_in_git(tmp_path):
    project = Project(tmp_path, {"make.sh": FILES["make.sh"] + "cat *.h > /dev/null\n"})
    project.write({"stray.txt": "text", "factor.h": "// ignored"})
    assert not project.run().json["dirty"]
    project.write({"stray.h": "// new"})
    assert project.run().json["dirty"]


def test_equal_sides_are_built_once(project):
    assert (project.gate().code, project.builds) == (0, 1)


def test_the_two_sides_build_at_once(tmp_path):
    meet = 'until [ "$(wc -l < "$BUILD_COUNT")" = 2 ]; do sleep 0.05; done\n'
    project = Project(tmp_path, {"make.sh": FILES["make.sh"] + meet, "harness.toml": "build_timeout = 60\n"})
    project.write({"factor.txt": "3\n"})
    done = project.gate("--targets", "H100")
    assert (done.results(), done.json["gaps"]) == ({"mismatch"}, [])


def test_a_head_that_does_not_build_is_broken(project):
    project.write(FAILING)
    done = project.gate()
    assert (done.code, verdicts(done), done.results()) == (1, {"broken"}, {"build_error"})
    assert done.cells[0]["message"].endswith("\n  factor.txt:1: error: not a number")
    assert "error: not a number" in done.output
    project.base = commit(project.root)
    assert "the base fails too" in project.gate().output


def test_a_base_that_does_not_build_is_no_answer(tmp_path, fake_gpu):
    project = Project(tmp_path, FAILING)
    project.write(FILES)
    done = project.gate("--only-gpu", device="cuda", env=fake_gpu.env)
    assert (done.code, verdicts(done), done.results()) == (3, {"inconclusive"}, {"passed"})
    (gap,) = done.json["gaps"]
    assert f"{project.base[:8]}:factor.txt:1: error" in gap
    assert "--accept-change" in gap
    done = project.gate("--only-gpu", "--accept-change", "suite", device="cuda", env=fake_gpu.env)
    assert (done.code, verdicts(done)) == (0, {"added"})


def test_a_built_head_is_held_to_the_bases_suite(project):
    project.write({"factor.txt": "3\n", "reference.py": "def twice(x):\n    return 3 * x\n"})
    done = project.gate()
    assert (done.code, verdicts(done)) == (1, {"broken"}), done.output
    assert str(project.cache) not in done.output + json.dumps(done.json)


def test_the_change_that_adds_a_suite_builds_the_base_under_it(tmp_path):
    project = Project(tmp_path)
    (project.root / "suite.yaml").unlink()
    project.base = commit(project.root)
    project.write({"suite.yaml": SUITE.replace("build: sh make.sh\n", "").replace("check:", "bench:")})
    project.write({"harness.toml": FILES["harness.toml"] + 'build = "sh make.sh"\n'})
    project.write({"factor.txt": "(threadIdx.y + 2)\n"})
    done = project.gate("--only-gpu", device="cuda", env=FakeGpus(tmp_path / "gpu", microseconds="100").env)
    assert (done.code, project.builds) == (0, 2), done.output
    assert done.cells[0]["ratio"]


def test_a_new_variant_is_timed_against_the_bases_build(tmp_path):
    other = FILES["kernel.cu"].replace("twice", "again")
    project = Project(tmp_path, {"suite.yaml": SUITE.replace("check:", "bench:"), "other.cu": other})
    variant = "  other:\n    source: other.cu\n    launch: {kernel: again, grid: 1, block: n, args: [x, y]}\n"
    project.write({"suite.yaml": SUITE.replace("check:", "bench:") + variant, "factor.txt": "(threadIdx.y + 2)\n"})
    done = project.gate("--only-gpu", device="cuda", env=FakeGpus(tmp_path / "gpu", microseconds="100").env)
    assert (done.code, verdicts(done), project.builds) == (0, {"unchanged"}, 2), done.output


def test_the_change_that_adds_the_command_builds_the_base_with_it(tmp_path):
    project = Project(tmp_path, {"suite.yaml": SUITE.replace("build: sh make.sh\n", "")})
    project.write({"harness.toml": FILES["harness.toml"] + 'build = "sh make.sh"\n'})
    done = project.gate()
    assert (done.code, verdicts(done), project.builds) == (0, {"identical"}, 2), done.output


def test_each_command_has_its_own_tree_and_only_selected_suites_are_built(project):
    project.write({"other.yaml": SUITE.replace("sh make.sh", "echo 3 > factor.txt; sh make.sh")})
    done = project.run("other.yaml", "-k", "suite=='suite'")
    assert (done.code, project.builds) == (0, 1)
    done = project.run("other.yaml")
    assert (done.results("suite"), done.results("other")) == ({"passed"}, {"mismatch"})


def test_commits_are_each_built(project):
    hashes = [project.base]
    for files in ({"factor.txt": "3\n"}, FAILING, FILES):
        project.write(files)
        hashes.append(commit(project.root))
    assert project.run("--commits", "..HEAD").code == 1
    runs = [json.loads((project.root.parent / f"run.{each[:8]}.json").read_text()) for each in hashes]
    assert [run["cells"][0]["reason"] for run in runs] == [None, "mismatch", "build_error", None]
    assert f"{hashes[2][:8]}:factor.txt:1: error" in runs[2]["cells"][0]["message"]
    assert project.builds == 2


def test_bisect_builds_what_it_probes_and_passes_over_what_does_not_build(tmp_path):
    suite = SUITE.replace("check:", "bench:").replace("[x, y]", "[x, y, work]")
    files = {"suite.yaml": suite.replace("cases:", "inputs: reference.py:made\ncases:"), "work.txt": "100"}
    files["kernel.cu"] = FILES["kernel.cu"].replace("float* y", "float* y, int work")
    files["reference.py"] = FILES["reference.py"] + "def made():\n    return {'work': __import__('made').WORK}\n"
    files["make.sh"] = FILES["make.sh"] + 'echo "WORK = $(cat work.txt)" > made.py\n'
    project, hashes = Project(tmp_path, files), []
    for edit in (FAILING, files | {"work.txt": "200"}):
        project.write(edit)
        hashes.append(commit(project.root))
    env = ENVIRONMENT | project.env | FakeGpus(tmp_path / "gpu").env

    def bisect(good):
        command = [*COMMAND, "bisect", "suite.yaml", "--good", good, "--bad", "HEAD"]
        return subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)

    done = bisect(project.base)
    assert done.returncode == 3, done.stdout + done.stderr  # either may be the cause
    assert all(words in done.stdout for words in ("slower", hashes[0][:8], hashes[1][:8])), done.stdout
    done = bisect(hashes[0])
    assert done.returncode == 3
    assert "Choose a commit that builds" in done.stderr


def test_pytest_and_the_api_build(project):
    program = "import harness, sys; sys.exit(harness.run(harness.load_suite('suite.yaml'), device='cpu').exit_code)"
    for arguments in (
        ["-m", "pytest", "-p", "no:cacheprovider", "suite.yaml", "--harness-device=cpu"],
        ["-c", program],
    ):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=project.root, env=ENVIRONMENT | project.env, capture_output=True
        )
        assert done.returncode == 0, done
    assert project.builds == 1


def test_a_fleets_worker_builds_for_itself(project, tmp_path):
    project.write({"make.sh": "./.tools/make\n", ".tools/make": "#!/bin/sh\n" + FILES["make.sh"]})
    (project.root / ".tools/make").chmod(0o755)
    (tmp_path / "lab").mkdir()
    share_compiled(tmp_path / "theirs")
    with Lab(tmp_path / "lab") as lab:
        lab.scheduler()
        lab.worker(env=project.env | {"HARNESS_CACHE_DIR": str(tmp_path / "theirs")})
        done = project.run("--cluster", lab.address, device="auto", env=lab.env)
        assert done.results() == {"passed"}, done.output
        project.write({"factor.txt": "3\n"})
        done = project.gate("--cluster", lab.address, device="auto", env=lab.env)
        assert (done.code, done.results(), project.builds) == (1, {"mismatch"}, 3), done.output
    assert (tmp_path / "theirs/builds").exists()
    assert not (project.cache / "builds").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_build(project, tmp_path, number):
    pid = tmp_path / "pid"
    project.write({"make.sh": f"trap '' INT TERM; sleep 300 & echo $! > {pid}.new; mv {pid}.new {pid}; wait\n"})
    command = [*COMMAND, "run", "suite.yaml", "--device", "cpu"]
    with subprocess.Popen(command, cwd=project.root, env=ENVIRONMENT | project.env) as process:
        wait_for(pid.exists)
        process.send_signal(number)
        assert process.wait(30) == (-number if number == signal.SIGKILL else 130)
    wait_for(lambda: not is_alive(int(pid.read_text())), 10)
