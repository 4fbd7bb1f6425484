"""`harness capture`, from a program to a suite that runs."""

import ast
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import COMMAND, ENVIRONMENT, ROOT, harness, run

from harness.errors import HarnessError
from harness.scaffold.capture.calls import read_recording
from harness.scaffold.capture.draft import Files, draft, no_calls
from harness.scaffold.capture.program import Target, run_program
from harness.suite.load import load_suite

PYTHON = sys.executable


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


# One program makes all the calls that need torch. Each operator gets a recorder, as it would in a capture of its own.
OPS = """\
import torch

def gather(x, index, mask=None, *, scale=1.0, mode="sum", out_dtype=None):
    y = x[index] * scale if mask is None else x[index] * mask[:, None]
    return (y.sum(1) if mode == "sum" else y.amax(1)).to(out_dtype or y.dtype), index.max()

class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, w):
        context.save_for_backward(x, w)
        return x * x * w

    @staticmethod
    def backward(context, grad):
        x, w = context.saved_tensors
        return 2 * x * w * grad, (x * x * grad).sum(0)

square = Square.apply

def step(params, grads, rate, betas, counts):
    for param, grad in zip(params, grads):
        param -= rate * betas[0] * grad
    counts += 1

@torch.library.custom_op("captured::logarithm", mutates_args=())
def logarithm(x: torch.Tensor, k: int) -> torch.Tensor:
    return k * x.log()

class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.password = 2.0, "swordfish"
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh())
        self.shifts = torch.nn.ParameterList([torch.randn(4)])

    def forward(self, x):
        return {"y": self.layers(x + self.shifts[0]) * self.gain}
"""
REFERENCES = """\
from lib.ops import gather, step

def square(x, w):
    return x * x * w
"""
PROGRAM = """\
import sys
from pathlib import Path
from harness.scaffold.capture.hook.patch import watch
from harness.scaffold.capture.hook.recorder import Recorder

for folder, module, name, reference in {requests}:
    watch(Recorder(Path(folder), module, name, reference))
sys.path.insert(0, "src")

import torch
from lib import Layer, gather, logarithm, square, step

torch.manual_seed(0)
for n in range(1, 200):
    gather(torch.randn(n + 3, 5), torch.randint(n + 3, (n,)), scale=0.5)
index = torch.tensor([2, 0, 7])
gather(torch.randn(5, 8).half().t(), index, index > 1, mode="max", out_dtype=torch.float32)
square(torch.randn(3, 6, requires_grad=True), torch.randn(6, requires_grad=True)).sum().backward()
with torch.autocast("cpu", torch.bfloat16):
    Layer()(torch.randn(2, 4))
square(torch.randn(7, 9)[:, 1:7], torch.randn(1).expand(6))
params = [torch.randn(30), torch.randn(5, 6)]
step(params, [torch.randn_like(each) for each in params], torch.tensor(0.1), (0.9, 0.99), torch.zeros(2).int())
logarithm(torch.rand(10) + 1, 3)
for _ in range(2):
    Layer()(torch.randn(5, 4))["y"].sum().backward()
"""
CAPTURED = {
    "gather": ("lib:gather", "references:gather"),
    "square": ("lib.ops:Square.apply", "references:square"),
    "step": ("lib:step", "references:step"),
    "logarithm": ("torch.ops.captured.logarithm", None),
    "layer": ("lib:Layer.forward", None),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    targets = {name: [text and Target.parse("--op", text) for text in pair] for name, pair in CAPTURED.items()}
    requests = [(name, op.module, op.name, ref and [ref.module, ref.name]) for name, (op, ref) in targets.items()]
    library = {"src/lib/__init__.py": "from .ops import *\n", "src/lib/ops.py": OPS, "src/references.py": REFERENCES}
    write(root, library | {"train.py": PROGRAM.format(requests=requests)})
    for name in ("suites", *targets):
        (root / name).mkdir()
    subprocess.run([PYTHON, "train.py"], cwd=root, env=ENVIRONMENT, check=True)
    for name, (op, reference) in targets.items():
        files = Files.beside(root / "suites" / f"{name}.yaml")
        for path, content in draft(read_recording(root / name), root / name, op, reference, files).contents.items():
            path.write_bytes(content)
    return root


def written(project, name):
    return yaml.safe_load((project / "suites" / f"{name}.yaml").read_text())


def test_the_written_suites_run_as_they_are(project, device):
    finished = run("suites", "--no-bench", device=device, cwd=project)
    assert (finished.code, finished.results()) == (0, {"passed"}), finished.output
    variants = {"gather", "gather_2", "Square", "Square_backward", "step", "logarithm", "Layer", "Layer_backward"}
    assert {cell["variant"] for cell in finished.cells} == variants | {"Layer_2"}


def test_many_calls_become_a_few_cases_of_each_form(project):
    suite = written(project, "gather")
    assert [case["form"] for case in suite["cases"]["check"]] == [1, 1, 1, 1, 2]
    assert suite["cases"]["check"][0]["m"] == 1
    assert max(case.get("m", 0) for case in suite["cases"]["bench"]) == 199
    assert suite["variants"]["gather"]["let"] == {"scale": 0.5}
    transposed = suite["variants"]["gather_2"]["args"]["x"]
    assert (transposed["dtype"], transposed["view"]) == ("float16", {"strides": [2, 16]})


def test_slices_and_broadcasts_keep_their_layout(project):
    suite = written(project, "square")
    assert suite["cases"]["check"][1] == {"n": 7, "x_offset": 4, "x_stride0": 9, "w_stride0": 0}
    assert suite["variants"]["Square_backward"]["backward"] == ["x", "w"]


def test_what_is_written_in_place_is_an_output(project):
    args = written(project, "step")["args"]
    assert [name for name, arg in args.items() if arg.get("role") == "inout"] == ["params_0", "params_1", "counts"]
    assert args["counts"]["init"] == "zeros"


def test_a_call_under_autocast_has_its_own_variant(project):
    variant = written(project, "layer")["variants"]["Layer_2"]
    assert (variant["precision"], variant["args"]["y"]["dtype"]) == ("bfloat16", "bfloat16")


def test_only_integer_arrays_are_kept(project):
    (archive,) = (project / "suites").glob("*.npz")
    kept = np.load(archive)
    assert {kept[key].dtype.name for key in kept} == {"int64", "bool"}
    assert [2, 0, 7] in [kept[key].tolist() for key in kept]
    assert not any(b"swordfish" in path.read_bytes() for path in (project / "suites").iterdir() if path.is_file())


SCALE = """\
def scale(x, k=2, options=None):
    if k is None:
        raise ValueError
    return x * k
"""


def capture(folder, program, op="ops:scale", files=(), python=(PYTHON,)):
    """In this process, without torch. It returns the draft."""
    write(folder, {"ops.py": SCALE, "main.py": program, **dict(files)})
    (records := folder / "records").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        target = Target.parse("--op", op)
        ending = run_program([*python, "main.py"], target, None, records)
        if not (recording := read_recording(records)).calls:
            raise no_calls(recording, target, ending)
        made = draft(recording, records, target, None, Files.beside(folder / "suite.yaml"))
    for path, content in made.contents.items():
        path.write_bytes(content)
    return made


START = "import numpy as np, ops\nx = np.ones(3)\n"


def test_calls_are_seen_by_every_name_and_in_child_processes(tmp_path):
    package = {
        "lib/__init__.py": "from .inner import scale\nfrom . import early\n",
        "lib/inner.py": f"import functools\n{SCALE}TABLE = {{'a': scale}}\nthrice = functools.partial(scale, k=3)\n",
        "lib/early.py": "from .inner import scale\n",
    }
    program = """\
import multiprocessing, numpy as np, lib
if __name__ == "__main__":
    for function in (lib.scale, lib.early.scale, lib.inner.TABLE["a"], lib.inner.thrice):
        function(np.ones(3))
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=lib.scale, args=[np.ones(4)])
        child.start()
        child.join()
"""
    assert capture(tmp_path, program, "lib:scale", package).report[0].startswith("Saw 6 calls of lib:scale")


@pytest.mark.parametrize(
    ("op", "program"),
    [
        ("main:scale", f"import numpy\n{SCALE}if __name__ == '__main__':\n    scale(numpy.ones(3))\n"),
        ("numpy:dot", "from numpy import dot, ones\ndot(ones((2, 3)), ones((3, 4)))\n"),
    ],
)
def test_a_function_of_the_script_or_of_a_c_extension(tmp_path, op, program):
    assert capture(tmp_path, program, op).report[0].startswith("Saw 1 call")
    assert load_suite(tmp_path / "suite.yaml").check


def test_a_python_without_packages_runs_its_own_sitecustomize(tmp_path, monkeypatch):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    program = "import ops, sitecustomize\nops.scale(sitecustomize.VALUE)\n"
    capture(tmp_path, program, files={"site/sitecustomize.py": "VALUE = 21"}, python=[tmp_path / "bare/bin/python"])
    assert 21 in load_suite(tmp_path / "suite.yaml").check[0].values()


def test_the_hook_is_python_3_9():
    for path in (ROOT / "harness/scaffold/capture/hook").glob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 9))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        ("ops.scale(x, 2, object())", "set options to an object of type object"),
        ("ops.scale(x, 2, [0.123] * 9)", "set options to a list of length 9"),
        ("ops.scale(x, 2, [[0.123] * 3] * 3)", "set options to a list of length 3"),
        ("ops.scale(x, 2, list(np.full(9, 0.123)))", "set options to a list of length 9"),
        ("ops.scale(x, 2, np.arange(2**21 + 1))", "options has over 16 MiB of integers"),
    ],
)
def test_the_run_says_what_is_left_to_fill_in(tmp_path, call, remedy):
    assert not capture(tmp_path, START + call).is_complete
    with pytest.raises(HarnessError, match=remedy):
        load_suite(tmp_path / "suite.yaml")
    assert "0.123" not in (tmp_path / "suite_captured.py").read_text()


