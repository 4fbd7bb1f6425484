"""A run as GitHub-flavoured Markdown, worst news first."""

import re

from harness.report import summary
from harness.report.tables import Table, tables
from harness.report.units import printable
from harness.results import Run

_LIMIT = 65_000  # GitHub takes 65,536 characters in a comment


def _escaped(text: str) -> str:
    """Character references, so that no markup, link or @mention can form."""
    return re.sub(
        r"[\\`*_\[\]<>|&#@~!$\n]|(?<=\w):(?=\S)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", printable(text)
    )


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def _table(table: Table) -> str:
    rule = ["---" if number < table.text_columns else "--:" for number in range(len(table.header))]
    rows = [table.header, rule, *([_escaped(text) for text in row] for row in table.rows)]
    return f"### {_escaped(table.title)}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(run: Run) -> str:
    sections = [
        f"## {_escaped(summary.tally(run))}\n\n{_escaped(summary.established(run))}",
        *(f"**{_escaped(problem.heading)}**\n\n{_fenced(problem.body)}" for problem in summary.problems(run)),
        *(f"Warning: {_escaped(warning)}" for warning in summary.warnings(run)),
        *map(_table, tables(run)),
    ]
    text = ""
    for number, section in enumerate(sections):
        if len(text) + len(section) > _LIMIT:
            return f"{text}{len(sections) - number} more sections are left out for length. The JSON has everything.\n"
        text += f"{section}\n\n"
    return text
