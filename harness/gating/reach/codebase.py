"""The C++ files of one side of a gate, and what the names in them refer to.

No build gives an include path, so an #include means the nearest file of that name. Files are read only on demand.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from harness.compiler.declarations import expanded, macro_bodies, without_comments, words
from harness.files import read_text
from harness.gating.reach.definitions import Definition, Role, definitions
from harness.results import grouped

_INCLUDED = re.compile(r'^[ \t]*#[ \t]*(?:include|define[ \t]+\w+)[ \t]*["<]([^">\n]+\.\w+)[">]', re.M)
_AS_DEFINED = r"\s*(?:<[^;{}()]*>\s*)?(?:\((?:[^;{}()]|\([^()]*\))*\)[\w\s]*(?:[{:]|->|/[/*])|[=;\[{])"
_Item = TypeVar("_Item", bound=Hashable)


def closure(start: Iterable[_Item], following: Callable[[_Item], Iterable[_Item]]) -> set[_Item]:
    found = set(start)
    pending = list(found)
    while pending:
        fresh = set(following(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def by_nearness(files: Iterable[str], to: str) -> list[list[str]]:
    """In groups, beginning with those that share the most folders with `to`."""
    shared = {file: len(Path(os.path.commonpath([file, to])).parts) for file in files}
    return grouped(sorted(shared, key=lambda file: -shared[file]), shared.get)


def stand_in(maker: Definition, name: str) -> Definition:
    """For a kernel that has no definition of its own, because a macro makes it or its file has no outline."""
    return replace(maker, role=Role.KERNEL, name=name, names=frozenset([name]))


class Texts:
    """What follows from a file's text. The two sides share it, so a file that has not changed is worked on once."""

    def __init__(self) -> None:
        self.read, self.code = cache(_read), cache(without_comments)
        self.included = cache(_INCLUDED.findall)
        self.words = cache(lambda text: words(self.code(text)))
        self.macros = cache(lambda text: macro_bodies([self.code(text)]))
        self.definitions = cache(lambda file, text, macros: definitions(file, text, dict(macros)))
        self.has = cache(_has)


def _read(path: Path) -> str:
    try:
        return read_text(path).replace("\r\n", "\n") if path.is_file() else ""
    except OSError:
        return ""


def _has(text: str, name: str, following: str = r'(?![\w"])') -> bool:
    """A quick test that spares a file its outline. The pattern begins with the name, as that is searched fastest."""
    return name in text and bool(re.search(rf"{name}(?<!\w{name}){following}", text))


