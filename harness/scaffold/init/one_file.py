"""`harness init FILE`: a suite for each of the file's operations, with marks where the code does not tell."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError, shown, suggest
from harness.scaffold.init.draft import Draft
from harness.scaffold.init.placing import create, set_aside, suite_names
from harness.scaffold.init.project import Project
from harness.suite.find import is_yaml
from harness.text import counted, listed


def init_file(project: Project, source: Path, wanted: Sequence[str], output: Path | None, *, force: bool) -> list[str]:
    """Write the suites, and return the lines that tell of them."""
    drafts = _drafts(project, source, wanted)
    default = project.root / "suites" if (project.root / "suites").is_dir() else source.parent
    if output and not output.is_dir():
        if not is_yaml(output):
            raise HarnessError(f"--output {output}: name a .yaml file, or a folder that exists.")
        if len(drafts) > 1:
            raise HarnessError(
                f"--output {output} names one suite, but {shown(source)} needs one for each of "
                f"{listed(draft.name for draft in drafts)}. Name a folder, or choose with --kernel."
            )
        paths = [output]
    else:
        names = [source.stem] if len(drafts) == 1 else suite_names(drafts)
        paths = [(output or default) / f"{name}.yaml" for name in names]
    lines, written = [], []
    for draft, path in zip(drafts, paths, strict=True):
        texts = draft.files(path)
        present = [each for each in texts if os.path.lexists(each)]
        if present and not force:
            lines.append(f"{shown(present[0])} exists. Choose another place with --output, or replace it with --force.")
            continue
        lines += [f"Kept the former {shown(each)} as {shown(set_aside(each))}." for each in present]
        create(texts)
        written.append(path)
        left = f", with {counted(draft.marks, 'value')} left to fill in" if draft.marks else ""
        lines.append(f"Wrote {' and '.join(map(shown, texts))} for {draft.name}{left}.")
    if not written:
        raise HarnessError("\n".join(lines))
    lines += dict.fromkeys(f"Before you run it: {draft.hazard}." for draft in drafts if draft.hazard)
    if project.unread:
        lines.append(f"Too involved to follow, so it needs a suite written by hand: {listed(project.unread)}.")
    return [*lines, "Read it through, and then:", f"  harness run {shlex.join(map(shown, written))}"]


def _drafts(project: Project, source: Path, wanted: Sequence[str]) -> list[Draft]:
    file = project.name_of(source)
    kernels = project.kernels(file)
    if not kernels and source.suffix == ".py":
        raise HarnessError(
            f"{shown(source)} has no function at its top level that launches a kernel of Triton or CuPy, or is not "
            "valid Python. Name the file that launches the kernels, or use harness capture."
        )
    if not kernels:
        raise HarnessError(
            f"{shown(source)} defines no __global__ function that can be seen without the preprocessor. "
            "If a macro makes the kernels, write the suite by hand; otherwise check the file's brackets."
        )
    for name in wanted:
        if not any(name in (kernel, kernel.rpartition("::")[2]) for kernel in kernels):
            raise HarnessError(f'{shown(source)} has no kernel "{name}". {suggest(name, set(kernels))}')
    if not (drafts := project.drafts(file, wanted)):
        raise HarnessError(
            f"{shown(source)}: {listed(project.unread)} is too involved to follow. Write its suite by hand."
        )
    return drafts
