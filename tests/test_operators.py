"""A `call` that names one of torch.ops, and `backward`."""

import pytest
from support import run

from harness.check.operators import Backward
from harness.errors import HarnessError
from harness.suite.load import load_suite

OPS = """\
import os, torch

@torch.library.custom_op("mine::scale", mutates_args=())
def scale(x: torch.Tensor, w: torch.Tensor, gain: float, bias: torch.Tensor | None) -> torch.Tensor:
    return gain * x * w

def keep(ctx, inputs, output):
    ctx.save_for_backward(*inputs[:2])

def gradients(context, grad):
    x, w = context.saved_tensors
    return 3 * w * grad, 2 * x * grad, None, None  # wrong for w

scale.register_autograd(gradients, setup_context=keep)

def detached(x, w):
    return (3 * x * w).detach()

def counted(x, w):
    y = 3 * x * w
    y.register_hook(lambda _: note("b"))
    note("f")
    return y

def note(letter):
    with open(os.environ["PASSES"], "a") as file:
        file.write(letter)
"""
REFERENCE = """\
import torch

def scale(x, w, gain):
    return gain * x * w

def in_place(x, w, y):
    pass

def top(self):
    return {"value": self.amax(1), "at": self.argmax(1)}
"""
OVERLOADED = """\
reference: reference.py:top
cases: {check: {n: 9}}
let: {dim: 1}
args:
  self: {dtype: float32, shape: [n, 7]}
  value: {dtype: float32, shape: n, role: out}
  at: {dtype: int64, shape: n, role: out}
variants: {max: {call: torch.ops.aten.max}}
"""
SUITE = """\
reference: reference.py:scale
cases: {check: {n: 100}}
let: {gain: 3.0}
args:
  x: {dtype: float32, shape: n}
  w: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
"""


def write(folder, variants, suite=SUITE):
    for name, text in {"ops.py": OPS, "reference.py": REFERENCE, "suite.yaml": suite + variants}.items():
        (folder / name).write_text(text)
    return folder / "suite.yaml"


def test_operators_and_their_gradients_are_checked(tmp_path, device):
    variants = """\
  by_module: {call: "ops:torch.ops.mine.scale"}
  by_file: {call: "ops.py:torch.ops.mine.scale.default", backward: x}
  wrong_gradient: {call: "ops:torch.ops.mine.scale", backward: [x, w]}
  no_gradient: {call: "ops.py:detached", backward: x}
  unregistered: {call: torch.ops.mine.absent}
"""
    (tmp_path / "aten.yaml").write_text(OVERLOADED)
    finished = run(write(tmp_path, variants), tmp_path / "aten.yaml", device=device)
    for name in ("by_module", "by_file", "aten"):
        assert finished.results(name) == {"passed"}, finished.output
    assert finished.results("wrong_gradient") == {"mismatch"}
    assert "grad_w" in finished.of("wrong_gradient")[0]["message"]
    assert "none of its outputs has a gradient" in finished.of("no_gradient")[0]["message"]
    assert "MODULE:torch.ops.mine.absent" in finished.of("unregistered")[0]["message"]


def test_only_the_first_timed_call_makes_the_forward_pass(tmp_path):
    import torch

    call = load_suite(write(tmp_path, '  one: {call: "ops.py:counted", backward: w}\n')).variants[0].call
    forwards = []
    timed = Backward(call, lambda x, w: forwards.append(1) or x * w).repeated()
    x = torch.arange(3.0)
    found = [timed(x=x, w=torch.ones(3), grad_y=x)["grad_w"].tolist() for _ in range(3)]
    assert (found, len(forwards)) == ([[0, 1, 4]] * 3, 1)


@pytest.mark.gpu
def test_a_backward_pass_is_timed_without_the_forward_pass(tmp_path):
    path = write(tmp_path, '  both: {call: "ops.py:counted", backward: [x, w]}\n', SUITE.replace("check", "bench"))
    finished = run(path, "--only-gpu", device="cuda", env={"PASSES": str(tmp_path / "passes")})
    assert finished.code == 0 and finished.cells[0]["timing"], finished.output
    passes = (tmp_path / "passes").read_text()
    assert passes.count("b") >= passes.count("f") + 20


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("{call: 'ops.py:counted', backward: z}", 'backward names "z"'),
        ("{call: 'ops.py:counted', backward: []}", "needs the inputs to differentiate by"),
        ("{call: 'reference.py:in_place', backward: x}", 'writes "y" in place'),
        ("{call: 'ops.py:counted', backward: x, args: {grad_x: {dtype: float32, shape: n}}}", "with role out"),
        ("{call: torch.ops.mine}", "Write it as module:torch.ops.namespace.name"),
    ],
)
def test_a_slip_is_refused_on_loading(tmp_path, variant, message):
    with pytest.raises(HarnessError, match=message):
        load_suite(write(tmp_path, f"  one: {variant}\n"))
