"""Fuses multiplications with additions where ptxas does, so that a kernel gives the bits that it gives on a GPU.

PTX allows this for a `mul` and an `add` or `sub` that name no rounding. ptxas 13 does it within a basic block, for a
product that nothing but such sums uses. Of two such products in a sum it fuses the one with fewer uses, or else the
first, and the other is then rounded for the sums that remain.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.ptx.names import instructions
from harness.ptx.syntax import (
    BranchTargets,
    Function,
    Instruction,
    Integer,
    Label,
    Name,
    Operand,
    Scope,
    Variable,
    names_in,
)

_MULTIPLICATION = re.compile(r"mul((?:\.ftz)?\.(?:f32|f64|b?f16|b?f16x2))")
_COPY = re.compile(r"mov\.\w+|neg(\.ftz)?\.b?f\w+")
# Branches, and the instructions that ptxas turns into code with branches.
_ENDS_BLOCK = re.compile(r"bra|brx|call|ret|exit|trap|membar|fence\.sc|(div|rcp|sqrt)\.r|rsqrt\.approx\.f64")
_ENDS_BLOCK_IF_GUARDED = ("ld", "st", "cp.", "atom", "red", "bar", "mbarrier", "shfl")
_INTEGER_DIVISIONS = ("div.s", "div.u", "rem.")


@dataclass(eq=False)
class _Product:
    at: int  # the number of its instruction in the function
    kind: str  # its modifiers, which a sum must share
    uses: int = 0
    is_rounded: bool = False  # something needs it so


class _Term(NamedTuple):
    product: _Product
    is_negated: bool


_Terms = dict[int, _Term]  # those of one sum, by the position of the operand


def contracted(function: Function) -> Function:
    """Each fused sum becomes an `fma` of copies of the factors, whose own registers may change before it."""
    assert function.body is not None
    listed = list(instructions(function.body))
    if not any(_MULTIPLICATION.fullmatch(each.opcode) for each in listed):
        return function
    rewritten: dict[int, list[Instruction]] = {}
    registers: list[Variable] = []
    for at, position, term in _fusions(_Flow(function.body, listed).sums):
        product, total, kind = listed[term.product.at], listed[at], term.product.kind.rpartition(".")[2]
        a, b, c = (Name(f"%fused.{at}.{letter}") for letter in "abc")
        registers += (Variable("reg", each.text, kind) for each in (a, b, c))
        subtracts, (result, *_), addend = total.opcode.startswith("sub"), total.operands, total.operands[3 - position]
        rewritten.setdefault(term.product.at, [product])[:0] = [
            _copy(product, kind, a, product.operands[1], negates=term.is_negated != (subtracts and position == 2)),
            _copy(product, kind, b, product.operands[2], negates=False),
        ]
        rewritten[at] = [
            _copy(total, kind, c, addend, negates=subtracts and position == 1),
            total._replace(opcode=f"fma.rn{total.opcode[3:]}", operands=(result, a, b, c)),
        ]
    body = _substituted(function.body, rewritten, itertools.count())
    return replace(function, body=replace(body, variables=[*body.variables, *registers]))


def _copy(beside: Instruction, kind: str, target: Name, source: Operand, *, negates: bool) -> Instruction:
    return beside._replace(opcode=f"{'neg' if negates else 'mov'}.{kind}", operands=(target, source))


def _substituted(scope: Scope, rewritten: dict[int, list[Instruction]], numbers: Iterator[int]) -> Scope:
    result = Scope(scope.variables)
    for statement in scope.statements:
        if isinstance(statement, Instruction):
            result.statements.extend(rewritten.get(next(numbers), [statement]))
        elif isinstance(statement, Scope):
            result.statements.append(_substituted(statement, rewritten, numbers))
        else:
            result.statements.append(statement)
    return result


def _fusions(sums: dict[int, _Terms]) -> Iterator[tuple[int, int, _Term]]:
    """The number of each fused sum, with the position of the fused operand. Products with one use come first."""
    for at in sorted(sums, key=lambda at: all(term.product.uses > 1 for term in sums[at].values())):
        terms = {position: term for position, term in sums[at].items() if not term.product.is_rounded}
        if terms:
            position = min(terms, key=lambda position: terms[position].product.uses)
            yield at, position, terms.pop(position)
        for other in terms.values():
            other.product.is_rounded = True


class _Flow:
    """Follows each product through its basic block, to the sums that use it."""

    def __init__(self, body: Scope, listed: list[Instruction]) -> None:
        self.sums: dict[int, _Terms] = {}
        self._numbers = itertools.count()
        self._targets = {name for each in listed if each.opcode.startswith("bra") for name in names_in(each.operands)}
        self._held: dict[str, _Term] = {}  # by register
        self._written: set[str] = set()  # in this block
        self._inherited: set[str] = set()  # the registers that some block reads before it writes them
        self._left: list[tuple[str, _Term]] = []  # what registers held at the end of a block
        self._walk(body)
        for name, term in self._left:
            term.product.is_rounded |= name in self._inherited

    def _walk(self, scope: Scope) -> None:
        own = tuple(variable.name for variable in scope.variables if variable.space == "reg")
        self._forget(own)
        for statement in scope.statements:
            if isinstance(statement, Instruction):
                self._follow(statement, next(self._numbers))
            elif isinstance(statement, Scope):
                self._walk(statement)
            elif isinstance(statement, BranchTargets):
                self._targets.update(statement.labels)
            elif isinstance(statement, Label) and statement.name in self._targets:
                self._end_block()
        self._forget(own)

    def _forget(self, prefixes: tuple[str, ...]) -> None:
        """On the other side of a brace, these names mean other registers."""
        if prefixes:
            self._held = {name: term for name, term in self._held.items() if not name.startswith(prefixes)}

    def _end_block(self) -> None:
        self._left += self._held.items()
        self._held, self._written = {}, set()

    def _follow(self, instruction: Instruction, at: int) -> None:
        opcode, operands, guard, _ = instruction
        if _ends_block(instruction):
            self._end_block()
        written, read = names_in(operands[:1]), names_in(operands if guard else operands[1:])
        self._inherited.update(name for name in read if name not in self._written)
        self._written.update(written)
        result = None
        if self._held and not self._held.keys().isdisjoint(read):
            result = self._use(instruction, at, read)
        if not guard and len(operands) == 3 and (match := _MULTIPLICATION.fullmatch(opcode)):
            result = _Term(_Product(at, match[1]), False)
        for name in written:
            self._held.pop(name, None)
        if result and isinstance(operands[0], Name):
            self._held[operands[0].text] = result

    def _use(self, instruction: Instruction, at: int, read: list[str]) -> _Term | None:
        """Of an instruction that reads a product. Gives what it writes, if it only copies that."""
        opcode, operands, guard, _ = instruction
        terms = {
            position: self._held[each.text]
            for position, each in enumerate(operands)
            if isinstance(each, Name) and each.text in self._held and (position or guard)
        }
        if list(terms) == [1] and isinstance(operands[0], Name) and not guard and _COPY.fullmatch(opcode):
            return terms[1]._replace(is_negated=terms[1].is_negated != opcode.startswith("neg"))
        products, kind = {term.product for term in terms.values()}, opcode[3:].replace(".sat", "")
        is_sum = opcode.startswith(("add", "sub")) and len(operands) == 3 and 0 not in terms
        if is_sum and len(products) == len(terms):
            self.sums[at] = terms
        for name in self._held.keys() & read:
            product = self._held[name].product
            product.uses += 1
            product.is_rounded |= at not in self.sums or product.kind != kind
        return None


def _ends_block(instruction: Instruction) -> bool:
    opcode, operands, guard, _ = instruction
    if opcode.startswith(_INTEGER_DIVISIONS):
        return not any(isinstance(each, Integer) for each in operands[2:])
    return bool(_ENDS_BLOCK.match(opcode) or (guard and opcode.startswith(_ENDS_BLOCK_IF_GUARDED)))
