"""The values that code is read with, and what reading it has shown about them."""

import ast
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from harness.scaffold.init.sizes import VARYING, Size, cdiv

GENERIC = "dtype"  # the type of an array that a template or a dispatch macro leaves open, and the axis that gives it


@dataclass(eq=False)
class Array:
    name: str
    dtype: str | None = None
    shape: tuple[Size, ...] | None = None  # of a tensor
    rank: int | None = None  # if the code states it
    least_rank: int = 0  # that the code's use of its dimensions implies
    like: "Array | None" = None  # the tensor whose type it has
    is_const: bool = False
    # What is done to it: "read", "write", "clear", "scatter", "host" (access), "escape" (into code that was not read).
    # What it is: a "tensor" with a shape of its own, or a "table" within a struct or in constant memory.
    # What its elements do: "index", "steer" (a branch or a loop), be "compared" or "equal", need to be "positive",
    # or be tested for being "nonfinite".
    uses: set[str] = field(default_factory=set)
    # One past the highest index of each access, by dimension. The key None is for a flat pointer.
    extents: dict[int | None, list[Size | None]] = field(default_factory=lambda: defaultdict(list))

    @property
    def limit(self) -> str:
        """The name of the number that its elements stay below, if they are indices."""
        return f"{self.name}_limit"

    @property
    def is_written(self) -> bool:
        return not self.is_const and not self.uses.isdisjoint(("write", "clear", "escape"))


@dataclass(frozen=True)
class Pointer:
    """A pointer into an array, a tensor, or one of torch's accessors."""

    array: Array
    offset: Size | None = field(default_factory=lambda: Size.of(0))
    step: int | None = 1  # the array's elements in one of its own
    axis: int | None = None  # the dimension that an accessor's next index is for
    shape: tuple[Size, ...] | None = None  # of a view

    @property
    def dimensions(self) -> tuple[Size, ...] | None:
        return self.shape or self.array.shape


@dataclass(frozen=True)
class Data:
    """Any other value. It may be known to be a scalar parameter, or a sum of elements of these arrays."""

    scalar: str | None = None
    arrays: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Shape:
    """That of a tensor, whose rank may not be known yet."""

    of: Pointer


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[str, ...]
    body: list[ast.stmt] = field(repr=False)
    names: "Names" = field(repr=False)
    is_kernel: bool = False
    is_cxx: bool = False
    template: tuple[str, ...] = ()
    dtypes: tuple[str | None, ...] = ()  # of a C++ function's parameters, or of what they point to


# A string is the name of a type, a tuple is a list or a dim3, and a dict is a struct.
Value = Size | Pointer | Data | Shape | Function | str | tuple["Value", ...] | dict[str, "Value"]


class Names(Protocol):
    """What the names that a function does not define mean."""

    def function(self, name: str, arguments: int | None = None) -> Function | None: ...

    def constant(self, name: str) -> Value: ...

    def size_of(self, kind: str) -> int | None: ...


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: Value
    block: Value
    shared: Value
    template: tuple[Value, ...]


@dataclass
class Facts:
    launches: list[Launch] = field(default_factory=list)
    bounds: set[str] = field(default_factory=set)  # names that an index stays below
    serial: set[str] = field(default_factory=set)  # names up to which one thread counts
    compared: set[str] = field(default_factory=set)  # scalars that decide a branch
    choices: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # that a switch tells apart
    multiples: list[tuple[Size, Size]] = field(default_factory=list)  # a size, and what must divide it
    most: dict[str, int] = field(default_factory=dict)
    equal: list[tuple[Size, Size]] = field(default_factory=list)
    same_shape: list[tuple[Array, Array]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # the variable in which the code keeps a dimension
    scalar_dtypes: dict[str, str] = field(default_factory=dict)
    dtypes: list[str] = field(default_factory=list)  # that a dispatch macro lists
    allocated: dict[str, Value] = field(default_factory=dict)  # bytes, by the pointer as it is written
    thread_bounds: dict[int, Size] = field(default_factory=dict)  # of a thread's index in the grid, by dimension
    words: set[str] = field(default_factory=set)  # the names that kernels use and do not define


class Indices:
    """The values that differ between threads or turns of a loop, and how high each can get."""

    def __init__(self) -> None:
        self._highest: dict[str, Callable[[], Size | None]] = {}
        self._guards: dict[Size, Size] = {}
        self._steps: dict[Size, Size] = {}
        self._parts: dict[str, Size] = {}
        self.loaded: dict[str, Array] = {}

    def new(self, highest: Callable[[], Size | None], made_of: Size | None = None) -> Size:
        name = f"{VARYING}{len(self._highest)}"
        self._highest[name], self._parts[name] = highest, made_of or Size.of(0)
        return Size.of(name)

    def below(self, bound: "Value") -> Size:
        return self.new(lambda: bound - 1 if isinstance(bound, Size) and not bound.varies else None)

    def named(self, value: Size) -> Size:
        """A variable's value is kept apart, so that a guard on the variable can be found again."""
        return value if value.factor else self.new(lambda: self.highest(value), value)

    def counter(self, step: Size | None) -> Size:
        """That of a loop. `step` is given if it starts at 0."""
        counter = self.new(lambda: None)
        if step:
            self._steps[counter] = step
        return counter

    def element_of(self, array: Array) -> Size:
        element = self.below(Size.of(array.limit))
        self.loaded[str(element)] = array
        return element

    def quotient(self, value: Size, divisor: Size) -> Size:
        def highest() -> Size | None:
            top = self.highest(value)
            return cdiv(top + 1, divisor) - 1 if top else None

        return self.new(highest, value)

    def guard(self, value: Size, bound: Size) -> None:
        """From here on `value < bound`. A test such as `lane < 16` only picks some of the threads."""
        if step := self._steps.get(value):
            bound = (cdiv(bound, step) - 1) * step + 1
        if bound.number is None or self.highest(value) is None:
            self._guards[value - value.constant] = bound - value.constant

    def counts_from_zero(self, value: Size) -> bool:
        return value in self._steps

    def sources(self, value: Size) -> set[str]:
        """All the varying factors that went into it."""
        found = [factor for factor in value.factors if factor in self._parts]
        for factor in found:
            found += [each for each in self._parts[factor].factors if each in self._parts and each not in found]
        return set(found)

    def definition(self, value: Size) -> Size:
        return self._parts[str(value)] if self._parts.get(str(value), Size.of(0)).terms else value

    def arrays_in(self, value: Size) -> list[Array]:
        return [self.loaded[factor] for factor in sorted(self.sources(value)) if factor in self.loaded]

    def highest(self, index: Size) -> Size | None:
        for guarded, bound in self._guards.items():
            if len(guarded.terms) > 1 and set(guarded.terms) <= set(index.terms):
                index = index - guarded + bound - 1
        index = Size(tuple(term for term in index.terms if term[1] > 0 or not Size((term,)).varies))
        values = {}
        for factor in index.factors:
            if factor in self._highest:
                known = self._guards.get(Size.of(factor))
                if (value := known - 1 if known else self._highest[factor]()) is None:
                    return None
                values[factor] = value
        return index.replaced(values)
