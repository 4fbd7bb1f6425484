"""Splitting CUDA source, before the preprocessor, into its declarations. This is an outline, and far from a parser."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

_OPAQUE = re.compile(
    r"//(?:\\\n|[^\n])*|/\*.*?\*/|\bR\"(\w*)\(.*?\)\1\"|\"(?:\\.|[^\"\\\n])*\"|(?<!\w)[LuU]?'(?:\\.|[^'\\\n])+'", re.S
)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.M)
_TOKEN = re.compile(r"\w+|::|->|[<>]=|<<|[^\s\\]")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ATTRIBUTES = {"alignas", "decltype", "__align__", "__attribute__", "__declspec", "__launch_bounds__", "_Pragma"}
_AFTER_PARAMETERS = {";", "{", ":", "=", "&", "->", "const", "noexcept", "override", "final", "throw", "try"}
_OPENERS = {"inline", "namespace", "extern"}
_TAGS = {"struct", "class", "union", "enum"}


class Kind(Enum):
    FUNCTION = auto()
    TYPE = auto()
    MACRO = auto()  # the use of one, which stands for whole declarations
    OTHER = auto()


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    start: int
    end: int
    head: tuple[str, ...]  # its tokens up to a body or a value, less a template header and what brackets hold
    head_start: int
    names: frozenset[str]  # what it declares, and perhaps more
    members: tuple["Declaration", ...] = ()
    namespaces: tuple[str, ...] = ()


class UnbalancedError(Exception):
    """The brackets do not pair up, so nothing can be said of the text."""


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def without_comments(text: str, *, literals: bool = False) -> str:
    """The text with its comments blanked, at the same offsets. Unless `literals` is set, each literal becomes a 0."""

    def replacement(match: re.Match[str]) -> str:
        if match[0][0] == "/":  # a macro goes on past a comment's line that ends with a backslash
            return "\\\n".join(map(blank, match[0].split("\\\n")))
        return match[0] if literals else "0" + blank(match[0][1:])

    return _OPAQUE.sub(replacement, text)


def words(code: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", code))


def macro_bodies(codes: Iterable[str]) -> dict[str, str]:
    """The body of each macro. Where a macro has several definitions, their bodies are joined."""
    bodies: dict[str, str] = {}
    for code in codes:
        for directive in DIRECTIVE.finditer(code):
            if directive[1] == "define" and (macro := re.match(r"\s*(\w+)(?:\([^)]*\))?(.*)", directive[2], re.S)):
                bodies[macro[1]] = f"{bodies.get(macro[1], '')} {macro[2]}"
    return bodies


def expanded(found: Iterable[str], macros: Mapping[str, str]) -> set[str]:
    """The words, with those of every macro that they lead to."""
    known = set(found)
    pending = list(known)
    while pending:
        fresh = words(macros.get(pending.pop(), "")) - known
        known |= fresh
        pending += fresh
    return known


def _one_reading(code: str) -> str:
    """The code without directives. All branches of an #if stay, unless each opens the same bracket or it is #if 0."""
    pieces, done = [], 0
    branches: list[tuple[bool, int]] = []  # whether the branch is hidden, and the depth of brackets at its #if
    depth = 0
    for directive in DIRECTIVE.finditer(code):
        piece = code[done : directive.start()]
        piece = blank(piece) if any(hidden for hidden, _ in branches) else piece
        depth += sum(map(piece.count, "({")) - sum(map(piece.count, ")}"))
        pieces += [piece, blank(directive[0])]
        done = directive.end()
        if directive[1].startswith("if"):
            branches.append((directive[2].strip() == "0", depth))
        elif directive[1].startswith("el") and branches:
            branches[-1] = (depth != branches[-1][1], branches[-1][1])
        elif directive[1] == "endif" and branches:
            branches.pop()
    return "".join(pieces) + code[done:]


def outline(code: str, macros: Mapping[str, str]) -> list[Declaration]:
    """The declarations of code that has no comments, including those in namespaces and `extern "C"` blocks."""
    reader = _Reader(_one_reading(code), macros)
    return list(reader.scope(0, len(reader.spans)))


