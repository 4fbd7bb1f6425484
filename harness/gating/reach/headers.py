"""Whether the edit of a plain header may reach a kernel or a launcher of the files that include it.

Names are matched by their spelling alone, so it errs towards yes.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from harness.compiler.declarations import DIRECTIVE, without_comments
from harness.gating.reach.codebase import Codebase, closure
from harness.gating.reach.definitions import Definition, Role, tokenized
from harness.gating.reach.sides import Sides

_DEVICE_WORDS = {"__global__", "__device__", "__constant__", "__managed__", "thrust", "cub", "cutlass"}
_WITHIN_DEFINITIONS = re.compile(r"define|undef|if.*|el.*|endif|error|warning")
_STANDARD_HEADER = re.compile(r"# include < (?:(?:sys|arpa|netinet) / )?(?!cu)\w+(?: \. h)? > ;")


def may_reach_kernels(sides: Sides, header: str, sources: Collection[str]) -> bool:
    """`sources` are the kernel files that have no suite."""
    if _directives(sides.base, header) != _directives(sides.head, header):
        return True
    changed = sides.changed(header)
    if any(_acts_unnamed(each, sides) for each in changed):
        return True
    names = {name for each in changed for name in _names(each)}
    users = [source for source in sources if header in sides.head.unit(source)]
    return not users or any(_reaches(code, user, names) for user in users for code in (sides.head, sides.base))


def _directives(code: Codebase, header: str) -> list[str]:
    """Those whose effect no name shows, and the namespaces."""
    text = without_comments(code.text(header), literals=True)
    lines = [
        " ".join(tokenized(each[0])) for each in DIRECTIVE.finditer(text) if not _WITHIN_DEFINITIONS.match(each[1])
    ]
    conditions = [each[0].split() for each in DIRECTIVE.finditer(text) if each[1].startswith(("if", "el"))]
    kept = [line for line in lines if not _STANDARD_HEADER.fullmatch(line)]
    return [*kept, *code.includes(header), *(map(str, conditions) if kept else ())]


def _acts_unnamed(definition: Definition, sides: Sides) -> bool:
    """As an operator does, or `using namespace`, or a macro that is meant for a library's headers."""
    if definition.role is Role.MACRO:
        texts = [code.text(file) for code in (sides.base, sides.head) for file in code.includers(definition.file)]
        is_used = any(
            len(re.findall(rf"\b{definition.name}\b", text)) > (f"define {definition.name}" in text) for text in texts
        )
        return definition.name.startswith(("_", "NDEBUG")) or not (is_used or definition.tokens[3] == "(")
    is_specialisation = definition.tokens[:3] == ("template", "<", ">")
    is_nameless = not definition.names or definition.name == "operator" or definition.tokens[0] == "using"
    return definition.role is Role.UNKNOWN or is_specialisation or is_nameless


def _names(definition: Definition) -> set[str]:
    """A member is part of its class."""
    return {*definition.scope[-1:]} if definition.is_member else {*definition.names, *definition.scope[-1:]}


def _reaches(code: Codebase, source: str, names: Collection[str]) -> bool:
    every = [each for file in code.unit(source) for each in code.definitions(file)]
    named = defaultdict(list)
    for definition in every:
        for name in _names(definition):
            named[name].append(definition)

    def instantiating(used: Definition) -> Iterator[Definition]:
        """The users of a kernel, a macro or a template decide what is compiled or launched."""
        if used.role is not Role.FUNCTION or used.is_member or used.tokens[0] == "template":
            yield from (each for each in every if not each.words.isdisjoint(_names(used)))

    def used(user: Definition) -> Iterator[Definition]:
        pasted = [name for pattern in user.pasted for name in named if pattern.fullmatch(name)]
        return (each for name in (*user.words, *pasted) for each in named.get(name, ()))

    marked = [each for each in every if each.has_launch or each.role is Role.UNKNOWN or each.words & _DEVICE_WORDS]
    reached = closure(closure(marked, instantiating), used)
    return any(not each.words.isdisjoint(names) for each in reached)
