"""PTX text to a `Module`. It knows the grammar, and nothing of what an instruction means."""

import itertools
import operator
import re
import struct
from collections.abc import Callable
from dataclasses import replace

from harness.ptx import types
from harness.ptx.syntax import (
    Address,
    BranchTargets,
    ByteOf,
    Function,
    Instruction,
    Integer,
    Label,
    Module,
    Name,
    Operand,
    Pair,
    Position,
    PtxError,
    Real,
    Scope,
    Variable,
    Vector,
)

_TOKEN = re.compile(
    r"""(?:\s+|//.*|/\*(?s:.*?)(?:\*/|\Z)|\.section\b[^{}]*\{[^{}]*\})*+  # debugging sections say nothing that we need
    ( [A-Za-z_$%][\w$]*+(?:(?:\.|::)[\w$]++)*+
    | \.(?:loc|file|version|target)\b.*  # these end with their line
    | \.[A-Za-z_]\w*+(?:::\w++)*+
    | \d+\.\d*(?:[eE][-+]?\d+)? | \d\w*+
    | \{[\d,\s]{200,}+\}  # a long table of numbers
    | "(?:[^"\\\n]|\\.)*+" | << | >> | \S | \Z )""",
    re.X | re.A,
)
_LOC = re.compile(
    r"\.loc\s+(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})"
    r"(?:\s*,\s*function_name\s+([^,]+),\s*inlined_at\s+(\d{1,9})\s+(\d{1,9})\s+(\d{1,9}))?"
)
_FILE = re.compile(r'\.file\s+(\d{1,9})\s+"((?:[^"\\]|\\.)*)"')
_SPACES = {".reg", ".param", ".local", ".shared", ".global", ".const"}
_LINKAGES = {".visible", ".extern", ".weak", ".common"}
_OPERATORS: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "&": (1, operator.and_),
    "<<": (2, lambda value, by: value << by % 64),
    ">>": (2, lambda value, by: value >> by % 64),
    "+": (3, operator.add),
    "-": (3, operator.sub),
    "*": (4, operator.mul),
}


def parse(text: str) -> Module:
    """Raises PtxError, with the line, if the text is malformed."""
    parser = _Parser(text)
    try:
        return parser.module()
    except RecursionError:
        raise parser.error("fewer nested brackets") from None


