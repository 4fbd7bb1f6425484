"""What runs inside the user's program, which gets a copy of this package as its `sitecustomize`.

That program's Python may be as old as 3.9, and may have neither the harness nor NumPy. So these modules import only
each other and the standard library.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import sys
from pathlib import Path


def _start() -> None:
    from .patch import watch
    from .recorder import Recorder

    folder = Path(__file__).parents[2]
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    watch(Recorder(folder, request["module"], request["name"], request["reference"]))


def _run_own_sitecustomize() -> None:
    """Run the one that this package hides."""
    ours = str(Path(__file__).parents[1])
    sys.path[:] = [entry for entry in sys.path if entry != ours]
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _start()
    _run_own_sitecustomize()
