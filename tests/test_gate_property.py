"""Random projects, whose Python reaches a factor of 2 by many routes. The gate must see every change to it."""

import random
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from fake_gpu import FakeGpus
from gate_support import part
from safetensors.numpy import save
from support import commit, git

from harness import gpus
from harness.gating.examine import Policy
from harness.gating.gate import gate_suites
from harness.options import Listener, Options
from harness.settings import Settings
from harness.suite.find import load_suites

KERNEL = """\
extern "C" __global__ void scale(int n, int work, float factor, const float* x, float* y) {
    if (threadIdx.x < n) y[threadIdx.x] = factor * x[threadIdx.x];
}
"""
SUITE = """\
source: kernel.cu
reference: reference.py:reference
inputs: inputs.py:inputs
cases: {check: {n: 8}, bench: {n: 64}}
let: {work: 10}
args:
  n: int32
  factor: float32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  launched: {launch: {kernel: scale, grid: 1, block: 64, args: [n, work, factor, x, y]}}
"""
PROLOGUE = "import ctypes, importlib, os, runpy, subprocess, sys\nHERE = os.path.dirname(__file__)\n"
FUNCTIONS = {
    "reference": "def reference(x, n):\n    return {} * x\n",
    "inputs": "def inputs(n):\n    return {{'factor': float({})}}\n",
    "call": "def call(x, n):\n    return {} * x\n",
}


@dataclass(frozen=True)
class Link:
    target: str


def tensors(factor):
    return save({"factor": np.array([float(factor)])})


@cache
def library(factor):
    source = f'extern "C" int factor() {{ return {factor}; }}'
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["g++", "-shared", "-xc++", "-", "-o", f"{folder}/out"], input=source.encode(), check=True)
        return Path(folder, "out").read_bytes()


# An expression for the factor, the files that make it 2, and the one file that makes it something else. None deletes.
ROUTES = {
    "import": ("__import__('helper').F", {"helper.py": "F = 2"}, {"helper.py": "F = 3"}),
    "computed_import": ("importlib.import_module('back' + 'end').F", {"backend.py": "F = 2"}, {"backend.py": "F = 3"}),
    "namespace": ("importlib.import_module('a.b.c').F", {"a/b/c.py": "F = 2"}, {"a/b/c.py": "F = 3"}),
    "search_path": (
        "(sys.path.append(HERE + '/src') or __import__('far').F)",
        {"src/far.py": "from near import F", "src/near.py": "F = 2"},
        {"src/near.py": "F = 3"},
    ),
    "run_path": ("runpy.run_path(HERE + '/script')['F']", {"script": "F = 2"}, {"script": "F = 3"}),
    "docstring": ("int(__import__('told').__doc__)", {"told.py": "'2'"}, {"told.py": "'3'"}),
    "comment": ("int(open(HERE + '/note.py').read()[1:])", {"note.py": "#2"}, {"note.py": "#3"}),
    "shadowed": ("__import__('choice').F", {"choice.py": "F = 2"}, {"choice/__init__.py": "F = 3"}),
    "optional_module": (
        "__import__('either').F",
        {"either.py": "try:\n    from fast import F\nexcept ImportError:\n    F = 3", "fast.py": "F = 2"},
        {"fast.py": None},
    ),
    "joined": ("int(open(os.path.join(HERE, 'd', 'f.txt')).read())", {"d/f.txt": "2"}, {"d/f.txt": "3"}),
    "documentation": ("int(open(HERE + '/TABLE.md').read())", {"TABLE.md": "2"}, {"TABLE.md": "3"}),
    "descriptor": ("int(os.read(os.open(HERE + '/raw', 0), 1))", {"raw": "2"}, {"raw": "3"}),
    "file_added": ("len(os.listdir(HERE + '/terms'))", {"terms/a": "", "terms/b": ""}, {"terms/c": ""}),
    "file_deleted": ("len(list(os.scandir(HERE + '/terms')))", {"terms/a": "", "terms/b": ""}, {"terms/b": None}),
    "marker": ("(2 + os.path.exists(HERE + '/marker'))", {}, {"marker": ""}),
    "size": ("os.path.getsize(HERE + '/two')", {"two": ".."}, {"two": "..."}),
    "link": ("int(open(HERE + '/link').read())", {"2": "2", "3": "3", "link": Link("2")}, {"link": Link("3")}),
    "linked_folder": (
        "int(open(os.path.realpath(HERE + '/now/f')).read())",
        {"old/f": "2", "new/f": "3", "now": Link("old")},
        {"now": Link("new")},
    ),
    "native_reader": (
        "float(importlib.import_module('safetensors').safe_open(HERE + '/t', 'np').get_tensor('factor')[0])",
        {"t": tensors(2)},
        {"t": tensors(3)},
    ),
    "library": (
        "ctypes.CDLL(HERE + '/libf.so').factor()",
        {"libf.so": lambda: library(2)},
        {"libf.so": lambda: library(3)},
    ),
    "process": ("int(subprocess.check_output(['cat', HERE + '/piped']))", {"piped": "2"}, {"piped": "3"}),
}
WHEN = ("loaded", "called", "large")  # when the function goes by its route: `large` is in the bench case alone
SEEDS = range(3)