def test_a_suite_does_not_run_the_users_script_again(tmp_path):
    capture(tmp_path, f"{START}{SCALE}scale(x)", op="main:scale")
    with pytest.raises(HarnessError, match=r"Importing main\.py would run it"):
        load_suite(tmp_path / "suite.yaml")


def test_what_is_left_out_is_said(tmp_path):
    program = f"""{START}
for step in range(1100):
    ops.scale(x, step)
ops.scale(x, 2, object())
ops.scale(x[:0], 2, "empty")
try:
    ops.scale(x, None)
except ValueError:
    pass
"""
    made = capture(tmp_path, program)
    assert made.is_complete
    assert made.report[6].startswith("The random values of x keep to the sign")
    assert made.report[:6] == [
        "Saw 1103 calls of ops:scale, and chose 8 cases to check and 1 to time.",
        "Left out 992 calls: the cases have other sizes or scalars.",
        "Left out 100 calls: 1000 different calls had been recorded.",
        "Left out 1 call: no element was returned or changed.",
        "Left out 1 call: options is an object of type object.",
        "Left out 1 call: the operator raised an exception.",
    ]


def test_the_old_content_of_an_output_buffer_is_not_kept(tmp_path):
    fill = {"ops.py": "def scale(out):\n    out[:] = 1\n"}
    made = capture(tmp_path, START + "ops.scale(np.frombuffer(bytearray(b'a password!!'), 'int32'))", files=fill)
    assert made.report[-1] == "Kept no array's values."


