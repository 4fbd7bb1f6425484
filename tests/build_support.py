"""A small project whose build takes no time: it writes a header that the kernel includes."""

import json
import time
from pathlib import Path

from support import commit, harness

from harness.compiler.cache import cache_folder

SUITE = """\
build: sh make.sh
reference: reference.py:twice
cases:
  check: {n: 8}
args:
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  plain:
    source: kernel.cu
    launch: {kernel: twice, grid: 1, block: n, args: [x, y]}
"""
FILES = {
    "suite.yaml": SUITE,
    "reference.py": "def twice(x):\n    return 2 * x\n",
    "kernel.cu": '#include "factor.h"\n'
    "__global__ void twice(const float* x, float* y) { y[threadIdx.x] = FACTOR * x[threadIdx.x]; }\n",
    "factor.txt": "2\n",
    "make.sh": 'echo built >> "$BUILD_COUNT"\necho "#define FACTOR $(cat factor.txt)" > factor.h\n',
    "harness.toml": 'targets = ["H100"]\n',
    ".gitignore": "factor.h\n",
}


def share_compiled(cache):
    """Gives a cache of builds the binaries that all tests share, so that it does not compile the CPU device again."""
    cache.mkdir(parents=True, exist_ok=True)
    for name in (f"{number:02x}" for number in range(256)):
        (cache_folder() / name).mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(cache_folder() / name)


class Project:
    def __init__(self, folder, files=None):
        self.root, self.cache, self._count = folder / "project", folder / "cache", folder / "count"
        self.env = {"HARNESS_CACHE_DIR": str(self.cache), "BUILD_COUNT": str(self._count)}
        self._count.touch()
        share_compiled(self.cache)
        self.write(FILES | (files or {}))
        self.base = commit(self.root)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    @property
    def builds(self):
        return len(self._count.read_text().splitlines())

    def harness(self, *arguments, device="cpu", env=None):
        path = self.root.parent / "run.json"
        path.unlink(missing_ok=True)
        done = harness(*arguments, "--device", device, "--json", path, cwd=self.root, env=self.env | (env or {}))
        done.json = json.loads(path.read_text()) if path.exists() else None
        return done

    def run(self, *flags, **options):
        return self.harness("run", "suite.yaml", "--no-record", *flags, **options)

    def gate(self, *flags, **options):
        return self.harness("gate", "suite.yaml", "--base", self.base, *flags, **options)


def verdicts(done):
    return {cell["verdict"] for cell in done.cells}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
