"""A suite whose variant is a `call`: of an extension's function, or of Python that launches kernels."""

import ast
import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from harness.compiler.outlines import split
from harness.scaffold.init.arguments import Operation, Scalar, cases_and_args, suite_name
from harness.scaffold.init.facts import GENERIC, Array, Data, Facts, Function, Pointer, Value
from harness.scaffold.init.reading import Reader
from harness.scaffold.init.shapes import settle
from harness.scaffold.init.sizes import Size

LAUNCH_SETTING = re.compile("num_warps|num_stages|BLOCK.*")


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
    fixed: Mapping[str, Value],
    wrapper: str,
    invocation: str,
    *,
    takes_floats: bool = False,
) -> Call:
    """`arguments` go by the function's parameters, and `fixed` has values for those that keep their defaults.

    The function `wrapper` evaluates `invocation`. With `takes_floats`, an array of no stated type is float32.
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
    text = f"def {wrapper}({', '.join(taken)}):\n" + _body(invocation, results)
    return Call(cases_and_args(operation), text, frozenset(launch.kernel for launch in settled.facts.launches))


def wrapper_name(name: str) -> str:
    plain = re.sub(r"\W", "_", name)
    return f"call_{plain}" if keyword.iskeyword(plain) or not plain.isidentifier() else plain


def _results(function: Function, returned: Value, taken: Sequence[str]) -> list[Array | None]:
    """One for each value that it returns. None stands for a number, which is not checked."""
    returns = [node for each in function.body for node in ast.walk(each) if isinstance(node, ast.Return)]
    written = [ast.unparse(node.value) for node in returns if node.value and ast.unparse(node.value) != "None"]
    if not written:
        return []
    values = returned if isinstance(returned, tuple) else (returned,)
    parts = split(written[-1].partition("(")[2][:-1]) if isinstance(returned, tuple) else written[-1:]
    results: list[Array | None] = []
    used = set(taken)
    for value, part in zip_longest(values, parts[: len(values)], fillvalue=""):
        variable = re.match(r"[A-Za-z]\w*(?=$|\.(?:view|reshape))", part)
        name = suite_name(variable[0]) if variable else "result"
        while name in used:
            name += "_out"
        used.add(name)
        if isinstance(value, Pointer):
            like = value.array.like or (value.array if value.array.name else None)
            results.append(Array(name, value.array.dtype, value.dimensions, like=like))
        elif isinstance(value, Size) or LAUNCH_SETTING.fullmatch(name):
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
