"""The file of raw data: `steps[step][tool]` holds figures or an `error`, and under `taken` their provenance."""

import json
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.files import write_atomically

FORMAT = 1
Data = dict[str, Any]


def load(path: Path) -> Data:
    try:
        data = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise HarnessError(f"{path} cannot be read ({error}). Give a file that this benchmark wrote.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT or "steps" not in data:
        raise HarnessError(f"{path} is not this benchmark's data, in format {FORMAT}. Give another file with --json.")
    return data


def save(path: Path, data: Data) -> None:
    write_atomically(path, (json.dumps(data, indent=1) + "\n").encode())


def resume(path: Path, gpu: str | None, quick: bool) -> Data:
    """What the file holds, marked as kept. Figures of another GPU model or effort never mix: they are moved aside."""
    data: Data = {"format": FORMAT, "gpu": gpu, "quick": quick, "steps": {}}
    if not path.exists():
        return data
    old = load(path)
    if (old["gpu"], old["quick"]) != (gpu, quick):
        number = 1
        while (aside := path.with_suffix(f".{number}.json")).exists():
            number += 1
        path.rename(aside)
        print(
            f"{path} held a {'quick' if old['quick'] else 'full'} run on {old['gpu'] or 'no GPU'}. It is now {aside}."
        )
        return data
    for entries in old["steps"].values():
        for entry in entries.values():
            entry["kept_from_an_earlier_run"] = True
    return old
