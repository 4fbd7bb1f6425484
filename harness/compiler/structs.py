"""What the text says of structs: their constructors, which NVRTC may never see, and their members' names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.compiler.binary import Member
from harness.compiler.declarations import Declaration, Kind, expanded, words
from harness.compiler.outlines import Outline, split, without_directives

_TAG = re.compile(r"\b(?:struct|class|union)\b(?:\s*(?:alignas|__align__|__attribute__)\s*\([^{]*?\)+)*([^{]*)\{")
_NOT_DATA = {"static", "using", "typedef", "friend", "static_assert", "template"}


@dataclass(frozen=True)
class _Struct:
    names: tuple[str, ...] | None  # of its data members. None if they cannot be listed
    bases: frozenset[str]
    holds: frozenset[str]  # the words that declare its members, less those that are pointers
    constructors: list[tuple[int, Declaration]]  # each after the number of its file
    initialisers: dict[str, set[str]]  # by data member, the words in its default initialiser
    methods: frozenset[str]


class Structs:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._structs: dict[str, list[_Struct]] = {}
        self._aliases: dict[str, set[str]] = {}
        for file, item in outline.items:
            self._add(file, item)

    def constructors(self, member: Member) -> list[tuple[int, Declaration]]:
        """Those of the member's type and of all that it holds, and perhaps more."""
        return list(dict.fromkeys(each for struct in self._within(member) for each in struct.constructors))

    def initial_words(self, member: Member) -> set[str] | None:
        """The words of the code that gives a value to the member's type and to all that it holds, if any code does."""
        found = [words(self._outline.codes[file][item.start : item.end]) for file, item in self.constructors(member)]
        found += (each for struct in self._within(member) for each in struct.initialisers.values())
        return expanded(set().union(*found), self._outline.macros) if found else None

    def initialisers(self, member: Member) -> tuple[tuple[str, frozenset[str]], ...]:
        """What each default initialiser of an aggregate mentions. A call of a method counts as `this`."""
        names, structs = [_type_name(member)], []
        for name in names:  # which grows by the bases
            structs += (found := self._structs.get(name, []))
            names += sorted({base for struct in found for base in struct.bases}.difference(names))
        if structs and structs[0].constructors:
            return ()
        methods = set().union(*(struct.methods for struct in structs))
        written = (each for struct in structs for each in struct.initialisers.items())
        used = ((name, expanded(each, self._outline.macros)) for name, each in written if each)
        return tuple((name, frozenset(each | {"this"} if each & methods else each)) for name, each in used)

    def _within(self, member: Member) -> list[_Struct]:
        names = {name for _, name in _identifiers(member.mangled)}
        seen: set[str] = set()
        structs: list[_Struct] = []
        while fresh := expanded(names, self._outline.macros) - seen:
            seen |= fresh
            structs += [struct for name in fresh for struct in self._structs.get(name, ())]
            names = {word for struct in structs for word in struct.holds | struct.bases}
            names.update(*(self._aliases.get(name, ()) for name in fresh))
        return structs

    def names(self, member: Member) -> tuple[str, ...] | None:
        """The data members of the member's type. None for an array, and for a type that the text does not define."""
        return self._names_of(_type_name(member), 0)

    def _names_of(self, name: str, depth: int) -> tuple[str, ...] | None:
        structs = self._structs.get(name, [])
        if len(structs) != 1 or structs[0].names is None or depth > 8:
            return None
        names = structs[0].names
        for base in sorted(structs[0].bases - {"public", "protected", "private", "virtual"}):
            if (inherited := self._names_of(base, depth + 1)) is None:
                return None
            names = inherited + names
        return names

    def _add(self, file: int, item: Declaration) -> None:
        code = self._outline.codes[file]
        text = without_directives(code[item.head_start : item.end])
        if item.kind is Kind.TYPE and "enum" not in item.head and (tag := _TAG.search(text)):
            title, _, bases = re.sub(r"\w*\s*::", " ", tag[1]).partition(":")
            own = [word for word in re.findall(r"\w+", title.partition("<")[0]) if word != "final"][-1:]
            within = [(file, member) for member in item.members if member.kind is Kind.FUNCTION]
            constructors = [
                (number, function)
                for name in own
                for number, function in (*within, *self._outline.functions(name))
                if name in function.names and not {"~", "operator", "default", "delete"}.intersection(function.head)
            ]
            names, holds, initialisers = _data_members(item, code)
            methods = frozenset(name for _, each in within if "static" not in each.head for name in each.names)
            struct = _Struct(names, frozenset(words(bases)), frozenset(holds), constructors, initialisers, methods)
            for name in {*own, *(words(text.rpartition("}")[2]) if "typedef" in item.head else ())}:
                self._structs.setdefault(name, []).append(struct)
            for member in item.members:
                self._add(file, member)
        elif item.head[:1] in (("typedef",), ("using",)) and "*" not in text:
            for name in item.names:
                self._aliases.setdefault(name, set()).update(words(text))


def _type_name(member: Member) -> str:
    """Empty unless it is a struct."""
    (letters, name), *others = _identifiers(member.mangled)
    if letters.strip("KV") not in ("", "N"):
        return ""
    for between, inner in others if "N" in letters else ():  # namespaces come first
        if between:
            break
        name = inner
    return name


def _identifiers(mangled: str) -> Iterator[tuple[str, str]]:
    """Each identifier in the symbol of a member's type, after the letters that precede it."""
    rest = mangled.partition("harness_typedI")[2]
    while found := re.match(r"((?:L[a-z]n?\d+E|A\d+_|S\w?_|\D)*+)(\d+)", rest):
        end = found.end() + int(found[2])
        yield found[1], rest[found.end() : end]
        rest = rest[end:]


def _data_members(item: Declaration, code: str) -> tuple[tuple[str, ...] | None, set[str], dict[str, set[str]]]:
    """Their names, if all can be listed, the words that declare them, and those of each one's initialiser."""
    initialisers: dict[str, set[str]] = {}
    names: list[str] = []
    holds: set[str] = set()
    is_complete = True
    for member in item.members:
        if member.kind is Kind.FUNCTION or _NOT_DATA.intersection(member.head):
            continue
        text = without_directives(code[member.head_start : member.end]).strip().removesuffix(";")
        declared = text.rpartition("}")[2] if member.kind is Kind.TYPE else text
        is_anonymous = member.kind is Kind.TYPE and "enum" not in member.head and member.head[1] == "{"
        if member.kind is Kind.MACRO or (is_anonymous and not declared.strip()):
            is_complete = False
            holds |= words(text)
        for declarator in split(declared):
            head = re.split(r"[=\[{]|(?<!:):(?!:)", re.sub(r"^[^=]*<.*?>", " ", declarator))[0]
            names += re.findall(r"\w+", head)[-1:]
            if names and (value := re.search(r"[={](.*)", declarator, re.S)):
                initialisers[names[-1]] = words(re.sub(r"(?:\.|::)\s*[A-Za-z_]\w*", "", value[1]))
            if "*" not in head:
                holds |= words(text)
    return tuple(names) if is_complete else None, holds, initialisers
