"""A PTX module as the parser gives it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class PtxError(Exception):
    """The text is not PTX that the parser can read."""


class UnsupportedError(Exception):
    """It is PTX, but the engine has no translation for it. The message names it."""


class Name(NamedTuple):
    """A register, a variable, a function or a label. `_` stands for a result that is not wanted."""

    text: str
    offset: int = 0  # as in `table+8`
    negated: bool = False  # as in `!%p1`
    generic: bool = False  # as in `generic(table)`


class Integer(NamedTuple):
    value: int


class Real(NamedTuple):
    """A floating-point literal, as its bits."""

    bits: int
    width: int


class Address(NamedTuple):
    base: Name | None
    offset: int
    rest: tuple["Operand", ...] = ()  # the coordinates in `[map, {x, y}]`


class Vector(NamedTuple):
    """`{a, b}`, or the `(a, b)` of a call."""

    elements: tuple["Operand", ...]


class Pair(NamedTuple):
    """`d|p`: a result and a predicate."""

    first: "Operand"
    second: "Operand"


class ByteOf(NamedTuple):
    """`0xFF00(table)` in an initial value: one byte of an address."""

    mask: int
    address: Name


Operand = Name | Integer | Real | Address | Vector | Pair | ByteOf


def names_in(operands: Iterable[Operand], *, addresses: bool = False) -> list[str]:
    """The coordinates in a texture or a tensor always count. With `addresses`, the base of an address does too."""
    found = []
    for operand in operands:
        if isinstance(operand, Name):
            found.append(operand.text)
        elif isinstance(operand, Address):
            found += [operand.base.text] if addresses and operand.base else []
            found += names_in(operand.rest)
        elif isinstance(operand, Vector | Pair):
            found += names_in(operand.elements if isinstance(operand, Vector) else operand, addresses=addresses)
    return found


class Position(NamedTuple):
    """A place in the source, from a `.loc` directive."""

    file: int
    line: int
    column: int
    function: str  # empty for the function that is being defined, and otherwise that which was inlined
    caller: "Position | None"


class Instruction(NamedTuple):
    opcode: str  # with its modifiers, as in `ld.global.f32`
    operands: tuple[Operand, ...]
    guard: Name | None
    position: Position | None


class Label(NamedTuple):
    name: str


class BranchTargets(NamedTuple):
    name: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Variable:
    """The declaration of a register, a parameter or a variable."""

    space: str
    name: str
    type: str
    lanes: int = 1
    shape: tuple[int, ...] = ()  # 0 for a length that is left open
    alignment: int = 0
    count: int | None = None  # the 12 of `%r<12>`
    is_extern: bool = False
    initial: Operand | bytes | None = None


@dataclass(frozen=True)
class Scope:
    """What stands between two braces."""

    variables: list[Variable] = field(default_factory=list)
    statements: "list[Instruction | Label | BranchTargets | Scope]" = field(default_factory=list)


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    directives: dict[str, tuple[int, ...]]  # such as `reqntid`
    body: Scope | None


@dataclass(frozen=True)
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)
