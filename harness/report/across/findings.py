"""What the report says, in words and numbers that every format shares."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness.choose.flips import Lead
from harness.choose.ranking import Ranking, outdated_among, rank_groups
from harness.history.ancestry import named
from harness.history.asv import natural
from harness.history.latest import GpuCase, Latest
from harness.history.measurement import Measurement
from harness.redaction import redact
from harness.results import DeviceInfo, grouped
from harness.text import counted, format_seconds

OUTDATED = "\N{DAGGER}"
UNKNOWN_COMMIT = "\N{DOUBLE DAGGER}"


@dataclass(frozen=True)
class GpuModel:
    device: DeviceInfo
    commits: tuple[str, ...]  # newest first
    date: str
    timings: int
    change: str  # the last change of its driver or compiler


@dataclass(frozen=True)
class Report:
    models: list[GpuModel]
    rankings: list[Ranking]
    notes: list[str]
    damaged: list[str]  # what is wrong with each record that did not open, for the terminal
    tie: float


@dataclass(frozen=True)
class Standing:
    """One configuration on one GPU, over one case or several."""

    cases: int = 0  # on which it is ranked
    wins: int = 0
    is_tied: bool = False
    seconds: float | None = None
    speedup: float | None = None
    roofline: float | None = None
    absence: str = ""  # why it has no rank
    mark: str = ""


def build_report(found: Latest, tie: float) -> Report:
    notes, outdated = list(found.notes), outdated_among(found.measurements)
    # An old sweep must not compete with the variant as it is now.
    newest = {_variant_and_case(each): each.cell.source for each in reversed(found.measurements) if each.cell.source}
    kept = [each for each in found.measurements if each.cell.source in (None, newest.get(_variant_and_case(each)))]
    timed = [each for each in kept if each.cell.time]
    if dropped := sum(1 for each in found.measurements if each.cell.time) - len(timed):
        notes.append(f"Left out {counted(dropped, 'timing')} of tuning values that a newer source was not run with.")
    if not outdated.isdisjoint(timed):
        notes.append(f"{OUTDATED} marks a timing of an older source than the newest that was measured. Run it again.")
    if unknown := list(dict.fromkeys(each.run.commit or "" for each in kept if each.is_commit_unknown)):
        notes.append(
            f"{UNKNOWN_COMMIT} marks the results of {named(unknown)} that git does not know in this history. "
            "They are placed by date, and may be of another branch. In a shallow clone, run git fetch --unshallow."
        )
    if found.damaged:
        notes.append(damage_note(found.damaged))
    causes = Counter(cause for each in timed if each.cell.time for cause in each.cell.time.disturbances)
    notes += [f"In {counted(count, 'timing')}, marked *, {cause}." for cause, count in causes.items()]
    changes = {entry.gpu: f"{words}, at {entry.commit[:8]}" for entry, words in found.catalog.toolchain_changes()}
    models = [
        GpuModel(
            same[0].run.device,
            tuple(dict.fromkeys((each.run.commit or "")[:8] for each in same)),
            same[0].run.started[:10],
            sum(1 for each in same if each.cell.time),
            changes.get(same[0].gpu, ""),
        )
        for same in sorted(grouped(kept, lambda each: each.gpu), key=lambda same: natural(same[0].gpu))
    ]
    return Report(models, rank_groups(kept, tie, outdated_among(kept)), list(map(redact, notes)), found.damaged, tie)


def damage_note(damaged: Sequence[str]) -> str:
    """For files that are shared, which hold no path of this machine."""
    return f"Left out {counted(len(damaged), 'record')} that did not open. harness report names each on the terminal."


def _variant_and_case(each: Measurement) -> tuple[str, ...]:
    return each.gpu, each.cell.suite, each.cell.variant, each.case


def short(gpu: str) -> str:
    return gpu.removeprefix("NVIDIA ")


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.2f}x" if ratio >= 0.1 else f"{ratio:.2g}x"


def percent(share: float | None) -> str:
    if share is None:
        return ""
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def duration(standing: Standing) -> str:
    return f"{format_seconds(standing.seconds)}{standing.mark}" if standing.seconds else standing.absence


def name_of(ranking: Ranking) -> str:
    return f"{ranking.suite} / {ranking.group}" if ranking.group else ranking.suite


def _geometric_mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value and value > 0]
    if not known:
        return None
    return known[0] if len(known) == 1 else statistics.geometric_mean(known)


def standing(ranking: Ranking, configuration: str, gpu: str, cases: Sequence[str]) -> Standing:
    gpu_cases = [GpuCase(gpu, case) for case in cases]
    if not (ranked := [gpu_case for gpu_case in gpu_cases if configuration in ranking.timings[gpu_case]]):
        present = [each for gpu_case in gpu_cases if (each := ranking.cells[gpu_case].get(configuration))]
        failed = ranking.first_failures.get((gpu, configuration))
        if not (cause := failed or next((each for each in present if each.cell.reason), None)):
            return Standing(absence="not run")
        mark = UNKNOWN_COMMIT if cause.is_commit_unknown else ""
        return Standing(absence=f"{cause.cell.outcome}: {cause.cell.reason}{mark}")
    cells = [ranking.cells[gpu_case][configuration] for gpu_case in ranked]
    timings = [ranking.timings[gpu_case][configuration] for gpu_case in ranked]
    won = [ranking.winners[gpu_case] for gpu_case in ranked if configuration in ranking.winners[gpu_case]]
    mark = "*" if any(time.disturbances for time in timings) else ""
    if not ranking.outdated.isdisjoint(cells):
        mark += OUTDATED
    if any(each.is_commit_unknown for each in cells):
        mark += UNKNOWN_COMMIT
    return Standing(
        cases=len(ranked),
        wins=len(won),
        is_tied=bool(won) and all(len(winners) > 1 for winners in won),
        seconds=_geometric_mean([time.median for time in timings]),
        speedup=_geometric_mean([ranking.speedup(gpu_case, configuration) for gpu_case in ranked]),
        roofline=_geometric_mean([each.roofline for each in cells]),
        mark=mark,
    )


def headline(ranking: Ranking) -> str:
    decided = {gpu_case: winners for gpu_case, winners in ranking.winners.items() if winners}
    if not decided:
        return "No configuration has a valid timing."
    wins = Counter(name for winners in decided.values() for name in winners)
    gpus = list(dict.fromkeys(gpu_case.gpu for gpu_case in decided))
    if not (always := [name for name, count in wins.items() if count == len(decided)]):
        leaders = ", ".join(f"{name} in {count}" for name, count in wins.most_common(3))
        return f"No single winner. Of {len(decided)} pairs of case and GPU, the fastest or tied are {leaders}."
    is_alone = all(len(winners) == 1 for winners in decided.values())
    verb = "tie for fastest" if len(always) > 1 else "is fastest" if is_alone else "is fastest or tied"
    where = f"on {short(gpus[0])}" if len(gpus) == 1 else "on every GPU"
    scope = f"in every case {where}" if len(decided) == len(ranking.winners) else "wherever there are timings"
    gains = sorted(filter(None, (ranking.speedup(gpu_case, always[0]) for gpu_case in decided)))
    span = " to ".join(dict.fromkeys(map(times, (gains[0], gains[-1])))) if gains else ""
    gain = f", at {span} the baseline's speed" if span and not ranking.is_baseline(always[0]) else ""
    return f"{' and '.join(always)} {verb} {scope}{gain}."


def failures(ranking: Ranking) -> list[str]:
    known = {each.cell.variant: each.cell.known for each in reversed(ranking.configurations.values())}
    failed = [
        f"{same[0].configuration} fails on {short(same[0].gpu)} at {same[0].case or 'its case'} "
        f"({same[0].cell.reason}), so it has no rank there."
        for same in grouped(ranking.failures, lambda each: (each.gpu, each.configuration))
    ]
    return failed + [
        f"{variant} is known to be wrong ({', '.join(reasons)}), and is ranked all the same."
        for variant, reasons in sorted(known.items())
        if reasons
    ]


def flips(ranking: Ranking) -> list[str]:
    def margin(lead: Lead) -> str:
        return f"{lead.ratio - 1:.0%}" if lead.ratio < 1.5 else times(lead.ratio)

    lines = []
    for flip in ranking.flips.clearest:
        one, other = flip.first, flip.second
        gpus = [f"on {short(lead.gpu_case.gpu)}" for lead in (one, other)]
        cases = [f"at {ranking.case_label(lead.gpu_case.case)}" for lead in (one, other)]
        fixed, (here, there) = (cases[0], gpus) if flip.is_between_gpus else (gpus[0], cases)
        lines.append(
            f"{fixed[0].upper()}{fixed[1:]}, {one.winner} beats {one.loser} by {margin(one)} {here}, "
            f"and loses by {margin(other)} {there}."
        )
    if more := ranking.flips.count - len(lines):
        lines.append(f"And {more} more.")
    return lines


def method(ranking: Ranking) -> str:
    timing = next((time for timings in ranking.timings.values() for time in timings.values()), None)
    return f"{timing.method}, {timing.l2} L2" if timing else ""


def tie_rule(report: Report) -> str:
    return f"Times tie if they are within {100 * report.tie:g}% or their 99% intervals overlap."