def _is_name(token: str) -> bool:
    return token[:1].isalpha() or token[:1] in ("%", "$", "_")


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._at = text, _TOKEN.findall(text), 0  # the last token is empty
        self._position: Position | None = None
        self._positions: dict[tuple[str, ...], Position] = {}

    def error(self, expected: str) -> PtxError:
        match = next(itertools.islice(_TOKEN.finditer(self._text), self._at, None))
        line = self._text.count("\n", 0, match.start(1)) + 1
        return PtxError(f"line {line}: expected {expected}, but found {repr(match[1][:40]) if match[1] else 'the end'}")

    def _peek(self) -> str:
        token: str = self._tokens[self._at]
        return token

    def _take(self) -> str:
        if not (token := self._peek()):
            raise self.error("more")
        self._at += 1
        return token

    def _accept(self, token: str) -> bool:
        if self._tokens[self._at] != token:
            return False
        self._at += 1
        return True

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise self.error(repr(token))

    def _name(self) -> str:
        if not _is_name(self._peek()):
            raise self.error("a name")
        return self._take()

    def _skip_statement(self) -> None:
        while self._take() != ";":
            pass

    def module(self) -> Module:
        module = Module()
        if not self._peek().startswith(".version"):
            raise self.error(".version")
        while token := self._peek():
            if file := _FILE.match(token):
                module.files[int(file[1])] = re.sub(r"\\(.)", r"\1", file[2])
                self._take()
            elif token.startswith((".version", ".target")):
                self._take()
            elif self._accept(".address_size"):
                self._expect("64")
            elif token == ".pragma":
                self._skip_statement()
            else:
                self._definition(module)
        return module

    def _definition(self, module: Module) -> None:
        is_extern = False
        while self._peek() in _LINKAGES:
            is_extern |= self._take() == ".extern"
        if self._peek() in (".entry", ".func"):
            function = self._function()
            if function.body or function.name not in module.functions:
                module.functions[function.name] = function
        elif self._accept(".alias"):
            alias = self._name()
            self._expect(",")
            if self._peek() not in module.functions:
                raise self.error("a function")
            module.functions[alias] = replace(module.functions[self._take()], name=alias)
            self._expect(";")
        else:
            module.variables.update((each.name, replace(each, is_extern=is_extern)) for each in self._variables())

    def _function(self) -> Function:
        is_kernel = self._take() == ".entry"
        results = self._parameters()
        name, parameters, directives = self._name(), self._parameters(), {}
        while self._peek().startswith("."):
            if self._peek() == ".pragma":
                self._skip_statement()
                continue
            directive, values = self._take()[1:], []
            while self._peek()[:1].isdigit():
                values.append(self._integer())
                self._accept(",")
            directives[directive] = tuple(values)
        self._position = None
        return Function(name, is_kernel, results, parameters, directives, None if self._accept(";") else self._scope())

    def _parameters(self) -> tuple[Variable, ...]:
        found: list[Variable] = []
        if self._accept("("):
            while not self._accept(")"):
                if found:
                    self._expect(",")
                found.append(self._declarator(self._specifiers()))
        return tuple(found)

    def _variables(self) -> list[Variable]:
        common = self._specifiers()
        found = [self._declarator(common)]
        while self._accept(","):
            found.append(self._declarator(common))
        self._expect(";")
        return found

    def _specifiers(self) -> Variable:
        if self._peek() not in _SPACES:
            raise self.error("a declaration")
        space, kind, lanes, alignment, is_pointer = self._take()[1:], "", 1, 0, False
        while (token := self._peek()).startswith("."):
            word = self._take()[1:]
            if word == "align":
                value = self._size()
                alignment = alignment if is_pointer else value  # after .ptr it is that of what is pointed to
            elif word in ("v2", "v4", "v8"):
                lanes = int(word[1])
            elif word in types.BITS:
                kind = word
            elif word == "attribute":
                while self._take() != ")":
                    pass
            elif word == "ptr" or token in _SPACES:
                is_pointer = True
            else:
                self._at -= 1
                raise self.error("a type")
        if not kind:
            raise self.error("a type")
        return Variable(space, "", kind, lanes, alignment=alignment)

    def _declarator(self, common: Variable) -> Variable:
        name, count, shape = self._name(), None, []
        if self._accept("<"):
            count = self._size()
            self._expect(">")
        while self._accept("["):
            shape.append(0 if self._peek() == "]" else self._size())
            self._expect("]")
        initial = self._initial(common.type) if self._accept("=") else None
        return replace(common, name=name, count=count, shape=tuple(shape), initial=initial)

    def _initial(self, kind: str) -> Operand | bytes:
        if len(self._peek()) == 1 or not self._peek().startswith("{"):
            return self._operand()
        try:
            numbers = list(map(int, self._peek()[1:-1].split(",")))
            value = bytes(numbers) if types.BITS[kind] == 8 else Vector(tuple(map(Integer, numbers)))
        except ValueError:
            raise self.error("a list of numbers") from None
        self._take()
        return value

    def _scope(self) -> Scope:
        self._expect("{")
        scope = Scope()
        while not self._accept("}"):
            token = self._peek()
            if token == "{":
                scope.statements.append(self._scope())
            elif token in _SPACES:
                scope.variables.extend(self._variables())
            elif token == ".pragma":
                self._skip_statement()
            elif token.startswith(".loc"):
                self._locate()
            elif token and self._tokens[self._at + 1] == ":":
                self._labelled(scope)
            else:
                scope.statements.append(self._instruction())
        return scope

    def _locate(self) -> None:
        if not (match := _LOC.match(self._peek())):
            raise self.error("a file, a line and a column")
        self._take()
        caller = None
        if match[4]:
            file, line, column = map(int, match.groups()[4:])
            caller = self._positions.get(match.groups()[4:], Position(file, line, column, "", None))
        self._position = Position(int(match[1]), int(match[2]), int(match[3]), match[4] or "", caller)
        self._positions[match.groups()[:3]] = self._position

    def _labelled(self, scope: Scope) -> None:
        name = self._name()
        self._expect(":")
        if self._accept(".branchtargets"):
            labels = [self._name()]
            while self._accept(","):
                labels.append(self._name())
            self._expect(";")
            scope.statements.append(BranchTargets(name, tuple(labels)))
        elif self._peek() in (".callprototype", ".calltargets"):
            self._skip_statement()
        else:
            scope.statements.append(Label(name))

    def _instruction(self) -> Instruction:
        guard = None
        if self._accept("@"):
            negated = self._accept("!")
            guard = Name(self._name(), negated=negated)
        if not self._peek()[:1].isalpha():
            raise self.error("an instruction")
        opcode = self._take()
        while self._peek().startswith("."):
            opcode += self._take()
        return Instruction(opcode, self._operands(";"), guard, self._position)

    def _operands(self, end: str) -> tuple[Operand, ...]:
        if self._accept(end):
            return ()
        found = []
        while True:
            operand = self._operand()
            found.append(Pair(operand, self._operand()) if self._accept("|") else operand)
            if not self._accept(","):
                self._expect(end)
                return tuple(found)

    def _operand(self) -> Operand:
        token = self._peek()
        if _is_name(token) and token != "WARP_SZ":
            return self._reference()
        if self._accept("{"):
            return Vector(self._operands("}"))
        if self._accept("["):
            return self._address()
        if self._accept("!"):
            return Name(self._name(), negated=True)
        if token == "(" and (_is_name(after := self._tokens[self._at + 1]) or after == ")"):
            self._take()
            return Vector(self._operands(")"))
        if real := self._real():
            return real
        value = self._integer()
        if self._accept("("):
            address = self._reference()
            self._expect(")")
            return ByteOf(value, address)
        return Integer(value)

    def _reference(self) -> Name:
        text = self._name()
        if is_generic := text == "generic" and self._accept("("):
            text = self._name()
            self._expect(")")
        return Name(text, self._integer() if self._peek() in ("+", "-") else 0, generic=is_generic)

    def _address(self) -> Address:
        base, offset = None, 0
        if _is_name(self._peek()):
            named = self._reference()
            base, offset = Name(named.text), named.offset
        else:
            offset = self._integer()
        if self._accept(","):
            return Address(base, offset, self._operands("]"))
        self._expect("]")
        return Address(base, offset)

    def _real(self) -> Real | None:
        is_negative = self._peek() == "-"
        token = self._tokens[self._at + is_negative]
        if re.fullmatch(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", token):
            bits, width = int(token[2:], 16), 4 * len(token[2:])
        elif token[:1].isdigit() and "." in token:
            bits, width = int.from_bytes(struct.pack(">d", float(token))), 64
        else:
            return None
        self._at += 1 + is_negative
        return Real(bits ^ is_negative << width - 1, width)

    def _size(self) -> int:
        if not 0 <= (value := self._integer()) < 2**40:
            self._at -= 1
            raise self.error("a size")
        return value

    def _integer(self, tighter_than: int = 0) -> int:
        """A constant expression, as a signed number of 64 bits."""
        value = self._term()
        while self._peek() in _OPERATORS and _OPERATORS[self._peek()][0] > tighter_than:
            precedence, apply = _OPERATORS[self._take()]
            value = apply(value, self._integer(precedence))
        return (value + 2**63) % 2**64 - 2**63

    def _term(self) -> int:
        token = self._take()
        if token in ("+", "-", "~"):
            value = self._term()
            return {"+": value, "-": -value, "~": ~value}[token]
        if token == "(":
            value = self._integer()
            self._expect(")")
            return value
        if token == "WARP_SZ":
            return 32
        digits = token.removesuffix("U")
        try:
            return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
        except ValueError:
            self._at -= 1
            raise self.error("an operand") from None