class Codebase:
    """Files go by their paths within the repository, and `paths` says where each lies."""

    def __init__(self, root: Path, paths: Mapping[str, Path], texts: Texts) -> None:
        self.root, self.files, self._texts = root, sorted(paths), texts
        self._by_basename = defaultdict(list)
        for file in self.files:
            self._by_basename[paths[file].name].append(file)
        self.text = cache(lambda file: texts.read(paths.get(file) or root / file))
        self.includes, self.definitions = cache(self._includes), cache(self._definitions)
        self.unit = cache(lambda file: frozenset(closure([file], self.includes)))
        self.includers, self.users = cache(self._includers), cache(self._users)
        self._around = cache(lambda file: {each for source in self.includers(file) for each in self.unit(source)})
        self._named, self.visible = cache(self._by_name), cache(self._visible)
        self._defining = cache(self._defined_elsewhere)

    def _words(self, file: str) -> set[str]:
        return self._texts.words(self.text(file))

    def _macros(self, file: str) -> dict[str, str]:
        return self._texts.macros(self.text(file))

    def _includes(self, file: str) -> list[str]:
        found: list[str] = []
        for name in self._texts.included(self.text(file)):
            beside = os.path.normpath(Path(file).parent / name)
            ending = "/" + re.sub(r"^(?:\.\.?/)+", "", name)
            fitting = [each for each in self._by_basename[Path(name).name] if f"/{each}".endswith(ending)]
            fitting = [each for each in fitting if self.text(each)]
            found += [beside] if beside in fitting else next(iter(by_nearness(fitting, file)), [])
        return found

    @cached_property
    def _included_by(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self.files:
            for header in self.includes(file):
                found[header].append(file)
        return found

    def _includers(self, file: str) -> set[str]:
        """The file, and all that include it."""
        return closure([file], lambda header: self._included_by.get(header, ()))

    def _supplied(self, name: str, header: str) -> list[Definition]:
        """What a header takes from the files that include it. All must supply that, so the smallest is asked first."""
        sources = [file for file in sorted(self.includers(header) - {header}) if file not in self._included_by]

        def within(files: Iterable[str]) -> list[Definition]:
            return [each for each in self.named(name, set(files) - self.unit(header)) if not each.is_member]

        smallest = min(map(self.unit, sources), key=len, default=frozenset[str]())
        return within(self._around(header)) if within(smallest) else []

    def _definitions(self, file: str) -> list[Definition]:
        seen = {name: body for each in sorted(self.unit(file)) for name, body in self._macros(each).items()}
        macros = tuple((name, seen[name]) for name in sorted(expanded(self._words(file), seen)) if name in seen)
        return self._texts.definitions(file, self.text(file), macros)

    def _by_name(self, file: str) -> dict[str, list[Definition]]:
        named = defaultdict(list)
        for definition in self.definitions(file):
            for name in definition.names:
                named[name].append(definition)
        return named

    def named(self, name: str, files: Iterable[str]) -> list[Definition]:
        return [each for file in sorted(files) if name in self._words(file) for each in self._named(file).get(name, ())]

    def _visible(self, name: str, file: str) -> list[Definition]:
        """A header may rely on what the file that includes it has defined. A prototype leads to another file."""
        found = self.named(name, self.unit(file))
        if all(each.is_member for each in found):
            found = found + self._supplied(name, file)
        if f"#ifndef {name}" in self.text(file):  # a default, in place of which an including file may give its own
            found = found + self.named(name, (each for each in self.includers(file) if name in self._macros(each)))
        defined = {each.scope[-1:] for each in found if each.role is not Role.PROTOTYPE or each.is_deleted}
        for scope in {each.scope[-1:] for each in found} - defined:
            found = found + self._defining(name, scope, file.rpartition("/")[0])
        return found

    def _defined_elsewhere(self, name: str, scope: tuple[str, ...], folder: str) -> list[Definition]:
        """The nearest definitions. A file with no outline only seems to define what it calls."""
        files = [file for file in self.files if all(word in self.text(file) for word in (*scope, name))]
        unknown: list[Definition] = []
        for near in by_nearness(files, folder):
            found = self.named(name, (file for file in near if self._texts.has(self.text(file), name, _AS_DEFINED)))
            unknown += [each for each in found if each.role is Role.UNKNOWN]
            linked = [each for each in found if each.scope[-1:] == scope and (each.is_member or not each.is_static)]
            if linked := [each for each in linked if each.role not in (Role.PROTOTYPE, Role.UNKNOWN)]:
                return linked
        return unknown

    def resolve(self, qualifier: str, name: str, file: str, scope: tuple[str, ...] = ()) -> list[Definition]:
        """What the name may mean to code in that file and scope."""
        found = self.visible(name, file)
        classes = {each.scope[-1] for each in found if each.is_member}
        found = [each for each in found if each.name == name or "(" not in each.name] or found  # a macro's argument
        always = [each for each in found if each.role in (Role.MACRO, Role.UNKNOWN)]
        members = [each for each in found if classes.intersection(each.scope[-1:])]
        free = [each for each in found if each not in members and each not in always]
        if qualifier == ".":
            return always + members
        if qualifier and (exact := [each for each in found if each.scope[-1:] == (qualifier,)]):
            return always + exact
        if qualifier.isidentifier() and qualifier not in ("return", "else"):
            return always + members + free
        enclosing = [each for each in members + free if each.scope == scope[: len(each.scope)]]
        depth = max((len(each.scope) for each in enclosing), default=0)
        innermost = [each for each in enclosing if len(each.scope) == depth]
        return always + (innermost or free or (members if scope else []))

    def used_by(self, user: Definition) -> Iterator[Definition]:
        for qualifier, name in user.references:
            if qualifier or name not in user.locals:
                yield from self.resolve(qualifier, name, user.file, user.scope)
            else:
                yield from (each for each in self.named(name, self.unit(user.file)) if each.role is Role.MACRO)
        if user.pasted:
            near = (each for file in self.unit(user.file) for each in self.definitions(file))
            yield from (each for each in near if any(pattern.fullmatch(each.name) for pattern in user.pasted))

    def _users(self, used: Definition) -> list[Definition]:
        found = []
        is_private = used.role is Role.MACRO or (used.is_static and not used.is_member)
        for file in sorted(self._around(used.file)) if is_private else self.files:
            text = self.text(file)
            may_paste = file in self.includers(used.file) and "##" in text
            if may_paste or any(self._texts.has(text, name) for name in used.names):
                found += [each for each in self.definitions(file) if each is not used and self._uses(each, used)]
        return found

    def _uses(self, user: Definition, used: Definition) -> bool:
        if any(pattern.fullmatch(used.name) for pattern in user.pasted):
            return used.file in self.unit(user.file)
        if user.words.isdisjoint(used.names):
            return False
        if used not in self._named(used.file).get(used.name, ()) and used.role is Role.KERNEL:  # see `stand_in`
            return user.file in self._around(used.file)
        references = (each for each in user.references if each[1] in used.names and each[1] not in user.locals)
        return any(used in self.resolve(*each, user.file, user.scope) for each in references)
