"""`host:` runs a project's own launcher, with every check that a launch gets."""

import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from support import REFERENCE, ROOT, SUITE, TESTS, run, write_suite

HEAD = SUITE.partition("  plain:")[0]
KINDS = (TESTS / "host" / "kinds.cu").read_text()
NAMES = re.findall(r"^KIND\((\w+)\)", KINDS, re.M)
ON_A_GPU = [name for name in NAMES if "__cpu_" not in name]
ARGUMENTS = """\
  passed__every_kind:
    host:
      function: ops::twice<{float32}, {2 * 16}>
      args: [{shape: {sizes: [3, n]}, x: x, tile: [4, 5]}, y, 0, 1.5, 1, true, [1, 2], [10, 20, 30], {sizes: [8, 9]},
             stream]
  passed__overloaded: {host: [zero: y, {function: ops::overloaded, args: [n, x, y]}]}
  passed__deduced: {host: {function: ops::deduced, args: [n, x, y]}}
  signature__another_type: {host: {function: ops::of_doubles, args: [n, x, y]}}
  signature__too_few: {host: {function: ops::of_doubles, args: [n, y]}}
  compile_error__misspelt: {host: {function: ops::thrice, args: [n, x, y]}}
"""


def finished(source, variants, device):
    with TemporaryDirectory() as folder:
        return run(write_suite(Path(folder), HEAD + variants, source, REFERENCE), device=device)


@cache
def kinds(device):
    names = ON_A_GPU if device == "cuda" else NAMES
    lines = (
        f"  {name}: {{host: {{function: launch, args: [{NAMES.index(name)}, n, x, y, stream]}}}}\n" for name in names
    )
    return finished(KINDS, "".join(lines), device)


@cache
def arguments(device):
    return finished((TESTS / "host" / "arguments.cu").read_text(), ARGUMENTS, device)


@pytest.mark.parametrize("name", NAMES + re.findall(r"^  (\w+):", ARGUMENTS, re.M))
def test_every_launcher_gets_the_result_in_its_name(name, device):
    if device == "cuda" and "__cpu_" in name:
        pytest.skip("a GPU may do anything with it")
    cells = (kinds if name in NAMES else arguments)(device).of(name)
    assert cells
    for cell in cells:
        assert (cell["reason"] or cell["outcome"]) == name.partition("__")[0], (cell["case"], cell["message"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("compile_error__calls_another_file", "calls of_another_file, which its source does not define"),
        ("race__no_barrier", "kernel.cu:49"),
        ("crash__block_too_large", "needs 2048 threads in a block"),
        ("crash__no_opt_in", "Raise cudaFuncAttributeMaxDynamicSharedMemorySize"),
        ("crash__reads_an_array_on_the_host", "reads or writes x on the host"),
        ("crash__exits", "calls exit(0).\nno such size"),
        ("crash__asserts", "n % 7 == 5 at kernel.cu"),
        ("crash__divides_by_zero", "divides by zero on the host"),
        ("crash__throws", "no such layout"),
        ("signature__another_type", "that gets x is a pointer to float64"),
        ("signature__too_few", "too few arguments"),
        ("compile_error__misspelt", 'has no function "ops::thrice"'),
    ],
)
def test_a_failure_names_its_cause(name, words, device):
    assert words in (kinds if name in NAMES else arguments)(device).of(name)[-1]["message"]


def test_resources_are_those_of_the_launches_that_it_makes(device):
    shared = {name: kinds(device).of(name)[0]["resources"]["shared"] for name in ("passed__plain", NAMES[7])}
    assert shared == {"passed__plain": 0, "passed__opts_in_to_shared_memory": 60000}


def test_cub_runs_anywhere_and_cublas_on_a_gpu(device):
    names = "cub", "cublas", "cublas_misused"
    lines = (
        f"  {name}: {{host: {{function: launch, args: [{at}, n, x, y, stream]}}}}\n" for at, name in enumerate(names)
    )
    done = finished((TESTS / "host" / "libraries.cu").read_text(), "".join(lines), device)
    results = [{cell["reason"] or cell["outcome"] for cell in done.of(name)} for name in names]
    others = [{"passed"}, {"mismatch"}] if device == "cuda" else [{"unsupported"}] * 2
    assert results == [{"passed"}, *others], done.output
    assert device == "cuda" or "calls cublasCreate_v2, which needs a GPU" in done.output


def test_the_recipes_pass(tmp_path, device):
    """They are steps of one variant, so that nvcc runs once."""
    recipes = (ROOT / "docs" / "launchers.md").read_text().partition("## Recipes")[2]
    source = re.sub(
        r'#include "\w+.cu"', '#include "project.cu"', "".join(re.findall(r"```cuda\n(.*?)```", recipes, re.S))
    )
    args, steps, results = {}, [], []
    for recipe in map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", recipes, re.S)):
        function, own = recipe["host"]["function"], yaml.safe_load(HEAD)["args"] | recipe.get("args", {})
        arrays = {name: f"{name}_{function}" for name in recipe["host"]["args"] if name in own and name != "n"}
        args |= {new: own[name] for name, new in arrays.items()}
        steps.append({"function": function, "args": [arrays.get(each, each) for each in recipe["host"]["args"]]})
        role = {new: own[name].get("role", "in") for name, new in arrays.items()}
        given, output = (next(name for name in role if role[name] in (each, "inout")) for each in ("in", "out"))
        results.append((output, function, given))
    reference = (TESTS / "host" / "recipes.py").read_text()
    reference += f"def twice({', '.join(given for *_, given in results)}):\n"
    reference += "    return dict(" + ", ".join("{}={}({})".format(*each) for each in results) + ")\n"
    args["y_run_noise"] = args["y_run_noise"] | {"tolerance": {"atol": 1e-6}}
    suite = yaml.safe_load(HEAD) | {"include": str(TESTS / "host"), "args": args, "variants": {"all": {"host": steps}}}
    suite["cases"] = {"check": {"n": 5}}
    done = run(write_suite(tmp_path, yaml.safe_dump(suite), source, reference), device=device)
    assert len(steps) == 6
    assert (done.code, done.results()) == (0, {"passed"}), done.output
