"""What a gate says of files that the base lacks, of kernels that have no suite, and of a tree that equals its base."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fleet_support import Lab
from gate_support import write
from support import commit, git

from harness import gpus
from harness.compiler import toolkit
from harness.errors import HarnessError
from harness.gating.examine import Policy
from harness.gating.gate import gate_suites
from harness.options import Listener, Options
from harness.project.diff import has_same_code
from harness.project.installed import InstalledCopies, belongs_to_machine
from harness.settings import load_settings
from harness.suite.find import load_suites

OTHER = '#include "tile.h"\n__global__ void other(float* x) { *x = TILE; }\n'
TRITON = "import triton\n\n@triton.jit\ndef kernel(x):\n    return x + 1\n"
CUPY = 'import cupy\n\nkernel = cupy.RawKernel("""__global__ void k(int* x) { *x = 1; }""", "k")\n'
BY_MACRO = ("kernel.cu", '#include "factor.cuh"', '#define NAME "factor.cuh"\n#include NAME')
ASSEMBLY = ("kernel.cu", "    if (i", '    asm volatile("{ .reg .b32 count; mov.u32 count, %pm0; }");\n    if (i')


def put(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def with_keys(text):
    return "suite.yaml", "args:\n", f"{text}\nargs:\n"


def gate(*names, select=None, device="cpu"):
    names = [Path(name) for name in names]
    options = Options(device, select, targets=(gpus.table()["H100"],))
    return gate_suites(names, load_suites(names), "HEAD", options, Policy(), load_settings(Path.cwd()), Listener())


def states(run):
    return [(cell.reason or cell.outcome, cell.verdict) for cell in run.cells]


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "project" / "suites")
    monkeypatch.chdir(tmp_path / "project")
    put({"README.md": "Kernels.\n", "generate.sh": "echo 2\n"})
    return tmp_path / "project"


def ignored_header(project):
    put({".gitignore": "factor.cuh\n"})
    return "suites/factor.cuh is not in git"


def ignored_header_by_macro(project):
    write(project / "suites", [BY_MACRO])
    return ignored_header(project)


def ignored_data(project):
    write(project / "suites", [("suite.yaml", "shape: n}", 'shape: n, file: "x{n}.npy"}')])
    for n in (70, 128):
        np.save(f"suites/x{n}.npy", np.ones(n, "float32"))
    put({".gitignore": "*.npy\n"})
    return "suites/x128.npy is not in git"


def outside_header(project, keys="include: {}"):
    (vendor := project.parent / "vendor").mkdir()
    write(project / "suites", [with_keys(keys.format(vendor))])
    shutil.move("suites/factor.cuh", vendor)
    return "vendor/factor.cuh lies outside the repository"


def outside_header_by_relative_path(project):
    return outside_header(project, "include: ../../vendor")


def outside_header_that_nvcc_finds(project):
    if toolkit.find_nvcc() is None:
        pytest.skip("needs nvcc")
    return outside_header(project, "compiler: nvcc\noptions: -Xcompiler=-I{}")


@pytest.mark.parametrize(
    "arrange",
    [
        ignored_header,
        ignored_header_by_macro,
        ignored_data,
        outside_header,
        outside_header_by_relative_path,
        outside_header_that_nvcc_finds,
    ],
)
def test_a_file_that_the_base_lacks_is_named_and_blocks_only_a_change_that_may_reach_it(project, arrange):
    words = arrange(project)
    commit(project)
    put({"README.md": "Fast kernels.\n", "generate.sh": "# Writes it.\necho 2\n", "gate.log": ""})
    harmless = gate()
    assert (harmless.exit_code, states(harmless)) == (0, [("passed", "identical"), ("not_run", "identical")])
    assert [words in notice for notice in harmless.notices] == [True]
    put({"generate.sh": "echo 3\n"})
    reached = gate()
    assert (reached.exit_code, {cell.verdict for cell in reached.cells}) == (3, {"inconclusive"})
    (gap,) = reached.gaps
    assert all(part in gap for part in (words, "generate.sh", "build:"))


def test_an_edit_of_the_kernel_does_not_reach_its_generated_header(project, fake_gpu):
    ignored_header(project)
    commit(project)
    write(project / "suites", [("kernel.cu", "FACTOR * x[i]", "fmaf(FACTOR - 1, x[i], x[i]) + (work < 0)")])
    run = gate(device="cuda")
    assert (run.exit_code, [cell.verdict for cell in run.cells]) == (0, ["checked", "unchanged"])


def test_a_base_that_cannot_reach_a_header_beside_the_repository_hides_no_slowdown(project, fake_gpu):
    beside = ("kernel.cu", '"factor.cuh"', '"../../factor.cuh"')
    write(project / "suites", [beside])
    shutil.move("suites/factor.cuh", project.parent)
    commit(project)
    put({"suites/suite.yaml": Path("suites/suite.yaml").read_text().replace("work: 100", "work: 200")})
    run = gate(device="cuda")
    assert (run.exit_code, run.gaps[0].startswith("The base cannot reach")) == (3, True)


def test_a_header_that_the_base_takes_from_the_working_tree_is_not_identical_once_it_is_edited(project):
    write(project / "suites", [with_keys(f"options: -isystem {project}/inc")])
    Path("inc").mkdir()
    shutil.move("suites/factor.cuh", "inc")
    commit(project)
    put({"README.md": "Fast kernels.\n"})
    assert states(gate()) == [("identical", "identical")] * 2
    put({"inc/factor.cuh": "#define FACTOR (2 + (work < 0))\n"})
    run = gate()
    assert (run.exit_code, run.cells[0].outcome) == (3, "passed")
    assert "identical" not in {cell.verdict for cell in run.cells}


def test_an_installed_copy_of_the_project_is_told_from_other_libraries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = tmp_path / "env" / "site-packages"
    put(
        {
            "project/setup.py": 'setup(name="Acme-Ops")',
            site / "acme_ops-1.dist-info/RECORD": "acme_cuda.abi3.so,,\n",
            site / "acme_cuda.abi3.so": "",
            site / "plugin-1.dist-info/top_level.txt": "plugin\n",
            site / "plugin-1.dist-info/direct_url.json": json.dumps({"url": (tmp_path / "project/plugin").as_uri()}),
        }
    )
    names = ["setup.py", "src/acme/__init__.py", "src/acme/torch/__init__.py", "include/acme/a.h", "include/math.h"]
    copies = InstalledCopies(tmp_path / "project", names)
    ours = [site / "acme/ops.py", site / "acme_cuda.abi3.so", site / "plugin.py", Path("/usr/local/include/acme/a.h")]
    others = [site / "torch/__init__.py", Path("/usr/include/math.h")]
    assert [file in copies for file in ours + others] == [True] * 4 + [False] * 2
    assert all(map(belongs_to_machine, others))
    assert not belongs_to_machine(Path("/usr/src/vendor/a.h"))


@pytest.mark.parametrize(
    ("name", "old", "new", "is_same"),
    [
        ("k.cu", "int a;", "// why\nint /* what */ a;\r\n", True),
        ("k.cu", 'f("// a");', 'f("// b");', False),
        ("m.py", '"""A."""\nx = 1', '"""B."""\nx = (1)  # why', True),
        ("m.py", '"""A."""\nx = __doc__', '"""B."""\nx = __doc__', False),
        ("m.py", CUPY, CUPY.replace("{", "{ /* why */"), True),
        ("make.sh", "a\n", "# Why.\n\na\n", True),
        ("make.sh", "cat <<E\n# define A 1\nE", "cat <<E\n# define A 2\nE", False),
        ("table.dat", "1", "# a\n1", False),
    ],
)
def test_comments_are_told_from_code(tmp_path, name, old, new, is_same):
    put({tmp_path / "old" / name: old, tmp_path / "new" / name: new})
    assert has_same_code(tmp_path / "old" / name, tmp_path / "new" / name) == is_same


def test_a_changed_kernel_file_that_no_suite_reaches_has_no_answer(project):
    kernels = {"src/other.cu": OTHER, "src/tile.h": "#define TILE 1\n", "ops/fused.py": TRITON, "ops/raw.py": CUPY}
    unrelated = {"src/log.h": "int level = 1;\n", "ops/plot.py": "import triton\nsize = 1\n"}
    put(kernels | unrelated | {"src/gone.cu": OTHER + "int gone;", "src/moved.cu": OTHER + "int moved;"})
    write(project / "suites", [BY_MACRO])
    commit(project)
    put({name: text + ("# why\n" if name.endswith(".py") else "// why\n") for name, text in kernels.items()})
    put({name: text.replace("1", "2") for name, text in unrelated.items()})
    put({"suites/factor.cuh": "#define FACTOR 2\n#define UNUSED 1\n"})
    git(project, "rm", "-q", "src/gone.cu")
    git(project, "mv", "src/moved.cu", "src/renamed.cu")
    assert gate().exit_code == 0

    put({name: text.replace("1", "2").replace("*x =", "*x +=") for name, text in kernels.items()} | {"new.cuh": OTHER})
    for run in (gate(), gate("suites")):
        assert run.exit_code == 3
        assert run.gaps[0].startswith("The code of new.cuh, ops/fused.py, ops/raw.py, src/other.cu, src/tile.h changed")
    assert gate("suites/suite.yaml").exit_code == gate(select="n == 70").exit_code == 0

    put({"harness.toml": 'ungated = ["ops/", "src/*.cu", "**/new.*"]\n'})
    listed = gate()
    assert (listed.exit_code, '"ops/", "src/*.cu", "**/new.*"' in listed.notices[0]) == (0, True)
    commit(project)
    put({"src/other.cu": OTHER, "src/deeper/other.cu": OTHER})
    later = gate()
    assert (later.notices, later.gaps[0].endswith('ungated = ["src/deeper/other.cu"]')) == ((), True)


def test_a_kernel_for_another_gpu_is_reached_by_its_suite(project):
    variant = (
        "  future: {source: future.cu, where: gpu.cc > 500, params: {block: 64}, let: {work: 1}, launch: *launch}\n"
    )
    write(project / "suites", [("suite.yaml", "", variant), ("future.cu", "", OTHER)])
    commit(project)
    put({"suites/future.cu": OTHER + "int more;"})
    assert gate().exit_code == 0


@pytest.mark.parametrize("value", ['"src/"', "[1]", '[""]'])
def test_ungated_is_a_list_of_patterns(tmp_path, value):
    (tmp_path / "harness.toml").write_text(f"ungated = {value}\n")
    with pytest.raises(HarnessError, match=r"harness.toml:1: ungated is .* Write a list of patterns"):
        load_settings(tmp_path)


def test_a_deleted_suite_is_named_though_the_command_cannot_name_it(project):
    put({"suites/doomed.yaml": Path("suites/suite.yaml").read_text(), "ci.yaml": "steps: []\n"})
    commit(project)
    git(project, "rm", "-q", "suites/doomed.yaml", "ci.yaml")
    run = gate("suites/suite.yaml")
    assert (run.exit_code, run.notices) == (0, ("doomed: the suite suites/doomed.yaml is deleted.",))


def test_a_tree_that_equals_its_base_is_checked(project):
    write(project / "suites" / "assembly", [ASSEMBLY], "assembly")
    commit(project)
    put({"scratch.py": "", "gate.json": ""})
    right = gate("suites", "suites/assembly")
    assert (right.exit_code, [state for state, _ in states(right)]) == (0, ["passed", *["not_run"] * 3])
    assert any("The tree equals its base" in text and "1 of 4 cells" in text for text in right.warnings)
    write(project / "suites", [("factor.cuh", "2", "3")])
    commit(project)
    assert gate().exit_code == 1


def test_two_sides_that_do_not_compile_are_identical_only_if_their_code_is(project, monkeypatch):
    monkeypatch.setattr(toolkit, "find_nvcc", lambda: None)
    base = [with_keys("compiler: nvcc"), ("kernel.cu", "", f"// {project}\n")]
    write(project / "suites", base)
    commit(project)
    write(project / "suites", [*base, ("factor.cuh", "", "// why\n")])
    assert gate().exit_code == 0
    write(project / "suites", [*base, ("factor.cuh", "2", "3")])
    assert gate().exit_code == 3


def test_a_fleet_finds_the_same_gaps(project, tmp_path):
    words = outside_header(project)
    put({"src/other.cu": OTHER, "harness.toml": 'targets = ["H100"]\n'})
    commit(project)
    put({"src/other.cu": OTHER + "int more;", "suites/kernel.cu": Path("suites/kernel.cu").read_text() + "#define A\n"})
    local = gate()
    with Lab(tmp_path) as lab:
        lab.scheduler()
        lab.worker(models=["H100", "H100"])
        flags = ("--cluster", lab.address, "--json", tmp_path / "out.json")
        finished = lab.harness("gate", "--base", "HEAD", *flags, cwd=project)
    assert (finished.code, "not all checked" in finished.output) == (3, True), finished.output
    (path,) = tmp_path.glob("out*.json")
    assert json.loads(path.read_text())["gaps"] == list(local.gaps)
    assert (words in local.gaps[0], "The code of src/other.cu changed" in local.gaps[1]) == (True, True)
