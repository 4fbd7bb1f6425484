"""The Python beside a captured suite: for each form, a function that makes the call as the program made it."""

import ast
import os
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.scaffold.capture.calls import Call
from harness.scaffold.capture.choice import Form
from harness.scaffold.capture.program import Target
from harness.suite.marks import MARK

_WIDTH = 120
_PATH = """\
# After what a build has installed, and before any other copy.
_HERE = Path(__file__).parent
_AT = sys.path.index(str(_HERE)) if str(_HERE) in sys.path else 0
"""
_REBUILT = '''\
def rebuilt(kind, /, **attributes):
    """An object with only these attributes, made without its constructor."""
    made = kind.__new__(kind)
{initialise}    vars(made).update(attributes)
    return made
'''
_INITIALISE = "    if isinstance(made, torch.nn.Module):\n        torch.nn.Module.__init__(made)\n"
# From the library of the suite's arrays to that of the program's, and back.
_GIVEN = {
    ("torch", "host"): "{}.cpu()",
    ("torch", "numpy"): "{}.cpu().numpy()",
    ("torch", "cupy"): "cupy.from_dlpack({})",
    ("cupy", "numpy"): "cupy.asnumpy({})",
}
_RETURNED = {"torch": "torch.as_tensor({}, device=device)", "cupy": "cupy.asarray({})"}


class PythonFile:
    """The calls of the operator, or those of its reference, which gets the same arguments."""

    def __init__(self, target: Target, forms: Mapping[str, Form], *, is_reference: bool = False) -> None:
        """`forms` has each form under the name of its function."""
        self._target, self._forms, self._is_reference = target, forms, is_reference
        self._calls = [form.chosen[0] for form in forms.values()]
        used = {each.library for call in self._calls for each in (call.arrays | call.outputs).values()}
        # That of the arrays which the harness hands to the file's functions.
        self._library = "torch"
        if "torch" not in used and not target.is_operator:
            self._library = "numpy" if is_reference else "cupy" if "cupy" in used else "torch"

    def text(self, folder: Path) -> str:
        functions = [self._function(name, form) for name, form in self._forms.items()]
        if any("rebuilt(" in argument for call in self._calls for argument in call.arguments):
            functions.insert(0, _REBUILT.format(initialise=_INITIALISE if self._library == "torch" else ""))
        libraries = sorted(({"cupy", "numpy", "torch"} & _names("".join(functions))) | ({self._library} - {"numpy"}))
        imports = {name: module for call in self._calls for name, module in call.imports.items()}
        top = self._target.name.partition(".")[0]
        own = [f"from {module} import {name}" for name, module in imports.items() if name != top]
        if not self._target.is_operator:
            own.append(f"from {self._target.module} import {top}")
        elif self._target.module.partition(".")[0] not in ("", "torch"):
            own.append(f"import {self._target.module} as _  # which registers the operator")
        found = {module: each for call in self._calls for module, each in call.folders.items()}
        folders = (found.get(module) for module in (self._target.module, *imports.values()))
        paths = sorted({os.path.relpath(each, folder) for each in folders if each} - {"."})
        heading = [
            f'"""Calls of {self._target}, written by harness capture."""\n',
            "import sys\nfrom pathlib import Path\n" if paths else "",
            _lines(f"import {library}" for library in libraries),
            _PATH + _lines(f"sys.path.insert(_AT, str((_HERE / {path!r}).resolve()))" for path in paths)
            if paths
            else "",
            _lines(sorted(set(own))),
        ]
        return "\n\n".join(["\n".join(filter(None, heading)), *functions])

    def _function(self, name: str, form: Form) -> str:
        call = form.chosen[0]
        body = []
        for argument, what in call.unknown.items():
            body.append(f"raise NotImplementedError  # {MARK}: in place of this line, set {argument} to {what}")
        converted = self._conversions(call)
        body += [f"{argument} = {value}" for argument, value in converted.items()]
        written = [argument for argument in call.arrays if form.is_written(argument)]
        returned = {output: f"result{each.path}" for output, each in call.outputs.items()}
        returned |= {
            each: each for each in written if self._is_reference or self._library_of(call, each) != self._library
        }
        if self._is_reference and len(written) == len(returned) == 1:
            returned[written[0]] = f"{written[0]} if result is None else result"
        for output, value in returned.items():
            if not self._is_reference and self._library_of(call, output) != self._library:
                returned[output] = _RETURNED[self._library].format(value)
        callee = self._target.name + (f"[{call.grid}]" if call.grid and not self._is_reference else "")
        if list(returned.values()) == ["result"] and not written:
            body.append(_wrapped(f"return {callee}(", call.arguments, ")"))
        else:
            is_used = any("result" in _names(value) for value in returned.values())
            body.append(_wrapped(f"{'result = ' if is_used else ''}{callee}(", call.arguments, ")"))
            if returned:
                body.append(_wrapped("return {", [f'"{key}": {value}' for key, value in returned.items()], "}"))
        if call.autocast and not self._is_reference:
            body = [f"with torch.autocast(device.type, torch.{call.autocast}):", *map(_indented, body)]
        if "device" in _names("\n".join(body)):
            body.insert(0, f"device = {next(iter(call.arrays))}.device" if call.arrays else 'device = "cpu"')
        return _wrapped(f"def {name}(", [*call.arrays, *call.scalars], "):") + "\n" + _indented(_lines(body))

    def _library_of(self, call: Call, name: str) -> str:
        return "host" if name in call.on_host else (call.arrays | call.outputs)[name].library

    def _conversions(self, call: Call) -> dict[str, str]:
        converted = {}
        for name, tensor in call.arrays.items():
            library = self._library_of(call, name)
            value = name if tensor.shape else f"{name}.reshape(())"
            if not (self._is_reference and library == "cupy"):
                value = _GIVEN.get((self._library, library), "{}").format(value)
            if value != name:
                converted[name] = value
        return converted


def _names(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _wrapped(opening: str, items: Iterable[str], closing: str) -> str:
    items = list(items)
    if len(line := f"{opening}{', '.join(items)}{closing}") <= _WIDTH - 4:
        return line
    rows = [""]
    for item in items:
        if rows[-1] and len(rows[-1]) + len(item) > _WIDTH - 10:
            rows.append("")
        rows[-1] += f"{item}, "
    return f"{opening}\n{_indented(_lines(row.rstrip() for row in rows))}{closing}"
