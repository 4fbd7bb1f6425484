"""Reading a `file.py:function` without running the file, so that a slip is reported before anything starts."""

import ast
import copy
import hashlib
import os
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from harness.errors import Place, shown, suggest
from harness.files import read_text
from harness.suite.document import Node
from harness.suite.model import Function, Tree

MAX_SOURCE_BYTES = 2**26


def read_path(node: Node, folder: Path, text: str | None = None, *, missing_ok: bool = False) -> Path:
    """A file or folder, named relative to the suite. It must exist, unless a build may yet make it: `missing_ok`."""
    text = text or node.text()
    path = folder / text.replace("\\", "/")
    try:
        # macOS and Linux store an accent in different ways.
        for form in (str(path), *(unicodedata.normalize(form, text.replace("\\", "/")) for form in ("NFC", "NFD"))):
            if (folder / form).exists():
                return (folder / form).resolve()
        if missing_ok:
            return Path(os.path.realpath(path))
        siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
    except (OSError, ValueError):
        siblings = []
    same_kind = [name for name in siblings if name.endswith(path.suffix)]
    remedy = suggest(path.name, same_kind) if same_kind else "Paths are relative to the suite file."
    raise node.error(f'{node.name} "{text}" does not exist (looked for {shown(path)}). {remedy}')


def read_file(node: Node, folder: Path, text: str | None = None, *, missing_ok: bool = False) -> Path:
    """A readable file of source code, named relative to the suite."""
    path = read_path(node, folder, text, missing_ok=missing_ok)
    if missing_ok and not path.exists():
        return path
    if not path.is_file():
        raise node.error(
            f"{node.name} {shown(path)} is {'a folder' if path.is_dir() else 'not a file'}. Name the file."
        )
    if (size := path.stat().st_size) > MAX_SOURCE_BYTES:
        raise node.error(f"{shown(path)} has {size} bytes; the limit is {MAX_SOURCE_BYTES}. Keep data in a .npy file.")
    if not os.access(path, os.R_OK):
        raise node.error(f"{shown(path)} cannot be read. Check its permissions.")
    return path


def read_function(node: Node, folder: Path, tree: Tree | None = None, *, missing_ok: bool = False) -> Function:
    file, _, name = (part.strip() for part in node.text().replace("::", ":").rpartition(":"))
    if not file or not name.isidentifier():
        or_base = ", or write base" if node.name == "reference" else ""
        raise node.error(f'{node.name} is "{node.text()}". Write it as file.py:function{or_base}.')
    path = read_file(node, folder, file, missing_ok=missing_ok)
    unknown = Function(path, name, node.place, frozenset(), (), (), "", tree)  # until the build has run
    if not path.exists():
        return unknown
    imports, bound = _names(module := _module(node, path))
    if name not in bound and "*" not in bound:
        defined = [item.name for item in module.body if isinstance(item, ast.FunctionDef)]
        raise node.error(f'{shown(path)} has no function "{name}". {suggest(name, defined)}')
    if (found := _definition(node, path, name)) is None:
        if missing_ok:
            return unknown
        raise node.error(
            f'{shown(path)} imports or makes "{name}" in a way that does not show which arguments it takes. '
            f"Name the file that defines it, or wrap it:  def run(x, ...): return {name}(x, ...)"
        )
    definition, home = found
    imports |= _names(_module(node, home))[0]
    required: list[str] = []
    optional: list[str] = []
    arguments, is_decorated = definition.args, bool(getattr(definition, "decorator_list", ()))
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    for argument, default in zip(arguments.args + arguments.kwonlyargs, defaults, strict=False):
        (optional if default or is_decorated else required).append(argument.arg)
    if isinstance(definition, ast.Lambda):
        body: list[ast.stmt] = [ast.Return(definition.body)]
    else:
        body = definition.body[1:] if ast.get_docstring(definition) else definition.body
    digest = hashlib.sha256("\n".join(map(normal_form, body)).encode()).hexdigest()
    return Function(path, name, node.place, imports, tuple(required), tuple(optional), digest, tree)


