"""From a program's calls to the files of a suite, and to what the user is told about them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import HarnessError, NoAnswerError, shown
from harness.project.build.source import project_root
from harness.results import Value
from harness.scaffold.capture.arguments import Arguments, KeptData
from harness.scaffold.capture.calls import Recording
from harness.scaffold.capture.choice import MOST_KEPT_BYTES, Form, choose
from harness.scaffold.capture.functions import PythonFile
from harness.scaffold.capture.program import Target
from harness.scaffold.init.builds import IN_PLACE, WITH_PIP
from harness.scaffold.writer import Mark, to_yaml
from harness.settings import Build, build_setting
from harness.suite.marks import MARK
from harness.suite.operators import gradient_name
from harness.text import counted, format_size, listed


@dataclass(frozen=True)
class Files:
    suite: Path
    calls: Path
    reference: Path
    data: Path

    @staticmethod
    def beside(suite: Path) -> "Files":
        stem = re.sub(r"\W", "_", suite.stem) + "_captured"
        return Files(suite, *(suite.with_name(stem + end) for end in (".py", "_reference.py", ".npz")))

    @property
    def paths(self) -> list[Path]:
        return [self.suite, self.calls, self.reference, self.data]


@dataclass(frozen=True)
class Draft:
    contents: dict[Path, bytes]
    report: list[str]
    is_complete: bool


def draft(recording: Recording, records: Path, op: Target, reference: Target | None, files: Files) -> Draft:
    """`records` is the folder that the recording was read from."""
    forms, left_out = choose(recording.calls)
    if not forms:
        raise NoAnswerError(
            f"The integer arrays of a call of {op} exceed {MOST_KEPT_BYTES >> 20} MiB. Capture smaller calls."
        )
    op = replace(op, module=next((call.module for call in recording.calls if call.module), op.module))
    data = KeptData(records, files.data.name)
    named = {op.word if number == 1 else f"{op.word}_{number}": form for number, form in enumerate(forms, 1)}
    declared = {name: Arguments(form, forms, data) for name, form in named.items()}
    suite = _suite(named, declared, op, reference, files)
    folder = files.suite.parent.resolve()
    build, about_build = _build(recording.libraries, folder)
    text = to_yaml(build | suite, f"Written by harness capture from the calls of {op}.")
    texts = {files.suite: text, files.calls: PythonFile(op, _prefixed("run", named)).text(folder)}
    if reference:
        texts[files.reference] = PythonFile(reference, _prefixed("expect", named), is_reference=True).text(folder)
    contents = {path: each.encode() for path, each in texts.items()}
    if data.arrays:
        contents[files.data] = data.archive()
    total = sum(call.times for call in recording.calls) + recording.skipped.total()
    cases = {kind: len(suite["cases"].get(kind, ())) for kind in ("check", "bench")}
    report = [
        f"Saw {counted(total, 'call')} of {op}, and chose {counted(cases['check'], 'case')} to check and "
        f"{cases['bench']} to time.",
        *(f"Left out {counted(count, 'call')}: {why}." for why, count in (left_out + recording.skipped).most_common()),
        *dict.fromkeys(note for name, form in named.items() for note in (*declared[name].notes, *_notes(form))),
        *about_build,
        *_kept(data, files),
    ]
    if strings := dict.fromkeys(name for form in forms for call in form.chosen for name in call.texts):
        report.append(f"Kept the strings in {', '.join(strings)}. Take out any that is private before you commit.")
    return Draft(contents, report, is_complete=MARK not in text)


def _build(libraries: Collection[Path], folder: Path) -> tuple[dict[str, str], list[str]]:
    """A gate must build each side, if the program has loaded a library that was compiled within the project."""
    root = project_root(Build("", next(each for each in (folder, *folder.parents) if each.is_dir())))
    own = sorted(each for each in libraries if each.is_relative_to(root))
    if not own or build_setting(folder):
        return {}, []
    if not (root / "setup.py").is_file():
        return {}, [f"The program loaded {shown(own[0])}. For a gate, add the command that builds it as build:."]
    command = WITH_PIP if own[0].is_relative_to(root / "src") else IN_PLACE
    return {"build": command}, [f"The program loaded {shown(own[0])}, so the suite builds the project first."]


def _prefixed(verb: str, named: dict[str, Form]) -> dict[str, Form]:
    return {f"{verb}_{name}": form for name, form in named.items()}


def _suite(
    named: dict[str, Form], declared: dict[str, Arguments], op: Target, reference: Target | None, files: Files
) -> dict[str, Any]:
    """Several forms are told apart by an axis, and each has its own variants."""
    cases: dict[str, list[object]] = {"check": [], "bench": []}
    variants: dict[str, object] = {}
    references = [_reference(form, reference, files, name) if reference else "base" for name, form in named.items()]
    shared = {
        "let": _common([each.let for each in declared.values()]),
        "args": _common([each.args for each in declared.values()]),
    }
    for number, (name, form) in enumerate(named.items(), 1):
        arguments, is_alone = declared[name], len(named) == 1
        told_apart: dict[str, Value] = {} if is_alone else {"form": number}
        for kind, calls in (("check", form.check), ("bench", form.bench)):
            cases[kind] += [(told_apart | arguments.case(call)) or {"seed": 0} for call in calls]
        variant: dict[str, object] = {"call": _call(form, op, files.calls.name, f"run_{name}")}
        if form.calls[0].autocast:
            variant["precision"] = form.calls[0].autocast
        if not is_alone:
            variant |= {"where": f"form == {number}", "group": name}
        if references[number - 1] != references[0]:
            variant["reference"] = references[number - 1]
        for key, entries in (("let", arguments.let), ("args", arguments.args)):
            if own := {entry: value for entry, value in entries.items() if entry not in shared[key]}:
                variant[key] = own
        variants[name] = variant
        if gradients := _gradients(form):
            group = {} if is_alone else {"group": f"{name}_backward"}
            variants[f"{name}_backward"] = variant | group | {"backward": gradients}
    suite = {
        "reference": references[0],
        "cases": {kind: each for kind, each in cases.items() if each},
        **shared,
        "variants": variants,
    }
    return {key: value for key, value in suite.items() if value}


def _common(mappings: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in mappings[0].items() if all(each.get(key) == value for each in mappings)}


def _call(form: Form, op: Target, file: str, function: str) -> str | Mark:
    call, tasks = form.chosen[0], []
    if op.is_operator and not op.module:
        tasks.append(f"import or define {op}")
    if call.unknown:
        tasks.append("set " + " and ".join(f"{name} to {what}" for name, what in call.unknown.items()))
    if not call.outputs and not any(map(form.is_written, call.arrays)):
        tasks.append("return an output that args declares, since no call returned or changed an array")
    steps = [f"In {file}, {', and '.join(tasks)}."] if tasks else []
    if call.script:
        steps.append(f'Importing {call.script} would run it, so put its work under if __name__ == "__main__".')
    return Mark(f"{' '.join(steps)} Then write {file}:{function} here.") if steps else f"{file}:{function}"


def _reference(form: Form, reference: Target, files: Files, name: str) -> str | Mark:
    call, file = form.chosen[0], files.reference.name
    if reference.module and call.folders[reference.module] is None:
        task = f"import the reference, since the program could not find the module {reference.module}"
    elif call.unknown:
        task = f"set {' and '.join(call.unknown)} as for the call"
    else:
        return f"{file}:expect_{name}"
    return Mark(f"In {file}, {task}. Then write {file}:expect_{name} here.")


def _differentiated(form: Form) -> list[str]:
    """The inputs that the program has asked the gradient of."""
    return [name for name in form.calls[0].arrays if any(name in call.gradients for call in form.calls)]


def _gradients(form: Form) -> list[str]:
    """Those of the backward variant, if the form can have one."""
    call, inputs = form.calls[0], _differentiated(form)
    clashes = {gradient_name(name) for name in (*inputs, *call.outputs)} & {*call.arrays, *call.scalars}
    is_torch = all(each.library == "torch" for each in call.outputs.values())
    return inputs if is_torch and not clashes and not any(map(form.is_written, call.arrays)) else []


def _notes(form: Form) -> list[str]:
    notes = []
    if unchecked := form.chosen[0].unchecked:
        notes.append(f"These are no arrays or numbers, and are not checked: {listed(unchecked)}.")
    if _differentiated(form) and not _gradients(form):
        notes.append("The backward pass is left out. It needs a call that returns tensors and writes no argument.")
    return notes


def _kept(data: KeptData, files: Files) -> list[str]:
    if not data.arrays:
        return ["Kept no array's values."]
    lines = [f"Kept these integer arrays in {shown(files.data)}, and no other array's values:"]
    for name, arrays in data.by_argument.items():
        filled = [each for each in arrays if each.size]
        low, high = min(int(each.min()) for each in filled), max(int(each.max()) for each in filled)
        size = format_size(sum(each.nbytes for each in arrays))
        lines.append(f"  {name}: {counted(len(arrays), 'array')}, {size}, with values from {low} to {high}")
    return lines


def no_calls(recording: Recording, op: Target, ending: str | None) -> HarnessError:
    """Say how far the program got."""
    start = f"The command {ending}, and no suite was written." if ending else "No suite was written."
    if recording.skipped:
        return NoAnswerError(f"{start} No call of {op} could be used: {listed(recording.skipped, '; ')}.")
    if "patched" in recording.events:
        remedy = "Calls from C++ are not seen. " if op.is_operator else ""
        return NoAnswerError(f"{start} The command never called {op}. {remedy}Give one that does.")
    if recording.missing:
        return HarnessError(f"--op {op}: {recording.missing}. {start}")
    if "started" in recording.events:
        module = "torch" if op.is_operator else op.module
        return NoAnswerError(f"{start} The command never imported {module}. Check that name, and the command.")
    return NoAnswerError(
        f"{start} No Python of the command took up the capture, which comes through $PYTHONPATH. Set that variable "
        "before harness capture and not within the command, and leave out Python's -I, -E and -S."
    )
