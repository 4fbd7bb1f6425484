"""The values that `harness init` and `harness capture` leave for the user to fill in."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import HarnessError
from harness.files import read_text
from harness.suite.document import Node
from harness.text import counted

MARK = "FILL_IN"


class UnfilledError(HarnessError):
    """Suites still hold marks. Each of `marks` gives a place and what belongs there."""

    def __init__(self, marks: Sequence[str]) -> None:
        super().__init__(marks)
        self.marks = tuple(marks)

    def __str__(self) -> str:
        heading = f"{counted(len(self.marks), 'line')} left to fill in. Replace each {MARK} with a value:"
        return "\n  ".join([heading, *self.marks])


def refuse_marks(document: Node, path: Path) -> None:
    """Report all marks at once. The comment on a mark's line says what belongs there."""
    marked = {node.place: node.name for node in _marked(document)}
    if not marked:
        return
    lines = dict(enumerate(read_text(path).split("\n"), 1))
    marks = []
    for place in sorted(marked, key=lambda place: place.line):
        comment = re.search(rf"{MARK}.*?\s#\s*(\S.*)", lines.get(place.line, ""))
        marks.append(f"{place}: {comment[1] if comment else f'Give {marked[place]} its value.'}")
    raise UnfilledError(marks)


def _marked(node: Node) -> Iterator[Node]:
    if node.value == MARK:
        yield node
    elif isinstance(node.value, list | dict):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _marked(child)
