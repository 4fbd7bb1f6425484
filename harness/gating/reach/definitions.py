"""What one C++ file defines, as tokens, so that comments, layout and position make no difference."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile

from harness.compiler.declarations import (
    DIRECTIVE,
    Declaration,
    Kind,
    UnbalancedError,
    expanded,
    outline,
    without_comments,
    words,
)

Tokens = tuple[str, ...]

_TOKEN = re.compile(r"""\w+|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|<<<|::|->|\#\#|[-+*/%&|^!=<>]=|&&|\|\||[^\s\\]""")
_LAUNCH = re.compile(r"<<<|\w*Launch(?:Cooperative)?Kernel\w*|cu(?:da)?GraphAddKernelNode")
_POINTER = re.compile(r"[*&>] (\w+) [,)]")
_PASTED = re.compile(r"\w+(?: ## \w+)+")
_NOT_TYPES = words("return else case new delete throw do goto sizeof struct class enum union typename const volatile")
_BUILT_IN = re.compile(r"void|bool|char|short|int|long|unsigned|float|double|half|u?int\d+_t|size_t|true|false")
_LINKAGE = {"static", "inline", "extern", '"C"'}


class Role(Enum):
    KERNEL = auto()
    DEVICE = auto()  # a function that only kernels can call
    FUNCTION = auto()
    PROTOTYPE = auto()  # or an extern variable
    TYPE = auto()  # without its members, which are definitions of their own
    VALUE = auto()  # a constant, a variable or an alias
    ENUMERATOR = auto()
    MACRO = auto()
    UNKNOWN = auto()  # all of a file that cannot be outlined


@dataclass(frozen=True, eq=False)
class Definition:
    file: str  # relative to the repository
    line: int
    role: Role
    name: str
    names: frozenset[str]  # all that it may declare
    tokens: Tokens
    conditions: Tokens = ()  # of the #if lines around it
    scope: tuple[str, ...] = ()  # its namespaces and classes
    is_member: bool = False
    is_static: bool = False

    @property
    def full_name(self) -> str:
        return "::".join((*self.scope, self.name))

    @cached_property
    def text(self) -> str:
        return " ".join(self.conditions + self.tokens)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(filter(str.isidentifier, self.conditions + self.tokens))

    @cached_property
    def has_launch(self) -> bool:
        return any(map(_LAUNCH.fullmatch, set(self.tokens)))

    @cached_property
    def locals(self) -> frozenset[str]:
        """Its parameters, and the variables that stand right after the name of their type."""
        if self.role is not Role.FUNCTION:
            return frozenset()
        triples = zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)
        found = {name for before, name, after in triples if declares(before, name, after)}
        return frozenset(found.union(_POINTER.findall(self.text.partition("{")[0]))) - {self.name}

    @cached_property
    def references(self) -> frozenset[tuple[str, str]]:
        """Each name that it uses, after its qualifier. That is "." for an object's member, and empty if it has none."""
        tokens, found = ("", "", *self.conditions, *self.tokens), set()
        own = tokens.index(self.name) if self.name in tokens[2:] else None
        for at, token in enumerate(tokens):
            if at != own and token.isidentifier():
                qualifier = {".": ".", "->": ".", "::": tokens[at - 2]}.get(tokens[at - 1], "")
                found.add(("." if qualifier == ">" else qualifier, token))
        return frozenset(found)

    @cached_property
    def pasted(self) -> list[re.Pattern[str]]:
        """The names that a macro may put together with ##."""
        parameters = self.text.partition(f"define {self.name} (")[2].partition(")")[0].split()
        pieces = [match.split(" ## ") for match in _PASTED.findall(self.text)]
        return [re.compile("".join(r"\w*" if each in parameters else each for each in parts)) for parts in pieces]

    @property
    def is_deleted(self) -> bool:
        """Or defaulted, so that no other file has its body."""
        return self.tokens[-3:-1] in (("=", "delete"), ("=", "default"))

    @property
    def may_launch(self) -> bool:
        return self.role in (Role.FUNCTION, Role.UNKNOWN) or (self.role is Role.VALUE and self.has_launch)


def declares(before: str, name: str, after: str) -> bool:
    return before.isidentifier() and before not in _NOT_TYPES and name.isidentifier() and after in "=,);([{"


def tokenized(code: str) -> Tokens:
    """The end of a directive is a token too."""
    return tuple(_TOKEN.findall(DIRECTIVE.sub(lambda directive: f"{directive[0]} ;", code)))


def definitions(file: str, text: str, macros: Mapping[str, str]) -> list[Definition]:
    """`macros` are the bodies of those that the file sees."""
    reader = _Reader(file, text, macros)
    try:
        declarations = outline(reader.bare, macros)
    except (UnbalancedError, RecursionError):
        names = frozenset(re.findall(r"\b([A-Za-z_]\w*)\s*[=({;\[]", reader.bare))
        return [*reader.defined, Definition(file, 1, Role.UNKNOWN, "", names, tokenized(reader.code))]
    return [*reader.defined, *(found for each in declarations for found in reader.read(each, each.namespaces))]