def put(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif content is not None:
            content = content() if callable(content) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)


@dataclass(frozen=True)
class Project:
    root: Path
    suites: dict[str, tuple[str, str]]  # by route, the function that takes it, and when

    def gate(self, options):
        paths = [self.root / route / f"{route}.yaml" for route in self.suites]
        settings = Settings(self.root, self.root / "results")
        try:
            return gate_suites(paths, load_suites(paths), "HEAD", options, Policy(), settings, Listener())
        finally:
            git(self.root, "checkout", "-q", ".")
            git(self.root, "clean", "-qfd")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The seeds share out the routes, and each route has a suite. One gate answers for all, as it imports torch."""
    root, suites = tmp_path_factory.mktemp("project"), {}
    for seed in SEEDS:
        rng = random.Random(seed)
        for route in random.Random(0).sample(sorted(ROUTES), len(ROUTES))[seed :: len(SEEDS)]:
            suites[route] = rng.choice(sorted(FUNCTIONS)), rng.choice(WHEN)
    for route, (role, when) in suites.items():
        expression, files, _ = ROUTES[route]
        start = PROLOGUE + (f"FACTOR = {expression}\n" if when == "loaded" else "")
        factor = {"loaded": "FACTOR", "called": expression, "large": f"({expression} if n > 8 else 2)"}[when]
        python = {f"{name}.py": text.format(2) for name, text in FUNCTIONS.items()}
        python[f"{role}.py"] = start + FUNCTIONS[role].format(factor)
        suite = SUITE + ("  called: {call: 'call.py:call'}\n" if role == "call" else "")
        put(root / route, {f"{route}.yaml": suite, "kernel.cu": KERNEL, "unread.txt": "", **python, **files})
    commit(root)
    return Project(root, suites)


@pytest.fixture(params=["cpu", "gpu"])
def device(request, tmp_path):
    """Its options, and a function that gives the launches that were timed."""
    if request.param == "cpu":
        yield Options("cpu", targets=(gpus.table()["H100"],)), list
        return
    with FakeGpus(tmp_path).plugged_in() as gpu:
        yield Options("cuda", only_gpu=True), lambda: [place for each in gpu.measurements for place in each["places"]]


def test_a_file_that_makes_a_result_wrong_never_passes(project, device):
    for route in project.suites:
        put(project.root / route, ROUTES[route][2])
    run = project.gate(device[0])
    for route, (role, when) in project.suites.items():
        gaps = tuple(gap for gap in run.gaps if f"/{route}/" in gap)
        code = replace(part(run, route), gaps=gaps).exit_code
        assert code == (3 if when == "large" and not run.device.is_gpu else 1), (route, role, when)


def test_a_file_that_nothing_reads_passes_and_no_launch_is_timed(project, device):
    options, timed = device
    for route in project.suites:
        put(project.root / route, {"unread.txt": "edited", "unread.py": "F = 3"})
    run = project.gate(options)
    assert (timed(), run.gaps) == ([], ())
    for route, (role, when) in project.suites.items():
        needs_timing = (route, role) == ("process", "call") and not run.device.is_gpu
        assert part(run, route).exit_code == (3 if needs_timing else 0), (route, role, when)
        if route != "process":
            assert {cell.reason for cell in part(run, route).cells} == {"identical"}, (route, role, when)