def test_text_stays_text(tmp_path):
    text = 'a"b\\\n{c}: #'
    files = {"modes.py": "import enum\nclass Mode(enum.Enum):\n    FAST = object()"}
    program = f"{START}from modes import Mode\nops.scale(x, 2, [{text!r}, 'null', 'max', Mode.FAST])"
    assert "strings in options_0, options_1, options_2. " in capture(tmp_path, program, files=files).report[-1]
    load_suite(tmp_path / "suite.yaml")
    nodes = ast.walk(ast.parse((tmp_path / "suite_captured.py").read_text()))
    assert {text, "null", "FAST"} <= {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_a_library_of_the_project_gives_the_suite_a_build(tmp_path):
    library = Path(np.random.mtrand.__file__)
    (tmp_path / "own.so").write_bytes(library.read_bytes())
    capture(tmp_path, START + "import ctypes\nctypes.CDLL('./own.so')\nops.scale(x)", files={"setup.py": ""})
    assert load_suite(tmp_path / "suite.yaml").build.command == "python setup.py build_ext --inplace"


@pytest.mark.parametrize(
    ("op", "program", "python", "message", "code"),
    [
        ("ops:scale", "import ops", [PYTHON], "never called ops:scale", 3),
        ("ops:scale", "exit(4)", [PYTHON], "failed with exit code 4.* never imported ops", 3),
        ("ops:scael", "import ops", [PYTHON], "has no attribute 'scael'", 2),
        ("ops:scale", "pass", [PYTHON, "-I"], "No Python of the command took up the capture", 3),
        ("ops:scale", "pass", ["no-such-program"], "no-such-program cannot be run", 2),
        ("ops.py:scale", "pass", [PYTHON], "write MODULE:FUNCTION", 2),
    ],
)
def test_without_a_call_it_says_why(tmp_path, op, program, python, message, code):
    with pytest.raises(HarnessError, match=message) as caught:
        capture(tmp_path, program, op, python=python)
    assert caught.value.exit_code == code


ARGUMENTS = ("capture", "--op", "ops:scale", "-o", "suite.yaml", "--", PYTHON, "main.py")


def test_no_file_is_lost(tmp_path):
    write(tmp_path, {"ops.py": SCALE, "main.py": START + "ops.scale(x)\nopen('suite.yaml', 'a').write('mine')"})
    assert harness(*ARGUMENTS, cwd=tmp_path).code == 0
    assert load_suite(tmp_path / "suite_2.yaml").check
    again = harness(*ARGUMENTS, cwd=tmp_path)
    assert (again.code, (tmp_path / "suite.yaml").read_text()) == (2, "mine")


def test_an_interrupted_command_is_stopped_and_still_gives_a_suite(tmp_path):
    program = START + "import os, time\nops.scale(x)\nopen('p', 'w').write(str(os.getpid()))\nos.rename('p', 'pid')\n"
    write(tmp_path, {"ops.py": SCALE, "main.py": program + "time.sleep(100)"})
    with subprocess.Popen([*COMMAND, *ARGUMENTS], cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        assert b"The command was interrupted" in process.communicate()[0]
    assert process.returncode == 3
    assert load_suite(tmp_path / "suite.yaml").check
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_the_command_keeps_its_open_files_and_may_save_its_state_after_ctrl_c(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.scaffold.capture.program._SECONDS_TO_END", 0.01)
    with (tmp_path / "state").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        saving = f"sleep 0.1; kill -INT $PPID; sleep 0.5; echo saved >&{file.fileno()}"
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            assert run_program(["bash", "-c", saving], Target("ops", "scale"), None, tmp_path) == "was interrupted"
        finally:
            signal.signal(signal.SIGINT, handler)
    assert (tmp_path / "state").read_text() == "saved\n"


ON_GPU = """\
import cupy, numpy, torch, triton, triton.language as tl

@triton.jit
def take(x, index, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + tl.load(index + at, at < n, 0)), at < n)

def mixed(x, lengths):
    return x * int(lengths.numpy().sum())

twice = cupy.RawKernel('''extern "C" __global__ void twice(int n, const int* x, float* y) {
    if (threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x];
}''', "twice")
"""
ON_GPU_CALLS = {
    "take": "take[lambda meta: (triton.cdiv(100, meta['BLOCK']),)](x, torch.arange(100).cuda(), x * 0, 100, BLOCK=64)",
    "mixed": "mixed(x.requires_grad_(), torch.tensor([1, 2])).sum().backward()",
    "twice": "twice((1,), (32,), (numpy.int32(20), cupy.arange(20, dtype='int32'), cupy.zeros(20, 'float32')))",
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ON_GPU_CALLS)
def test_a_program_on_a_gpu(tmp_path, name):
    program = f"from ops import *\nx = torch.randn(100, device='cuda')\n{ON_GPU_CALLS[name]}"
    assert capture(tmp_path, program, f"ops:{name}", {"ops.py": ON_GPU}).is_complete
    finished = run("suite.yaml", "--only-gpu", device="cuda", cwd=tmp_path)
    assert (finished.code, finished.results()) == (0, {"passed"}), finished.output
