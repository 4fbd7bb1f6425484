"""Running the harness as a user does."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def run_arguments(json_path: Path, *arguments: str | Path) -> list[str]:
    """What follows `python -m`."""
    return ["harness", "run", *map(str, arguments), "--no-record", "--json", str(json_path)]


def run(*arguments: str | Path) -> dict[str, Any]:
    """The JSON of `harness run`, which records nothing."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.json"
        command = [sys.executable, "-m", *run_arguments(path, *arguments)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if not path.exists():
            sys.exit(done.stderr)
        document: dict[str, Any] = json.loads(path.read_text())
    return document