def _module(node: Node, path: Path) -> ast.Module:
    try:
        return _parse(read_text(path))
    except OSError as error:
        raise node.error(f"{shown(path)} cannot be read: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise Place(shown(path), getattr(error, "lineno", 0) or 0).error(f"not valid Python: {error}.") from None


def _definition(node: Node, path: Path, name: str) -> tuple[ast.FunctionDef | ast.Lambda, Path] | None:
    """Where a name of the file leads, through other names and through imports of the project's modules."""
    pending = [(path, name)]
    for file, wanted in pending:
        statements = list(_top_level(_module(node, file).body))[::-1]
        if own := [each for each in statements if isinstance(each, ast.FunctionDef) and each.name == wanted]:
            return own[0], file
        leads = []
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=target)], value=ast.Lambda() as value) if target == wanted:
                    return value, file
                case ast.Assign(targets=[ast.Name(id=target)], value=ast.Name(id=other)) if target == wanted:
                    leads.append((file, other))
                case ast.ImportFrom(module=module, names=aliases, level=level):
                    names = [each.name for each in aliases if (each.asname or each.name) in (wanted, "*")]
                    folders = file.parents[level - 1 : level] if level else path.parents
                    if names and (source := _module_file(module or "", folders)):
                        leads.append((source, wanted if names[0] == "*" else names[0]))
        pending += [lead for lead in leads if lead not in pending]
    return None


def _top_level(statements: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """With those under `if`, `try` and `with`."""
    for statement in statements:
        yield statement
        if isinstance(statement, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _top_level(list(ast.iter_child_nodes(statement)))


def _module_file(module: str, folders: Sequence[Path]) -> Path | None:
    """In the nearest of the folders that has it, or in that folder's `src`."""
    name = module.replace(".", "/")
    tops = (top for folder in folders for top in (folder, folder / "src"))
    files = (file for top in tops for file in (top / name / "__init__.py", top / f"{name}.py"))
    return next(filter(os.path.isfile, files), None)


@lru_cache(maxsize=1024)  # every variant of a suite reads its reference again
def normal_form(statement: ast.stmt) -> str:
    """The statement without its comments and layout, as the same text on every version of Python."""
    if any(isinstance(node, ast.JoinedStr) for node in ast.walk(statement)):
        statement = _FStringsAsCalls().visit(copy.deepcopy(statement))
    return ast.unparse(statement)


class _FStringsAsCalls(ast.NodeTransformer):
    """Python 3.12 changed how f-strings are quoted by ast.unparse, and where the parser splits their text."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts: list[ast.expr] = []
        text = ""
        for value in node.values:
            if isinstance(value, ast.Constant):
                text += str(value.value)
            else:
                parts += [ast.Constant(text), self.visit(value)]
                text = ""
        return ast.Call(ast.Name("<f-string>"), [*parts, ast.Constant(text)], [])

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        spec = node.format_spec or ast.JoinedStr([])
        if isinstance(spec, ast.Constant):  # as some versions give one that holds an escape
            spec = ast.JoinedStr([spec])
        arguments = [self.visit(node.value), ast.Constant(node.conversion), self.visit(spec)]
        return ast.Call(ast.Name("<field>"), arguments, [])


@lru_cache(maxsize=64)
def _parse(text: str) -> ast.Module:
    return ast.parse(text)


@lru_cache(maxsize=64)
def _names(module: ast.Module) -> tuple[frozenset[str], frozenset[str]]:
    """The packages that the module imports, and every name that it binds."""
    imports, bound = set(), set()
    for node in ast.walk(module):
        match node:
            case ast.Import(names=aliases):
                imports |= {alias.name.partition(".")[0] for alias in aliases}
            case ast.ImportFrom(module=str(package), level=0):
                imports.add(package.partition(".")[0])
            case ast.alias():
                bound.add(node.asname or node.name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                bound.add(name)
    return frozenset(imports), frozenset(bound)
