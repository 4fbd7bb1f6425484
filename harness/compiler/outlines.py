"""The declarations of a snapshot, for what the compiler cannot be asked: the names of members, and overloads."""

import contextlib
from dataclasses import dataclass, replace
from functools import lru_cache

from harness.compiler import declarations
from harness.compiler.declarations import Declaration, Kind, expanded
from harness.compiler.sources import Sources


@dataclass(frozen=True)
class Outline:
    codes: tuple[str, ...]  # the source and then its headers, without comments, at the offsets of their texts
    macros: dict[str, str]
    items: list[tuple[int, Declaration]]  # each after the number of its file

    def functions(self, name: str) -> list[tuple[int, Declaration]]:
        return [(file, item) for file, item in self.items if item.kind is Kind.FUNCTION and name in item.names]

    def is_kernel(self, item: Declaration) -> bool:
        return "__global__" in expanded(item.head, self.macros)


def outline_of(sources: Sources) -> Outline:
    return _outline((sources.text, *sources.headers.values()))


@lru_cache(maxsize=8)
def _outline(texts: tuple[str, ...]) -> Outline:
    codes = tuple(map(declarations.without_comments, texts))
    macros, items = declarations.macro_bodies(codes), []
    for file, code in enumerate(codes):
        with contextlib.suppress(declarations.UnbalancedError, RecursionError):
            items += [(file, item) for item in declarations.outline(code, macros)]
    return Outline(codes, macros, items)


def inserted(sources: Sources, pieces: list[tuple[int, int, str]], appendix: str) -> Sources:
    """The snapshot with each piece at its file and offset, and with code of the harness's own at its end."""
    texts = [sources.text, *sources.headers.values()]
    for file, offset, piece in sorted(pieces, reverse=True):
        texts[file] = texts[file][:offset] + piece + texts[file][offset:]
    text = f'{texts[0]}\n#line 1 "harness_signature.cuh"\n{appendix}'
    return replace(sources, text=text, headers=dict(zip(sources.headers, texts[1:], strict=True)))


def without_directives(code: str) -> str:
    return declarations.DIRECTIVE.sub(lambda match: declarations.blank(match[0]), code)


def split(text: str) -> list[str]:
    """Split at the commas that are outside all brackets."""
    parts, depth = [""], 0
    for letter in text:
        if letter in "(<[{":
            depth += 1
        elif letter in ")>]}":
            depth -= 1
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [part.strip() for part in parts if part.strip() not in ("", "void")]
