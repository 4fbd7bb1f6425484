"""Two idioms in which a plain load races with other threads' stores, and no harm comes of it."""

import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property

from harness.ptx.syntax import Address, Instruction, Label, names_in

_NEAR_ATOMICS = 16  # how many of those on each side of a load it may belong to
_NEAR_STATEMENTS = 10
# Doing one of these twice to a flag is as good as doing it once.
_IDEMPOTENT = ("or.", "and.", "min.", "max.", "setp.", "selp.", "mov.", "cvt.")


class BenignLoads:
    """Of one function. A load is named by its position among the statements."""

    def __init__(self, statements: Sequence[Instruction | Label]) -> None:
        self._statements = statements
        self._instructions = {at: each for at, each in enumerate(statements) if isinstance(each, Instruction)}
        self._atomics = [at for at, each in self._instructions.items() if each.opcode.startswith(("atom.", "red."))]

    def precedes_atomic(self, at: int) -> bool:
        """Whether it only guesses at what an atomic will find, as before a compare-and-swap or an atomic maximum."""
        load, first = self._instructions[at], bisect.bisect(self._atomics, at)
        around = self._atomics[max(0, first - _NEAR_ATOMICS) : first + _NEAR_ATOMICS]
        if own := [each for each in around if load.operands[1] in self._instructions[each].operands]:
            return any(self._corrects(each, at) for each in own)
        return any(
            (".shared" in atomic.opcode) == (".shared" in load.opcode) and _is_one_of(atomic, "cas", "min", "max")
            for atomic in (self._instructions[each] for each in self._atomics[first : first + _NEAR_ATOMICS])
        )

    def _corrects(self, atomic_at: int, load_at: int) -> bool:
        """Whether an atomic on the load's address makes up for a value that is out of date."""
        atomic, load = self._instructions[atomic_at], self._instructions[load_at]
        if _is_one_of(atomic, "cas"):
            return True
        if atomic_at < load_at:
            return False
        if _is_one_of(atomic, "min", "max"):
            return True
        if any(each.opcode.startswith(("st.", "atom.", "red.")) for each in self._dependents(load)):
            return False  # the value is used, and not just tested
        is_tested_again = any(each.opcode.startswith("setp.") for each in self._dependents(atomic))
        return is_tested_again or _is_one_of(atomic, "or", "and", "exch")

    def _dependents(self, source: Instruction) -> Iterator[Instruction]:
        """The instructions that use its result, or what is computed from that, short of a comparison."""
        waiting = [] if source.opcode.startswith("red.") else names_in(source.operands[:1], addresses=True)
        seen = set(waiting)
        while waiting:
            for each in self._readers.get(waiting.pop(), ()):
                yield each
                if not each.opcode.startswith(("setp.", "st.", "red.")):
                    waiting += (further := set(names_in(each.operands[:1], addresses=True)) - seen)
                    seen |= further

    def only_updates_flag(self, at: int) -> bool:
        """As in `flags |= 2` or `if (!seen) seen = 1`: the value serves nothing but a store to the same place.

        Such threads race only if they store different values, and that is found at the stores.
        """
        load = self._instructions[at]
        derived, uses, skips_to = set(names_in(load.operands[:1], addresses=True)), 0, None
        following = self._statements[at + 1 : at + _NEAR_STATEMENTS]
        for position, each in enumerate(following):
            if isinstance(each, Label):
                return False
            used = sum(name in derived for name in _reads(each))
            uses += used
            if each.opcode.startswith("st.") and each.operands[:1] == load.operands[1:2]:
                is_all_that_is_skipped = skips_to is None or skips_to in following[position + 1 : position + 2]
                return is_all_that_is_skipped and 0 < uses == sum(len(self._readers.get(name, ())) for name in derived)
            if each.opcode.startswith("bra") and used and skips_to is None:
                skips_to = Label("".join(names_in(each.operands, addresses=True)))
            elif not each.opcode.startswith(_IDEMPOTENT) and (used or skips_to or each.opcode.startswith("bar")):
                return False
            elif used or skips_to:
                derived.update(names_in(each.operands[:1], addresses=True))
        return False

    @cached_property
    def _readers(self) -> dict[str, list[Instruction]]:
        """Of each register, once for each use."""
        readers: dict[str, list[Instruction]] = {}
        for each in self._instructions.values():
            for name in _reads(each):
                readers.setdefault(name, []).append(each)
        return readers


def _is_one_of(atomic: Instruction, *updates: str) -> bool:
    return not set(updates).isdisjoint(atomic.opcode.split("."))


def _reads(instruction: Instruction) -> Iterator[str]:
    """The first operand is a result, unless it is an address or the instruction has none."""
    has_no_result = instruction.opcode.startswith(("bar.sync", "bar.arrive", "bar.warp", "barrier.sync", "brx"))
    skipped = 0 if has_no_result or any(isinstance(each, Address) for each in instruction.operands[:1]) else 1
    yield from names_in(instruction.operands[skipped:], addresses=True)
    if instruction.guard:
        yield instruction.guard.text
