"""One instruction, as the function that translates it sees it, and the table of those functions."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property

from harness.ptx import types
from harness.ptx.names import Memory, Names, Register
from harness.ptx.special import SPECIAL_REGISTERS
from harness.ptx.symbols import literal_bits
from harness.ptx.syntax import Address, Instruction, Integer, Name, Operand, Pair, Real, UnsupportedError, Vector


class Operation:
    """Its methods give C++. An operand is named by its position, or given itself.

    A translation must ask for every modifier. One that is left over makes the instruction unsupported, so that no
    modifier is ever ignored by accident.
    """

    def __init__(self, instruction: Instruction, name: str, names: Names) -> None:
        self.instruction, self.name, self.names = instruction, name, names
        self.operands = instruction.operands
        words = instruction.opcode[len(name) :].split(".")[1:]
        self.types = [word for word in words if word in types.BITS]
        self.modifiers = [word for word in words if word not in types.BITS]  # that have not been asked for

    def unsupported(self) -> UnsupportedError:
        return UnsupportedError(f"the instruction {self.instruction.opcode}")

    @property
    def type(self) -> str:
        """The first type among the modifiers."""
        return self.type_at(0)

    def type_at(self, position: int) -> str:
        if position >= len(self.types):
            raise self.unsupported()
        return self.types[position]

    def flag(self, modifier: str) -> bool:
        return self.choice(modifier) is not None

    def choice(self, *modifiers: str) -> str | None:
        """The first of the instruction's modifiers that is one of these."""
        for modifier in self.modifiers:
            if modifier in modifiers:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def required(self, *modifiers: str) -> str:
        if (found := self.choice(*modifiers)) is None:
            raise self.unsupported()
        return found

    def ignore(self, *prefixes: str) -> None:
        """For the modifiers that change only an instruction's speed, such as hints to the cache."""
        self.modifiers = [modifier for modifier in self.modifiers if not modifier.startswith(prefixes)]

    @cached_property
    def site(self) -> int:
        sites = self.names.symbols.sites
        sites.append((self.instruction.opcode, self.names.function.name, self.instruction.position))
        return len(sites) - 1

    def operand(self, which: int | Operand) -> Operand:
        if not isinstance(which, int):
            return which
        if which >= len(self.operands):
            raise self.unsupported()
        return self.operands[which]

    def elements(self, which: int | Operand) -> tuple[Operand, ...]:
        """Those of a vector, or else the operand alone."""
        operand = self.operand(which)
        if not (found := operand.elements if isinstance(operand, Vector) else (operand,)):
            raise self.unsupported()
        return found

    def pair(self, which: int) -> tuple[Operand, Operand]:
        """The halves of `d|p`. If there is only `d`, setting the second does nothing."""
        operand = self.operand(which)
        return (operand.first, operand.second) if isinstance(operand, Pair) else (operand, Name("_"))

    def constant(self, which: int | Operand) -> int:
        if not isinstance(operand := self.operand(which), Integer):
            raise self.unsupported()
        return operand.value

    def text(self, which: int | Operand) -> str:
        if not isinstance(operand := self.operand(which), Name):
            raise self.unsupported()
        return operand.text

    def get(self, which: int | Operand, kind: str | None = None) -> str:
        """An operand's value, of the C++ type that holds `kind`. That is the instruction's type by default."""
        operand, kind = self.operand(which), kind or self.type
        if isinstance(operand, Integer | Real):
            return types.reinterpreted(f"{literal_bits(operand, kind):#x}ull", "b128", kind)
        if isinstance(operand, Vector) and len(operand.elements) == 1:
            return self.get(operand.elements[0], kind)
        if not isinstance(operand, Name) or (operand.negated and kind != "pred"):
            raise self.unsupported()
        value, source = self._named(operand.text)
        if operand.offset:
            value, source = f"({value} + {operand.offset}ll)", "b128"
        return f"(!{value})" if operand.negated else types.reinterpreted(value, source, kind)

    def _named(self, name: str) -> tuple[str, str]:
        """Its value and its type. With b128, any other type takes a cast."""
        meaning = self.names.lookup(name)
        if isinstance(meaning, Register):
            return meaning
        if isinstance(meaning, Memory):
            return meaning.address or self.names.copy_to_local(meaning), "b128"
        if name in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[name], "b128"
        if name in self.names.symbols.functions:
            return f"{self.names.symbols.function_address(name):#x}ull", "b128"
        raise UnsupportedError(f"an instruction that reads {name}")

    def set(self, which: int | Operand, value: str, kind: str | None = None) -> str:
        """A statement that converts `value` to `kind` as C++ does, and puts it into a register."""
        (operand, *others), kind = self.elements(which), kind or self.type
        if (name := self.text(operand)) == "_":
            return ""
        if others or not isinstance(register := self.names.lookup(name), Register):
            raise self.unsupported()
        return f"{register.code} = {types.reinterpreted(f'{types.held_as(kind)}({value})', kind, register.type)};"

    def address(self, which: int | Operand) -> str:
        """The number in `[base+offset]`, as a u64."""
        if not isinstance(operand := self.operand(which), Address):
            raise self.unsupported()
        if operand.base is None:
            return f"{operand.offset % 2**64}ull"
        if in_frame := self.names.in_frame(operand.base.text, operand.offset):
            return in_frame
        value, kind = self._named(operand.base.text)
        value = f"{value} + {operand.offset}ll" if operand.offset else value
        return f"u64(u32({value}))" if types.BITS[kind] == 32 else f"u64({value})"

    def space(self) -> str:
        """The state space among the modifiers, as a `How` of machine.h."""
        space = self.choice("global", "const", "local", "shared", "shared::cta", "shared::cluster")
        if space is None:
            return "GENERIC"
        return "GLOBAL" if space == "const" else space.partition(":")[0].upper()


Translate = Callable[[Operation], str]


@dataclass(frozen=True)
class Rule:
    name: str
    types: Collection[str] | None
    family: str
    translate: Translate


_RULES: dict[str, list[Rule]] = {}


def instruction(*names: str, types: Collection[str] | None = None) -> Callable[[Translate], Translate]:
    """Makes a function the translation of the instructions that begin with one of `names`, and have one of `types`.

    It returns C++ statements, which may use `thread`, machine.h, and the header that is named as its file is.
    """

    def register(translate: Translate) -> Translate:
        for name in names:
            _RULES.setdefault(name, []).append(Rule(name, types, translate.__module__.rpartition(".")[2], translate))
        return translate

    return register


Watch = Callable[[Names], Translate]
_WATCHERS: dict[str, Watch] = {}


def watcher(name: str) -> Callable[[Watch], Watch]:
    """For an instruction whose effect lasts, so that the others of its function must be checked against it.

    The decorated function is called once for each such function. Its result gives what to put before each instruction.
    """
    return lambda watch: _WATCHERS.setdefault(name, watch)


def watchers_for(names: Names) -> list[Translate]:
    opcodes = {instruction.opcode for instruction in names.instructions}
    return [watch(names) for name, watch in _WATCHERS.items() if any(opcode.startswith(name) for opcode in opcodes)]


@cache
def rule_for(opcode: str) -> Rule | None:
    """The longest name wins, so `cp.async.bulk` is not taken for `cp.async`."""
    words = opcode.split(".")
    kind = next((word for word in words if word in types.BITS), None)
    for length in range(len(words), 0, -1):
        for rule in _RULES.get(".".join(words[:length]), ()):
            if rule.types is None or kind in rule.types:
                return rule
    return None
