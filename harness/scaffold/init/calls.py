"""A suite whose variant is a `call`: of an extension's function, or of Python that launches kernels."""

import ast
import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from harness.scaffold.init.arguments import Operation, Scalar, cases_and_args, suite_name
from harness.scaffold.init.facts import GENERIC, Array, Data, Facts, Function, Pointer, Value
from harness.scaffold.init.reading import Reader
from harness.scaffold.init.shapes import settle
from harness.scaffold.init.sizes import Size


@dataclass(frozen=True)
class Call:
    keys: dict[str, object]  # cases, let and args
    text: str  # of the wrapper's def
    kernels: frozenset[str]


def scalar_value(scalar: Scalar) -> Value:
    if isinstance(scalar.value, int):
        return Size.of(scalar.value)
    return Size.of(scalar.name) if scalar.is_whole else Data(scalar.name)


def draft_call(
    function: Function,
    arguments: Mapping[str, Array | Scalar],
    names: tuple[str, str],
    fixed: Mapping[str, Value],
    *,
    by_keyword: bool = False,
    takes_floats: bool = False,
) -> Call:
    """`arguments` go by the function's parameters, and `fixed` has values for those that keep their defaults.

    `names` are the wrapper's and that of what it calls. With `takes_floats`, that is the type of other arrays.
    """
    scalars = {name: scalar_value(each) for name, each in arguments.items() if isinstance(each, Scalar)}

    def read(tensors: Mapping[str, Pointer]) -> tuple[Facts, Value]:
        reader = Reader()
        given = {name: tensors[each.name] for name, each in arguments.items() if isinstance(each, Array)}
        return reader.facts, reader.read(function, {**fixed, **scalars, **given})

    taken = [each.name for each in arguments.values()]
    settled = settle([each for each in arguments.values() if isinstance(each, Array)], read, taken)
    for array in settled.arrays.values():
        if array.dtype is None and takes_floats and "equal" not in array.uses:
            array.dtype = "float32"
        elif array.dtype is None and settled.facts.dtypes:
            array.dtype = GENERIC
    results = _results(function, settled.returned, taken)
    first = next(iter(settled.arrays.values()), None)
    for array in filter(None, results):
        array.like = array.like or first  # a wrong type of a result makes the run fail, so it may be guessed
    passed = [settled.arrays.get(each.name, each) for each in arguments.values()]
    operation = Operation(settled.facts, passed, list(filter(None, results)), limits=settled.limits)
    listed = ", ".join(f"{name}={each.name}" if by_keyword else each.name for name, each in arguments.items())
    text = f"def {names[0]}({', '.join(taken)}):\n" + _body(f"{names[1]}({listed})", results)
    return Call(cases_and_args(operation), text, frozenset(launch.kernel for launch in settled.facts.launches))


def wrapper_name(name: str) -> str:
    plain = re.sub(r"\W", "_", name)
    return f"call_{plain}" if keyword.iskeyword(plain) or not plain.isidentifier() else plain


def _results(function: Function, returned: Value, taken: Sequence[str]) -> list[Array | None]:
    """One for each value that it returns. None stands for a number, which is not checked."""
    nodes = (node for statement in function.body for node in ast.walk(statement))
    written = [
        node for node in nodes if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None"
    ]
    if not written:
        return []
    last = max(
        written, key=lambda node: getattr(node, "lineno", 0) if not function.is_cxx else written.index(node)
    ).value
    values = returned if isinstance(returned, tuple) else (returned,)
    parts = getattr(last, "elts", None) or getattr(last, "args", ()) if isinstance(returned, tuple) else [last]
    results: list[Array | None] = []
    used = set(taken)
    for at, value in enumerate(values):
        word = re.match(r"[A-Za-z]\w*(?=$|\.(?:view|reshape))", ast.unparse(parts[at])) if at < len(parts) else None  # type: ignore[arg-type]
        name = suite_name(word[0]) if word else "result"
        while name in used:
            name += "_out"
        used.add(name)
        if isinstance(value, Pointer):
            results.append(
                replace(
                    value.array,
                    name=name,
                    shape=value.dimensions,
                    like=value.array.like or (value.array if value.array.name else None),
                )
            )
        elif isinstance(value, Size) or re.fullmatch("num_warps|num_stages|BLOCK.*", name):
            results.append(None)
        else:
            results.append(Array(name))
    return results


def _body(call: str, results: Sequence[Array | None]) -> str:
    if not any(results):
        return f"    {call}\n"
    if len(results) == 1 and results[0]:
        return f'    return {{"{results[0].name}": {call}}}\n'
    pairs = ", ".join(f'"{array.name}": results[{at}]' for at, array in enumerate(results) if array)
    return f"    results = {call}\n    return {{{pairs}}}\n"
