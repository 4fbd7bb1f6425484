"""Finding the headers and libraries that belong with the NVRTC in use."""

import os
import re
from pathlib import Path


def loaded_library(stem: str) -> Path | None:
    """The file that this process loaded for, say, "libnvrtc"."""
    match = re.search(rf" (/.*/{stem}\.so[.\d]*)$", Path("/proc/self/maps").read_text(errors="replace"), re.M)
    return Path(match[1]) if match else None


def roots(version: tuple[int, int]) -> list[Path]:
    """Folders that hold `include` or `lib`: NVRTC's own wheel set first, then a system toolkit of the same version."""
    found = []
    if library := loaded_library("libnvrtc"):
        home = library.parents[1]
        # CUDA 12's wheels have a folder each; CUDA 13's share one.
        found += [home, *(home.parent / f"cuda_{part}" for part in ("runtime", "nvcc", "cccl", "cupti"))]
    for name in (os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), "/usr/local/cuda"):
        if name and _runtime_version(Path(name)) == version:
            found += [Path(name), Path(name) / "extras" / "CUPTI"]
    return [folder for folder in dict.fromkeys(found) if folder.is_dir()]


def _runtime_version(root: Path) -> tuple[int, int] | None:
    try:
        text = (root / "include" / "cuda_runtime_api.h").read_text(errors="replace")
    except OSError:
        return None
    match = re.search(r"#define\s+CUDART_VERSION\s+(\d+)", text)
    return (int(match[1]) // 1000, int(match[1]) % 1000 // 10) if match else None


def header_folders(version: tuple[int, int]) -> list[Path]:
    folders = (root / part for root in roots(version) for part in ("include", "include/cccl"))
    return [folder for folder in folders if folder.is_dir()]
