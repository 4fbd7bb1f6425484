"""The C++ functions that a torch extension offers to Python, and a suite that builds it and calls one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.compiler.declarations import without_comments
from harness.gating.reach.definitions import Definition, Role, split, tokenized
from harness.scaffold.init.arguments import Scalar, suite_name
from harness.scaffold.init.builds import Builds
from harness.scaffold.init.calls import draft_call, wrapper_name
from harness.scaffold.init.cxx import Files
from harness.scaffold.init.draft import BASE, Draft, Wrapper
from harness.scaffold.init.facts import Array
from harness.scaffold.init.statements import python_name
from harness.scaffold.writer import Mark

_BLOCK = re.compile(r"\b(PYBIND11_MODULE|(?:STABLE_)?TORCH_LIBRARY\w*) \( (\w+)(?: , (\w+)(?= ,))?")
_DEFINES = re.compile(r'\. (?:def|impl) \( "(?:\w+::)?(\w+)[^"]*" , ')
_BY_NAME = re.compile(r"(?:(?:\w+ :: )*k\w+ , )?(?:TORCH_\w+ \( )?(?:& )?(?:\w+ :: )*(\w+) [,)]")
_FORWARDS = re.compile(r"\[ \] \( ([^{]*?) \) \{ (?:if .*? \} )?(?:return )?(?:\w+ :: )*(\w+) \( ([\w ,]*) \) ; \}")


@dataclass(frozen=True)
class Binding:
    name: str  # in Python
    function: Definition
    file: str
    module: str | None  # as PYBIND11_MODULE names it
    library: str | None  # under torch.ops


def bindings(files: Files) -> Iterator[Binding]:
    """Those that name a function, or wrap one in a lambda that passes its arguments on."""
    code = files.code
    for file in (file for file in code.files if re.search("PYBIND11_MODULE|TORCH_LIBRARY", code.text(file))):
        text = " ".join(tokenized(without_comments(code.text(file), literals=True)))
        for entry in _DEFINES.finditer(text):
            blocks = [block for block in _BLOCK.finditer(text) if block.start() < entry.start()]
            name = _bound(text[entry.end() :])
            found = [each for each in code.resolve("", name, file) if each.role is Role.FUNCTION] if name else []
            if blocks and found and blocks[-1][3] not in ("CPU", "Meta"):
                is_module, owner = blocks[-1][1] == "PYBIND11_MODULE", blocks[-1][2]
                stated = None if owner == "TORCH_EXTENSION_NAME" else owner
                yield Binding(entry[1], found[0], file, stated if is_module else None, None if is_module else owner)


def _bound(text: str) -> str | None:
    if named := _BY_NAME.match(text):
        return named[1]
    forwards = _FORWARDS.match(text)
    if forwards and [each[-1] for each in split(forwards[1].split(), {","})] == forwards[3].split(" , "):
        return forwards[2]
    return None


def draft_binding(binding: Binding, kernels: frozenset[tuple[str, str]], files: Files, builds: Builds) -> Draft:
    file = files.seen_from(binding.function.file)
    arguments: dict[str, Array | Scalar] = {}
    for each in file.parameters(binding.function):
        name = suite_name(each.name)
        is_tensor = each.is_tensor or bool(re.fullmatch(r"[\w:]*optional < [\w:]*Tensor >", each.kind))
        arguments[python_name(each.name)] = Array(name) if is_tensor else Scalar(name, each.dtype or "")
    extension = builds.extension_of(files.code.root / binding.file)
    module = (extension.module if extension else None) or binding.module
    is_named = bool(module and all(part.isidentifier() for part in module.split(".")))
    module = module if is_named else "your_extension"
    function = wrapper_name(binding.name)
    if binding.library:
        library = module.rpartition(".")[2] if module and binding.library == "TORCH_EXTENSION_NAME" else binding.library
        target = f"torch.ops.{library}.{binding.name}"
        loading = f"torch.ops.load_library(importlib.util.find_spec({module!r}).origin)"
        imports = f"import importlib.util\n\nimport torch\n\n{loading}"
    else:
        target = f"extension.{binding.name}"
        imports = f"import torch  # noqa: F401 (the extension needs its libraries)\n\nimport {module} as extension"
    invocation = f"{target}({', '.join(each.name for each in arguments.values())})"
    call = draft_call(file.read(binding.function), arguments, {}, function, invocation)
    wrapper = Wrapper(function, f"{imports}\n\n\n{call.text}")
    build = builds.command(extension)
    unnamed = Mark(
        f"Import the extension in this suite's _call.py file, and write that file's name and :{function} here."
    )
    keys = {
        "build": build or Mark("Give the command that builds the extension. docs/build.md has recipes."),
        "reference": BASE,
        **call.keys,
        "variants": {function: {"call": wrapper if is_named and build else unnamed}},
    }
    return Draft(binding.name, binding.function.file, kernels, keys, wrapper)
