"""`harness init FOLDER`: the suites that work as they are drafted, and settings that list the other kernel files."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import gpus
from harness.errors import HarnessError, shown
from harness.files import read_text
from harness.options import Listener, Options
from harness.pipeline.run import run_suites
from harness.results import Outcome
from harness.scaffold.init.draft import Draft
from harness.scaffold.init.placing import create, is_free, suite_names
from harness.scaffold.init.project import Project
from harness.settings import Settings, load_settings
from harness.suite.find import suites_in
from harness.suite.load import load_suite
from harness.text import counted, listed, printable

_TRIED_AT_ONCE = 8
_SETTINGS = """\
# Settings of the kernel harness.

# A gate lets these kernel files change although no suite checks them.
# To gate one, run harness init on it, and delete its line.
"""


@dataclass
class _Candidate:
    draft: Draft
    path: Path
    obstacle: str = ""  # to keeping it as it is


def init_folder(project: Project, folder: Path, say: Callable[[str], None]) -> None:
    root, settings = project.root, load_settings(project.root)
    files = project.kernel_files(folder)
    if not files:
        raise HarnessError(f"{shown(folder)} holds no CUDA, Triton or CuPy kernel. Name a folder or a file that does.")
    files = sorted({*files, *project.fetching_files(folder)})
    say(f"Reading {counted(len(files), 'kernel file')}.")
    drafts = list(
        {
            (each.file, each.name, each.kernels): each for file in files for each in project.drafts(file, own=True)
        }.values()
    )
    every = [
        _Candidate(draft, root / "suites" / f"{name}.yaml")
        for draft, name in zip(drafts, suite_names(drafts), strict=True)
    ]
    present = {project.name_of(path) for path in _sources(suites_in(root / "suites")) if path.is_relative_to(root)}
    new = [each for each in every if is_free(each.draft.files(each.path)) and each.draft.file not in present]
    for each in new:
        each.obstacle = f"{counted(each.draft.marks, 'value')} to fill in" if each.draft.marks else ""
        each.obstacle = each.draft.hazard or each.obstacle
    complete = [each for each in new if not each.obstacle]
    triable = [each for each in complete if "build" not in each.draft.keys]
    for start in range(0, len(triable), _TRIED_AT_ONCE):
        say(f"Trying suites on the CPU: {start} of {len(triable)} done.")
        _try(triable[start : start + _TRIED_AT_ONCE], settings)
    for each in triable:
        if each.obstacle and (forward := each.draft.without_backward()):
            say(f"The backward pass of {forward.name} in {forward.file} is left unchecked: {each.obstacle}.")
            each.draft, each.obstacle = forward, ""
            _try([each], settings)
    kept = [each for each in new if not each.obstacle]
    if new and not kept and not suites_in(root / "suites"):  # a gate needs one suite
        kept = [min(new, key=lambda each: (bool(each.draft.hazard), each.draft.marks or 3))]
    for each in kept:
        create(each.draft.files(each.path))
        remark = each.obstacle or (
            "passes on the CPU" if each in triable else "not tried, as it needs a build and a GPU"
        )
        say(f"Wrote {shown(each.path)} for {each.draft.name}: {remark}.")
    left = [each for each in new if each not in kept]
    gated = project.run_by([each.draft for each in every if each not in left]) | present
    ungated = {file: _why(file, left) for file in project.kernel_files(root) if file not in gated}
    _write_settings(root, settings, ungated, say)
    for file in sorted({each.draft.file for each in left} & gated):
        say(f"{shown(root / file)} has kernels with no suite yet ({_why(file, left)}). Run harness init on that file.")
    say("Next, check that the suites ask what you want, and commit them:\n  harness run")


def _sources(paths: Sequence[Path]) -> list[Path]:
    sources = []
    for path in paths:
        with suppress(HarnessError):
            sources += [each.source.resolve() for each in load_suite(path).variants if each.source]
    return sources


def _try(candidates: Sequence[_Candidate], settings: Settings) -> None:
    """Check them on the CPU device, from the place that they are meant for, and take them away again."""
    texts = {path: text for each in candidates for path, text in each.draft.files(each.path).items()}
    folder = candidates[0].path.parent
    had_folder, created = folder.exists(), []
    try:
        for path, text in texts.items():
            create({path: text})
            created.append(path)
        _check(candidates, settings)
    finally:
        for path in created:
            path.unlink(missing_ok=True)
        if not had_folder:
            with suppress(OSError):
                folder.rmdir()


def _check(candidates: Sequence[_Candidate], settings: Settings) -> None:
    options = Options(device="cpu", bench=False, targets=(settings.emulate or gpus.table()["H100"],))
    try:
        done = run_suites([load_suite(each.path) for each in candidates], options, settings, Listener())
    except HarnessError as error:
        for each in candidates:
            if len(candidates) > 1:
                _check([each], settings)
            else:
                each.obstacle = str(error).partition("\n")[0]
        return
    if done.interrupted:
        raise KeyboardInterrupt
    for each in candidates:
        cells = [cell for cell in done.cells if cell.suite == each.path.stem and not cell.bench]
        if other := next((cell for cell in cells if cell.outcome is not Outcome.PASSED), None):
            each.obstacle = f"its draft ends in {other.reason} on the CPU"


def _why(file: str, left: Sequence[_Candidate]) -> str:
    return listed((f"{each.draft.name}: {each.obstacle}" for each in left if each.draft.file == file), "; ", most=3)


def _write_settings(root: Path, settings: Settings, ungated: dict[str, str], say: Callable[[str], None]) -> None:
    """Each file is listed by itself, so that a kernel file that is added later still needs a suite."""
    lines = ["ungated = ["]
    for file, why in ungated.items():
        pattern = json.dumps(printable(file if "/" in file else f"./{file}"), ensure_ascii=False)
        lines.append(f"    {pattern}," + (f"  # {printable(' '.join(why.split()))}" if why else ""))
    setting = "\n".join([*lines, "]"]) if ungated else "ungated = []"
    path, project = root / "harness.toml", root / "pyproject.toml"
    if not os.path.lexists(path) and not (project.is_file() and "tool.harness" in read_text(project)):
        create({path: f"{_SETTINGS}{setting}\n"})
        say(f"Wrote {shown(path)}, which lists {counted(len(ungated), 'kernel file')} as ungated.")
    elif ungated and not settings.ungated:
        say(f"Your settings are left as they are. For a gate to have an answer without these files, add:\n{setting}")
