"""Sizes and indices as polynomials, so that `(rows - 1) * n + (n - 1) + 1` comes out as `rows * n`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from harness.suite.expr import FUNCTIONS

Term = tuple[tuple[str, ...], int]  # its factors, and its coefficient
VARYING = "#"  # begins a factor that differs between threads or between the turns of a loop
_MOST_TERMS = 64


class TooComplexError(Exception):
    """Some code is too long or too involved to follow."""


class Quotient(str):
    """A factor that is a rounded quotient. It keeps its operands, as it is exact if one divides the other."""

    __slots__ = ("dividend", "divisor")
    dividend: "Size"
    divisor: "Size"


@dataclass(frozen=True)
class Size:
    """A sum of products. A factor is a name, or an operand in a suite's language such as `cdiv(n, 4)`."""

    terms: tuple[Term, ...]

    @staticmethod
    def of(value: "int | str | Size") -> "Size":
        if isinstance(value, Size):
            return value
        return _collected([((value,), 1) if isinstance(value, str) else ((), value)])

    def __add__(self, other: "int | Size") -> "Size":
        return _collected(self.terms + Size.of(other).terms)

    def __sub__(self, other: "int | Size") -> "Size":
        return self + Size.of(other) * -1

    def __mul__(self, other: "int | Size") -> "Size":
        return _collected((left + right, a * b) for left, a in self.terms for right, b in Size.of(other).terms)

    def __floordiv__(self, other: "Size") -> "Size":
        if self.number is not None and other.number:
            return Size.of(self.number // other.number)
        if exact := self.divided_by(other):
            return exact
        if len((rounded_up := self - other + 1).terms) < len(self.terms):
            return cdiv(rounded_up, other)
        if self.constant == -1:
            return cdiv(self + 1, other) - 1
        return _quotient(f"({self.operand} // {other.operand})", self, other)

    def __str__(self) -> str:
        pieces = []
        for factors, coefficient in self.terms:
            number = [str(abs(coefficient))] if abs(coefficient) != 1 or not factors else []
            pieces.append(("- " if coefficient < 0 else "+ ") + " * ".join([*number, *factors]))
        return " ".join(pieces).removeprefix("+ ") or "0"

    @property
    def operand(self) -> str:
        return str(self) if self.number is not None or self.factor else f"({self})"

    @property
    def constant(self) -> int:
        return dict(self.terms).get((), 0)

    @property
    def number(self) -> int | None:
        return None if self.factors else self.constant

    @property
    def factor(self) -> str | None:
        """The one factor that it consists of."""
        return str(self) if len(self.factors) == 1 and self == Size.of(self.factors[0]) else None

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(factor for factors, _ in self.terms for factor in factors))

    @property
    def names(self) -> list[str]:
        return [name for name in dict.fromkeys(re.findall(r"\b[^\W\d]\w*", str(self))) if name not in FUNCTIONS]

    @property
    def varies(self) -> bool:
        return any(factor.startswith(VARYING) for factor in self.factors)

    @property
    def degree(self) -> int:
        return max((len(factors) for factors, _ in self.terms), default=0)

    def divided_by(self, other: "Size") -> "Size | None":
        """The quotient, if `other` is one term that divides each of these."""
        if len(other.terms) != 1:
            return None
        ((divisors, number),) = other.terms
        if any(coefficient % number or Counter(divisors) - Counter(factors) for factors, coefficient in self.terms):
            return None
        return _collected(
            (tuple((Counter(factors) - Counter(divisors)).elements()), coefficient // number)
            for factors, coefficient in self.terms
        )

    def replaced(self, values: Mapping[str, "Size"]) -> "Size":
        total = Size.of(0)
        for factors, coefficient in self.terms:
            total += product([Size.of(coefficient), *(values.get(factor, Size.of(factor)) for factor in factors)])
        return total


def _collected(terms: Iterable[Term]) -> Size:
    sums: Counter[tuple[str, ...]] = Counter()
    for factors, coefficient in terms:
        sums[tuple(sorted(factors))] += coefficient
    if len(sums) > _MOST_TERMS or any(len("".join(each)) > 1000 or abs(sums[each]) > 2**128 for each in sums):
        raise TooComplexError
    kept = [term for term in sums.items() if term[1]]
    return Size(tuple(sorted(kept, key=lambda term: (term[1] < 0, -len(term[0]), term[0]))))


def product(sizes: Iterable[Size]) -> Size:
    total = Size.of(1)
    for size in sizes:
        total *= size
    return total


def cdiv(size: Size, divisor: Size) -> Size:
    if size.number is not None and divisor.number:
        return Size.of(-(-size.number // divisor.number))
    return size.divided_by(divisor) or _quotient(f"cdiv({size}, {divisor})", size, divisor)


def _quotient(text: str, dividend: Size, divisor: Size) -> Size:
    factor = Quotient(text)
    factor.dividend, factor.divisor = dividend, divisor
    return Size.of(factor)


def in_whole_tiles(size: Size) -> tuple[Size, list[tuple[Size, Size]]]:
    """`256 * cdiv(n, 256)` is `n` if 256 divides that. Returns the simpler size, and what must divide what."""
    multiples = []
    for factor in size.factors:
        if isinstance(factor, Quotient):
            tiled = Size(tuple(term for term in size.terms if factor in term[0]))
            if rest := tiled.divided_by(Size.of(factor) * factor.divisor):
                size = size - tiled + rest * factor.dividend
                multiples.append((factor.dividend, factor.divisor))
    return size, multiples


def largest(sizes: Iterable[Size]) -> Size:
    """A number counts for less than any size with a name in it."""
    distinct = list(dict.fromkeys(sizes))
    distinct = [size for size in distinct if size.number is None] or distinct

    def exceeds(first: Size, second: Size) -> bool:
        is_multiple = first.divided_by(second) is not None
        return first != second and (is_multiple or all(coefficient > 0 for _, coefficient in (first - second).terms))

    kept = [size for size in distinct if not any(exceeds(other, size) for other in distinct)] or distinct
    return kept[0] if len(kept) == 1 else Size.of(f"max({', '.join(map(str, kept))})")
