"""The names of one PTX function, and the C++ that stands for each: registers, labels, parameters and local arrays."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.ptx import types
from harness.ptx.benign_loads import BenignLoads
from harness.ptx.symbols import Symbols, size_of
from harness.ptx.syntax import (
    BranchTargets,
    Function,
    Instruction,
    Integer,
    Label,
    Name,
    Scope,
    UnsupportedError,
    Variable,
)

_MOST_LOCAL_BYTES = 512 * 1024
_FRAME_POINTERS = ("%SP", "%SPL")  # the generic and the local address of a function's local memory


class Register(NamedTuple):
    code: str
    type: str


class Memory(NamedTuple):
    """A variable or a parameter."""

    space: str
    address: str | None  # a C++ expression, in that space
    bytes: str | None = None  # for a parameter, a C++ pointer to it
    size: int = 0


@dataclass
class _Level:
    """The names of one scope."""

    number: int
    declared: dict[str, Variable]
    labels: dict[str, tuple[str, ...]]  # a table of branch targets has its labels, and a label none
    meanings: dict[str, Register | Memory] = field(default_factory=dict)


def statements(scope: Scope) -> Iterator[Instruction | Label]:
    for statement in scope.statements:
        if isinstance(statement, Scope):
            yield from statements(statement)
        elif isinstance(statement, Instruction | Label):
            yield statement


def instructions(scope: Scope) -> Iterator[Instruction]:
    return (each for each in statements(scope) if isinstance(each, Instruction))


def identifier(name: str) -> str:
    """Different names give different identifiers."""
    return name.replace("_", "_u").replace("%", "_p").replace("$", "_d").replace(".", "_o").replace(":", "_c")


class Names:
    def __init__(self, function: Function, symbols: Symbols) -> None:
        assert function.body is not None
        self.function, self.symbols = function, symbols
        self.instructions = list(instructions(function.body))
        self.declarations: list[str] = []  # C++, for the start of the function
        self.local_arrays = 0
        self.variables: set[int] = set()  # the module's, that it uses
        self.callees: set[str] = set()
        self._levels: list[_Level] = []
        self._scopes = 0
        self._parameters = {each.name: at for at, each in enumerate((*function.results, *function.parameters))}
        self._arrays: dict[int, str] = {}  # the compiler's local memory, by the offset of each array in it
        self.benign_loads = BenignLoads(list(statements(function.body)))
        self.at = -1  # the position among those statements of the one that is being translated

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        labels: dict[str, tuple[str, ...]] = {}
        for each in scope.statements:
            if isinstance(each, Label | BranchTargets):
                labels[each.name] = each.labels if isinstance(each, BranchTargets) else ()
        self._scopes += 1
        self._levels.append(_Level(self._scopes, {each.name: each for each in scope.variables}, labels))
        for variable in scope.variables:
            if variable.name.startswith("__local_depot"):
                self._split(variable)
        yield
        self._levels.pop()

    def label(self, name: str) -> str:
        return f"label{self._level_of_label(name).number}_{identifier(name)}"

    def branch_targets(self, name: str) -> list[str]:
        return [self.label(each) for each in self._level_of_label(name).labels[name]]

    def _level_of_label(self, name: str) -> _Level:
        for level in reversed(self._levels):
            if name in level.labels:
                return level
        raise UnsupportedError(f"a branch to the unknown label {name}")

    def lookup(self, name: str) -> Register | Memory | None:
        for level in reversed(self._levels):
            if name in level.meanings:
                return level.meanings[name]
            if variable := level.declared.get(name) or _numbered(name, level.declared):
                level.meanings[name] = meaning = self._declare(variable, f"v{level.number}_{identifier(name)}")
                return meaning
        if (position := self._parameters.get(name)) is not None:
            return self._parameter(position)
        if (index := self.symbols.index(name)) is not None:
            return self._of_module(index)
        return None

    def _declare(self, variable: Variable, code: str) -> Register | Memory:
        if variable.space == "reg":
            if variable.lanes > 1:
                raise UnsupportedError(f"the vector register {variable.name}")
            self.declarations.append(f"{types.held_as(variable.type)} {code} = 0;")
            return Register(code, variable.type)
        if variable.space == "param":
            self.declarations.append(f"alignas(16) char {code}[{size_of(variable)}];")
            return Memory("param", None, code, size_of(variable))
        if variable.space == "local":
            return Memory("local", self._local_array(code, size_of(variable)))
        if variable.space != "shared":
            raise UnsupportedError(f"a .{variable.space} variable inside a function")
        self.symbols.variables.append(variable)
        return self._of_module(len(self.symbols.variables) - 1)

    def _of_module(self, index: int) -> Memory:
        self.variables.add(index)
        variable, address = self.symbols.variables[index], f"thread->grid->variables[{index}]"
        if variable.space == "shared":
            return Memory("shared", f"({address} | thread->block->cluster_ctarank << RANK_SHIFT)")
        if variable.is_extern:
            raise UnsupportedError(f"the variable {variable.name}, which another file defines")
        return Memory(variable.space, address)

    def _parameter(self, position: int) -> Memory:
        variable = (*self.function.results, *self.function.parameters)[position]
        if variable.space == "reg":
            raise UnsupportedError("a function's parameter in a register")
        if self.function.is_kernel:
            address = f"thread->grid->parameters[{position}]"
            return Memory("param", address, f"(char*){address}", size_of(variable))
        return Memory("param", None, f"parameters[{position}]", size_of(variable))

    def copy_to_local(self, parameter: Memory) -> str:
        """The address of a device function's parameter is that of a copy in local memory."""
        code = f"copy{self.local_arrays}"
        address = self._local_array(code, parameter.size)
        self.declarations.append(f"__builtin_memcpy({code}, {parameter.bytes}, {parameter.size});")
        return address

    def _local_array(self, code: str, size: int) -> str:
        if size > _MOST_LOCAL_BYTES:
            raise UnsupportedError(f"a local array of {size} bytes")
        self.local_arrays += 1
        self.declarations.append(
            f"alignas(16) char {code}[{size}]; const u64 {code}_at = ptx_push_local(thread, {code}, {size});"
        )
        return f"{code}_at"

    def _split(self, depot: Variable) -> None:
        """The compiler puts a function's local arrays side by side, and adds each one's offset to a frame pointer.

        Here each gets memory of its own, so that an overrun of one does not land in the next.
        """
        starts = {0}
        for instruction in self.instructions:
            match instruction.operands:
                case (_, Name(text), Integer(offset)) if text in _FRAME_POINTERS and instruction.opcode == "add.u64":
                    starts.add(offset)
                case (_, Name(text), _) if text in _FRAME_POINTERS:
                    return  # it is used in another way, so it stays whole
        edges = [*sorted(start for start in starts if 0 <= start < size_of(depot)), size_of(depot)]
        for start, end in itertools.pairwise(edges):
            self._arrays[start] = self._local_array(f"depot{start}", end - start)
        self._levels[-1].meanings[depot.name] = Memory("local", self._arrays.get(0))

    def in_frame(self, pointer: str, offset: int) -> str | None:
        """The address at an offset from a frame pointer. None if `pointer` is another register."""
        if pointer not in _FRAME_POINTERS or not self._arrays:
            return None
        starts = list(self._arrays)
        start = starts[max(0, bisect.bisect_right(starts, offset) - 1)]
        window = "LOCAL_WINDOW + " if pointer == "%SP" else ""
        return f"({window}{self._arrays[start]} + {offset - start})"


def _numbered(name: str, declared: dict[str, Variable]) -> Variable | None:
    """`%r<12>` declares %r0 to %r11."""
    for length in range(len(name.rstrip("0123456789")), len(name)):
        variable = declared.get(name[:length])
        if variable and variable.count is not None and int(name[length:]) < variable.count:
            return variable
    return None