class _Reader:
    """Reads declarations from a list of tokens. Its positions count tokens, not characters."""

    def __init__(self, code: str, macros: Mapping[str, str]) -> None:
        matches = list(_TOKEN.finditer(code))
        self.spans = [match.span() for match in matches]
        self._tokens = [match[0] for match in matches] + ["", ""]
        self._macros = macros
        self._closer: dict[int, int] = {}
        opened = []
        for at, token in enumerate(self._tokens):
            if token in _CLOSERS:
                opened.append(at)
            elif token in _CLOSERS.values():
                if not opened or _CLOSERS[self._tokens[opened[-1]]] != token:
                    raise UnbalancedError
                self._closer[opened.pop()] = at
        if opened:
            raise UnbalancedError

    def _after(self, at: int) -> int:
        return self._closer.get(at, at) + 1

    def _after_angles(self, at: int, stop: int) -> int:
        depth, end = 0, at
        while end < stop and self._tokens[end] not in (";", "{"):
            depth += {"<": 1, ">": -1}.get(self._tokens[end], 0)
            end = self._after(end)
            if depth == 0:
                return end
        return at + 1

    def scope(self, at: int, stop: int) -> Iterator[Declaration]:
        tokens = self._tokens
        while at < stop:
            opening = at + 1 if tokens[at] == "inline" else at
            if tokens[opening] == "namespace":
                while opening < stop and tokens[opening] not in ("{", ";"):
                    opening += 1
            elif tokens[at : at + 2] == ["extern", "0"]:
                opening = at + 2
            if tokens[opening] == "{":
                names = tuple(name for name in tokens[at:opening] if name.isidentifier() and name not in _OPENERS)
                for item in self.scope(opening + 1, self._closer[opening]):
                    yield replace(item, namespaces=names + item.namespaces)
                at = self._after(opening)
            elif tokens[at] in (";", ":", "public", "protected", "private"):
                at += 1
            else:
                declaration, at = self._declaration(at, stop)
                yield declaration

    def _declaration(self, start: int, stop: int) -> tuple[Declaration, int]:
        tokens, at = self._tokens, start
        while tokens[at : at + 2] == ["template", "<"] and tokens[at + 2] != ">":
            at = self._after_angles(at + 1, stop)
        head_start, kind = min(at, stop - 1), Kind.OTHER
        head: list[str] = []
        names: set[str] = set()
        members: list[Declaration] = []
        has_value = False
        if tokens[at] in self._macros:
            end = self._after(at + 1) if tokens[at + 1] == "(" else at + 1
            whole = self._macros[tokens[at]].rstrip(" \\\n").endswith((";", "{", "}"))
            if whole or (tokens[end] in (";", "{", "") and end > at + 1):
                kind, head, at = Kind.MACRO, [tokens[at]], self._after(end) if tokens[end] == "{" else end
        while at < stop and kind is not Kind.MACRO:
            token, previous = tokens[at], tokens[at - 1] if at > start else ""
            is_aliased = has_value and "using" in head
            if token in ("=", ",", ";", "[", "{", "(", ":") and previous.isidentifier() and not is_aliased:
                names.add(previous)
            if token == "<" and self._tokens[self._after_angles(at, stop)] in ("=", "{", ";"):  # a specialisation
                names.add(previous)
            if token == ";":
                at += 1
                break
            if token == "operator" and not has_value:
                while at < stop and (tokens[at] != "(" or tokens[at - 1] == "operator"):
                    at += 1
                head.append(token)
                continue
            if token == "(" and kind is Kind.OTHER and not has_value:
                if tokens[at + 1] == "*":
                    names.add(tokens[self._closer[at] - 1])
                elif self._opens_parameters(at):
                    kind, names = Kind.FUNCTION, {previous}
            elif token == "{" and kind is Kind.FUNCTION:
                if ":" not in head or previous in (")", "}", "."):  # otherwise it is a member's initial value
                    at = self._after(at)
                    break
            elif token == "{" and not has_value and _TAGS.intersection(head):
                kind = Kind.TYPE
                names.update(head[: head.index(":")] if ":" in head else head)
                if "enum" in head:
                    names.update(tokens[at : self._closer[at]])
                else:
                    members += self.scope(at + 1, self._closer[at])
            has_value |= token == "=" and kind is not Kind.FUNCTION
            if not has_value:
                head.append(token)
            at = self._after_angles(at, stop) if token == "<" and not has_value else self._after(at)
        end = max(min(at, stop), start + 1)
        declared = frozenset(filter(str.isidentifier, names)) - _TAGS - {"public", "typedef", "final"}
        offsets = self.spans[start][0], self.spans[end - 1][1]
        return Declaration(kind, *offsets, tuple(head), self.spans[head_start][0], declared, tuple(members)), end

    def _opens_parameters(self, at: int) -> bool:
        tokens, following = self._tokens, self._tokens[self._after(at)]
        if tokens[at - 3 : at] == ["operator", "(", ")"]:
            return True
        is_value = tokens[at + 1][0].isdigit() and following == ";"
        return following in _AFTER_PARAMETERS and tokens[at - 1] not in (*_ATTRIBUTES, ")") and not is_value
