"""Gate each of a project's last commits against its parent, without a GPU, as if it had always had these suites."""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.repository import commit, harness
from harness.project.git import run_git


def check_out(clone: Path, revision: str, added: Path | None) -> None:
    run_git(clone, "checkout", "--quiet", "--force", "--detach", revision)
    if added:
        shutil.copytree(added, clone, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))


def replay(clone: Path, revision: str, added: Path | None) -> int:
    """Print a line for the commit, and the gate's report unless it passes. Return the exit code."""
    check_out(clone, f"{revision}^", added)
    base = commit(clone)
    check_out(clone, revision, added)
    run_git(clone, "reset", "--quiet", "--soft", base)
    commit(clone)
    start = time.monotonic()
    done = harness(clone, "gate", "--base", base, "--device", "cpu")
    changed = run_git(clone, "diff", "--name-only", base, "HEAD").splitlines()
    print(f"{revision[:8]}  exit {done.returncode}  {time.monotonic() - start:3.0f} s  {' '.join(changed)}", flush=True)
    if done.returncode:
        print("".join(f"    {line}\n" for line in done.stdout.splitlines() if line), flush=True)
    return done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", metavar="REPOSITORY", help="a path or a URL. It is cloned, and not changed")
    parser.add_argument("added", type=Path, nargs="?", metavar="FOLDER", help="suites and settings to add to its root")
    parser.add_argument("--last", default="HEAD", metavar="REF", help="the newest commit to gate")
    parser.add_argument("--commits", type=int, default=30)
    arguments = parser.parse_args()
    if arguments.added and not arguments.added.is_dir():
        parser.error(f"{arguments.added} is no folder. Take one of benchmarks/replay, or leave it out")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch)
        run_git(Path.cwd(), "clone", "--quiet", "--", arguments.repository, scratch)
        flags = ("--first-parent", "--min-parents=1", f"--max-count={arguments.commits}")
        revisions = run_git(clone, "rev-list", *flags, arguments.last).split()
        codes = Counter(replay(clone, revision, arguments.added) for revision in revisions)
    print(f"{len(revisions)} commits, exit codes {dict(sorted(codes.items()))}")


if __name__ == "__main__":
    main()
