"""`harness capture`."""

import itertools
import os
import shlex
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.cli.outputs import require_writable
from harness.errors import HarnessError, NoAnswerError, shown
from harness.files import write_atomically
from harness.text import printable


def capture(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="Your tests, or a training script.")],
    op: Annotated[str, Option(metavar="MODULE:FUNCTION", help="The operator. It may be torch.ops.NAMESPACE.NAME.")],
    output: Annotated[Path, Option("--output", "-o", metavar="SUITE.yaml", help="The suite to write.")],
    reference: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="It takes the same arguments. Default: the base's result.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite the suite and the files beside it.")] = False,
) -> None:
    """Run a program, and write a suite from its calls of one operator."""
    from harness.project.git import git
    from harness.scaffold.capture.calls import read_recording
    from harness.scaffold.capture.draft import Files, draft, no_calls
    from harness.scaffold.capture.program import Target, run_program

    operator, expected = Target.parse("--op", op), Target.parse("--reference", reference) if reference else None
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise HarnessError(f"--output {output}: name a .yaml file.")
    for path in Files.beside(output).paths:
        if os.path.lexists(path) and not force:
            raise HarnessError(
                f"{shown(path)} exists. Choose another name with --output, or overwrite it with --force."
            )
        require_writable("--output", path)

    with tempfile.TemporaryDirectory(prefix="harness-capture-", ignore_cleanup_errors=True) as folder:
        ending = run_program(command, operator, expected, Path(folder))
        if not (recording := read_recording(Path(folder))).calls:
            raise no_calls(recording, operator, ending)
        # A file may have appeared while the command ran. Neither it nor the capture is to be lost.
        names = itertools.chain([output], (output.with_stem(f"{output.stem}_{n}") for n in itertools.count(2)))
        files = next(each for each in map(Files.beside, names) if force or not any(map(os.path.lexists, each.paths)))
        made = draft(recording, Path(folder), operator, expected, files)
    for path, content in reversed(made.contents.items()):
        write_atomically(path, content)
    lines = [*made.report, f"Wrote {', '.join(map(shown, made.contents))}."]
    for path in made.contents:
        if git(path.absolute().parent, "check-ignore", "--", path.name):
            lines.append(f"Git ignores {shown(path)}, which the suite needs. Commit it with git add --force.")
    if ending:
        lines.append(f"The command {ending}, so the suite has only the calls that it had made by then.")
    task = "Next:" if made.is_complete else "Some lines are left to fill in. To list them:"
    print("", *map(printable, lines), printable(f"{task} harness run {shlex.quote(shown(files.suite))}"), sep="\n")
    if ending:
        raise Exit(NoAnswerError.exit_code)
