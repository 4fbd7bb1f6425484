"""A choice on the terminal, and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from harness.choose.choice import Choice, Choices, ShipCheck
from harness.choose.chooser import Advice, Pick, Switch
from harness.history.ancestry import named
from harness.redaction import redact
from harness.report.across.findings import damage_note, name_of, short
from harness.report.tables import Table
from harness.report.terminal import say, show_table
from harness.text import counted

FORMAT = 1
_MOST_ROWS = 12


def branches(switch: Switch) -> str:
    if not (thresholds := switch.thresholds):
        return "; ".join(
            f"{pick.configuration} for {switch.axis}={'|'.join(map(str, pick.values))}" for pick in switch.picks
        )
    later = (
        f"{pick.configuration} from {switch.axis}={at}" for pick, at in zip(switch.picks[1:], thresholds, strict=True)
    )
    return ", ".join((f"{switch.picks[0].configuration} for {switch.axis} < {thresholds[0]}", *later))


def sentences(choice: Choice) -> list[str]:
    ranking, single, switch = choice.ranking, choice.overall.single, choice.overall.switch
    if choice.missing:
        return [f"No choice: {choice.missing}."]
    if not choice.is_made:
        return ["No choice: no configuration has passed in every case on every GPU."]
    extent = (
        "everywhere" if len(ranking.gpus) > 1 else f"in every case on {short(ranking.gpus[0])}, the only GPU measured"
    )
    if choice.uncompared:
        extent += f", but for {counted(choice.uncompared, 'case')} that could not be compared"

    def quality(loss: float) -> str:
        return f"within {loss:.1%} of the best {extent}" if loss else f"the best {extent}"

    lines = ["No single configuration serves every case."]
    if single:
        worst = f"on {short(single.worst.gpu)} at {ranking.case_label(single.worst.case)}"
        lines = [f"{single.configuration} is {quality(single.loss)}."]
        if single.loss:
            lines[0] += f" Its worst is {worst}."
        if single.loss > choice.chooser.within:
            lines.insert(0, f"No single configuration stays within {100 * choice.chooser.within:g}% of the best.")
        equals = [
            each.configuration
            for each in choice.overall.picks[1:]
            if 1 + each.loss <= (1 + single.loss) * (1 + ranking.tie)
        ]
        if equals:
            lines.append(f"As good, within the noise: {', '.join(equals)}.")
    if switch:
        lines.append(f"Switching on {switch.axis} is {quality(switch.loss)}: {branches(switch)}.")
        for before, at in zip(switch.picks, switch.thresholds, strict=False):
            lines.append(f"No size between {switch.axis}={before.values[-1]} and {switch.axis}={at} was measured.")
    return lines + _known_to_be_wrong(choice)


def _known_to_be_wrong(choice: Choice) -> list[str]:
    """A line for each such variant among the candidates, and one for the best of the others."""
    picks = [*choice.overall.picks]
    for advice in (choice.overall, *choice.by_gpu.values()):
        picks += filter(None, (advice.single, *(advice.switch.picks if advice.switch else ())))
    configurations = choice.ranking.configurations
    known = {configurations[pick.configuration].cell.variant: choice.known(pick.configuration) for pick in picks}
    lines = [f"Beware: {name} is known to be wrong ({', '.join(each)})." for name, each in known.items() if each]
    right = next((pick for pick in choice.overall.picks if not choice.known(pick.configuration)), None)
    if right and right is not choice.overall.picks[0]:
        lines.append(f"The best with no known fault is {right.configuration}, within {right.loss:.1%} of the best.")
    return lines


def _per_gpu(choice: Choice) -> Table:
    rows = []
    for gpu, advice in choice.by_gpu.items():
        if advice.single:
            rows.append((short(gpu), advice.single.configuration, f"{advice.single.loss:.1%}"))
        if advice.switch:
            rows.append((short(gpu), branches(advice.switch), f"{advice.switch.loss:.1%}"))
    return Table("The best for each GPU", ("GPU", "choice", "worst loss"), tuple(rows))


def _losses(choice: Choice) -> Table:
    by_gpu = [{pick.configuration: pick.loss for pick in advice.picks} for advice in choice.by_gpu.values()]
    rows = tuple(
        (pick.configuration, *(f"{losses[pick.configuration]:.1%}" for losses in by_gpu), f"{pick.loss:.1%}")
        for pick in choice.overall.picks[:_MOST_ROWS]
    )
    title = "Worst loss in any case"
    if len(choice.overall.picks) > _MOST_ROWS:
        title += f", for the best {_MOST_ROWS} of {len(choice.overall.picks)}"
    return Table(title, ("configuration", *map(short, choice.by_gpu), "any GPU"), rows, 1)


def show(found: Choices, checks: Sequence[ShipCheck], console: Console) -> None:
    for choice in found.choices:
        extent = f"{counted(len(choice.ranking.cases), 'case')} on {', '.join(map(short, choice.ranking.gpus))}"
        say(console, f"{name_of(choice.ranking)}: {extent}", "bold")
        for line in sentences(choice):
            say(console, line, "green" if choice.is_made else "yellow")
        console.print()
        for table in () if choice.missing else (_per_gpu(choice), _losses(choice)):
            if table.rows:
                show_table(table, console, "dim")
        for gap in choice.gaps:
            say(console, f"Gap: {gap}", "yellow")
        if choice.gaps:
            console.print()
    if found.unknown:
        proof = "The records have the hash of the present code."
        if found.is_launch_unproven:
            proof = "The source is the present one, but the records do not tell the launch. Run the suite again."
        say(console, f"This uses {named(found.unknown)} that git does not know in this history. {proof}", "yellow")
    for note in (*found.damaged, *found.notes):
        say(console, f"Warning: {note}", "yellow")
    for check in checks:
        word, style = {0: ("PASSED", "green"), 1: ("FAILED", "bold red"), 3: ("NO ANSWER", "yellow")}[check.exit_code]
        say(console, f"{word} ship: {check.message}", style)


def _pick(choice: Choice, pick: Pick) -> dict[str, Any]:
    cell, worst = choice.ranking.configurations[pick.configuration].cell, pick.worst
    where = {"gpu": worst.gpu, "case": choice.ranking.cases[worst.case]}
    chosen = {"variant": cell.variant, "params": cell.params, "loss": round(pick.loss, 6), "worst": where}
    return chosen | {"known": known} if (known := choice.known(pick.configuration)) else chosen


def _advice(choice: Choice, advice: Advice) -> dict[str, Any]:
    if choice.missing:
        return {"choice": None, "switch": None}
    switch = advice.switch and {
        "axis": advice.switch.axis,
        "loss": round(advice.switch.loss, 6),
        "thresholds": advice.switch.thresholds,
        "ranges": [{"values": pick.values, **_pick(choice, pick)} for pick in advice.switch.picks],
    }
    return {"choice": advice.single and _pick(choice, advice.single), "switch": switch}


def as_json(found: Choices, checks: Sequence[ShipCheck]) -> str:
    groups = [
        {
            "group": choice.ranking.group,
            **_advice(choice, choice.overall),
            "gpus": {gpu: _advice(choice, advice) for gpu, advice in choice.by_gpu.items()},
            "commits": sorted(
                {each.run.commit or "" for cells in choice.ranking.cells.values() for each in cells.values()}
            ),
            "gaps": choice.gaps,
            "missing": choice.missing,
        }
        for choice in found.choices
    ]
    verdicts = [{"exit_code": check.exit_code, "message": check.message} for check in checks]
    notes = [*found.notes, damage_note(found.damaged)] if found.damaged else found.notes
    document = {
        "format": FORMAT,
        "suite": found.suite.name,
        "groups": groups,
        "warnings": list(map(redact, notes)),
        "checks": verdicts,
        "unknown_commits": found.unknown,
    }
    return json.dumps(document, indent=1) + "\n"
