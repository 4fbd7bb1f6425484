"""Running the user's command so that every Python that it starts records its calls of the operator."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError

_SECONDS_TO_END = 2.0
_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
# As in torch.ops.mylib.scale, torch.ops:mylib.scale, mylib::scale and mypackage:torch.ops.mylib.scale.
_OPERATOR = re.compile(rf"(?:({_DOTTED}):)?(?:torch[.:]ops[.:](\w+)[.:]|(\w+)::)(\w+(?:\.\w+)?)")


@dataclass(frozen=True)
class Target:
    """A function in a module. For one of torch.ops, the module is the one that registers it, or is empty."""

    module: str
    name: str

    @staticmethod
    def parse(flag: str, text: str) -> "Target":
        if parts := _OPERATOR.fullmatch(text):
            return Target(parts[1] or "", f"torch.ops.{parts[2] or parts[3]}.{parts[4]}")
        if not (parts := re.fullmatch(rf"({_DOTTED}):({_DOTTED})", text)) or parts[1].endswith(".py"):
            raise HarnessError(
                f"{flag} {text}: write MODULE:FUNCTION, with the module as you import it, such as mylib.ops:scale. "
                "For an operator of torch, write torch.ops.NAMESPACE.NAME."
            )
        return Target(parts[1], parts[2])

    @property
    def is_operator(self) -> bool:
        return self.name.startswith("torch.ops.")

    @property
    def word(self) -> str:
        """A short name for variants."""
        words = self.name.split(".")
        if self.is_operator:
            return words[3].strip("_")
        return words[0 if words[-1] in ("apply", "forward", "__call__") else -1].strip("_")

    def __str__(self) -> str:
        return self.name if self.is_operator else f"{self.module}:{self.name}"


def run_program(command: Sequence[str], op: Target, reference: Target | None, folder: Path) -> str | None:
    """Leave the records in `folder`. If the command does not succeed, return how it ended."""
    hook = folder / "path" / "sitecustomize"
    shutil.copytree(Path(__file__).with_name("hook"), hook, ignore=shutil.ignore_patterns("__pycache__"))
    request = {"module": op.module, "name": op.name, "reference": reference and [reference.module, reference.name]}
    (folder / "request.json").write_text(json.dumps(request), encoding="utf-8")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(hook.parent), os.environ.get("PYTHONPATH")))),
        "TORCH_COMPILE_DISABLE": "1",  # a compiled graph makes its calls out of Python's sight
    }
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)  # it may be given <(...)
    except OSError as error:
        raise HarnessError(
            f"{command[0]} cannot be run: {error.strerror}. Give the command after --, as in: -- python train.py"
        ) from None
    try:
        code = process.wait()
    except KeyboardInterrupt as interruption:
        _stop(process, is_terminated=signal.SIGTERM in interruption.args)
        return "was interrupted"
    if code < 0:
        return f"was ended by signal {-code}"
    return f"failed with exit code {code}" if code else None


def _stop(process: "subprocess.Popen[bytes]", *, is_terminated: bool) -> None:
    """It may be saving a checkpoint, so only a second interruption kills it.

    Ctrl-C has reached it too, but a SIGTERM that was sent to the harness alone has not.
    """
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)
            return
        if is_terminated:
            process.terminate()
        else:
            print("Waiting for the command to end. Press Ctrl-C again to kill it.", file=sys.stderr)
        process.wait()
    except KeyboardInterrupt:
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(_SECONDS_TO_END)  # in which a launcher such as torchrun ends its workers
        process.kill()
        process.wait()