class _Reader:
    def __init__(self, file: str, text: str, macros: Mapping[str, str]) -> None:
        self._file, self._macros = file, macros
        self.code, self.bare = without_comments(text, literals=True), without_comments(text)
        self._line_ends = [match.start() for match in re.finditer("\n", text)]
        self.defined: list[Definition] = []
        self._conditions: list[tuple[int, Tokens]] = [(0, ())]  # each holds from its offset on
        nested: list[Tokens] = []
        directives = list(DIRECTIVE.finditer(self.bare))
        for directive, following in zip(directives, [*directives[1:], None], strict=False):
            tokens = tokenized(self.code[directive.start() : directive.end()])
            if directive[1] in ("define", "undef") and tokens[2].isidentifier():
                self.defined.append(self._at(directive.start(1), Role.MACRO, tokens[2], tokens))
            elif directive[1].startswith("if"):
                is_guard = following and following[0].split()[-2:] == ["#define", tokens[2]] and "ifndef" in tokens
                nested.append(() if is_guard else tokens)
            elif directive[1].startswith("el") and nested:
                nested[-1] += tokens
            elif directive[1] == "endif" and nested:
                nested.pop()
            if (conditions := sum(nested, ())) != self._conditions[-1][1]:
                self._conditions.append((directive.end(), conditions))

    def _at(self, offset: int, role: Role, name: str, tokens: Tokens) -> Definition:
        conditions = self._conditions[bisect(self._conditions, offset, key=lambda each: each[0]) - 1][1]
        line = bisect(self._line_ends, offset) + 1
        return Definition(self._file, line, role, name, frozenset([name]), tokens, conditions)

    def read(self, item: Declaration, scope: tuple[str, ...], *, is_member: bool = False) -> Iterator[Definition]:
        tokens = tokenized(self.code[item.start : item.end])
        found = self._at(item.head_start, Role.VALUE, min(item.names, default=""), tokens)
        found = replace(found, names=item.names, scope=scope, is_member=is_member, is_static="static" in item.head)
        marks = expanded(item.head, self._macros)
        if item.kind is Kind.FUNCTION:
            yield _function(found, item, marks)
        elif item.kind is Kind.MACRO:
            is_kernel = "__global__" in marks and not any("<<<" in self._macros.get(each, "") for each in marks)
            role, name = Role.KERNEL if is_kernel else Role.FUNCTION, "".join(tokens).partition("{")[0].rstrip(";")
            arguments = re.findall(r"(?<=[(,]) ([A-Za-z_]\w*) (?=[,)])", " ".join(tokens).partition(")")[0] + ")")
            may_define = "{" in self._macros[tokens[0]] or "{" in tokens or marks & self._macros.keys() - {tokens[0]}
            names = frozenset(each for each in arguments if may_define and not _BUILT_IN.fullmatch(each))
            yield replace(found, role=role, name=name, names=names)
        elif item.kind is Kind.TYPE and "enum" in item.head:
            yield from _enumerators(found)
        elif item.kind is Kind.TYPE and item.members:
            before = tokenized(self.code[item.start : item.members[0].start])
            after = tokenized(self.code[item.members[-1].end : item.end])
            head = item.head[2:] if item.head[0] == "template" else item.head
            tag = takewhile(lambda token: token not in (":", "<", "{"), head)
            name = next((each for each in (*reversed([*tag]), *after) if each in item.names), "")
            names = item.names.intersection((name, *after))
            yield replace(found, role=Role.TYPE, name=name, names=names, tokens=before + after)
            for member in item.members:
                yield from self.read(member, (*scope, name), is_member=True)
        else:
            role = Role.PROTOTYPE if "extern" in item.head and "=" not in tokens else Role.VALUE
            names = _declared(item, " ".join(tokens))
            yield replace(found, role=role, name=min(names, default=""), names=names)


def _declared(item: Declaration, text: str) -> frozenset[str]:
    """The outline also lists names that stand in the value, or in the type of a function pointer."""
    if item.head[:1] != ("using",) and (pointer := re.match(r"[^=({]*\( \* (?:const )?(\w+)", text)):
        return frozenset([pointer[1]])
    return item.names.intersection((*item.head, *re.findall(r", (?:\* )?(\w+) [=;\[]", text)))


def _function(found: Definition, item: Declaration, marks: set[str]) -> Definition:
    head = [token for token in item.head if token != "<"]
    called = [head[at - 1] for at, token in enumerate(head) if token == "("]
    named = [each for each in called if each in item.names] or called[-1:]  # a specialisation's is not among them
    name = "operator" if "operator" in head else "".join(named[:1])
    scope, at = found.scope, head.index(name) if name in head else 0
    if head[at + 1 : at + 3] == ["::", name]:  # a constructor
        at += 2
    if at > 1 and head[at - 1] == "::":
        scope += (head[at - 2],)
    if found.tokens[-1] != "}":
        role = Role.PROTOTYPE
    elif "__global__" in marks:
        role = Role.KERNEL
    else:
        role = Role.DEVICE if "__device__" in marks and "__host__" not in marks else Role.FUNCTION
    start = found.tokens.index(name) if name in found.tokens else 0
    tokens = (*(token for token in found.tokens[:start] if token not in _LINKAGE), *found.tokens[start:])
    return replace(
        found, role=role, name=name, names=frozenset(filter(str.isidentifier, [name])), scope=scope, tokens=tokens
    )


def _enumerators(enum: Definition) -> Iterator[Definition]:
    """Each has the last value that is written out, and its distance from that. A new one at the end alters none."""
    if "#" in enum.tokens or "{" not in enum.tokens:
        yield enum
        return
    value: Sequence[str] = ()
    distance = 0
    body = enum.tokens[enum.tokens.index("{") + 1 : len(enum.tokens) - enum.tokens[::-1].index("}") - 1]
    for name, *rest in split(body, {","}):
        value, distance = (rest, 0) if rest else (value, distance + 1)
        yield replace(
            enum, role=Role.ENUMERATOR, name=name, names=frozenset([name]), tokens=(name, *value, f"+{distance}")
        )


def split(tokens: Sequence[str], separators: set[str]) -> list[Tokens]:
    """At those separators that no parentheses hold."""
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token in separators and depth == 0:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return [tuple(piece) for piece in pieces if piece]
