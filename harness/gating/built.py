"""A gate's builds: which there are, and examining the two sides as they have been built."""

import contextlib
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import HarnessError
from harness.gating.accepting import selected
from harness.gating.examine import Policy, examine
from harness.gating.findings import GateFindings, Held
from harness.gating.pairing.pairs import match_suites
from harness.pipeline.built import BuiltSuites
from harness.pipeline.context import RunContext
from harness.pipeline.select import Selection
from harness.project.build.builder import Builder
from harness.project.build.orders import Built, Orders, orders_for
from harness.project.checkout import Checkout
from harness.results import CellResult
from harness.settings import Settings
from harness.suite.cells import Cell
from harness.suite.model import Suite

BASE_REMEDY = "To go ahead without the base, name the suite with --accept-change or in an Accept-Change: line."


@dataclass(frozen=True)
class GateBuilds:
    """It is made by the caller, and travels to a fleet's slots."""

    head: Orders
    base: Orders
    counterparts: dict[str, Suite]  # the base's suites, by the names of the head's
    unasked: frozenset[str]  # the head's suites that would need a build, and of which -k selects nothing

    @staticmethod
    def of(base: Checkout, head: Checkout, selection: Selection, settings: Settings) -> "GateBuilds":
        """A suite of the base that has no command is built with the head's."""
        counterparts = {
            ours.name: replace(theirs, build=theirs.build or ours.build)
            for ours, theirs in match_suites(head, base)
            if ours and theirs and (ours.build or theirs.build)
        }
        asked = {cell.suite for cell in selection.cells}
        ours = [suite for suite in head.suites if suite.name in asked]
        theirs = [suite for name, suite in counterparts.items() if name in asked]
        theirs += [suite for suite in base.for_new_variants if suite.name in asked]
        return GateBuilds(
            head=orders_for(ours, f"commit {head.commit[:8]}" if head.commit else "the head", settings, head),
            base=orders_for(theirs, "the base", settings, base),
            counterparts=counterparts,
            unasked=frozenset({suite.name for suite in head.suites if suite.build}.union(counterparts) - asked),
        )


def build_and_examine(
    base: Checkout,
    head: Checkout,
    selection: Selection,
    share: Sequence[Cell],
    policy: Policy,
    context: RunContext,
    *,
    builds: GateBuilds,
    builder: Builder,
    with_removed: bool = True,
) -> GateFindings:
    """As `examine`, for checkouts whose suites may have builds."""
    if not (builds.head or builds.base or builds.unasked):
        return examine(base, head, selection, share, policy, context, with_removed=with_removed)
    made = builder.build(builds.head | builds.base)
    if context.machine.can_time:
        context.supervisor.start_servers(built.tree for built in made.values() if not built.failure)
    asked = [suite for suite in head.suites if suite.name not in builds.unasked]
    ours = BuiltSuites(asked, {path: made[path] for path in builds.head})
    theirs, failures = _base_suites(builds, made, ours)
    excused = _excused(failures.keys(), policy, selection, base, context)

    every = {
        cell.key: cell for cell in ours.cells([cell for cell in selection.every if cell.suite not in builds.unasked])
    }
    chosen, mine = ([every[cell.key] for cell in cells if cell.key in every] for cells in (selection.cells, share))
    with theirs.errors_with_own_paths(), ours.errors_with_own_paths():
        found = examine(
            _with_built(base, builds, theirs, made),
            replace(head, suites=tuple(ours.suites)),
            Selection(ours.suites, chosen, list(every.values())),
            mine,
            policy,
            context,
            with_removed=with_removed,
        )

    gaps = [f"{failure}\n{BASE_REMEDY}" for name, failure in failures.items() if name not in excused]
    notices = [f"{name}: the base does not build or load, so nothing is compared with it." for name in sorted(excused)]
    lacking = failures.keys() - excused
    found = replace(
        found,
        head=ours.completed(replace(found.head, gaps=(*found.head.gaps, *dict.fromkeys(gaps))), share),
        changes={key: replace(change, lacks_base=key.suite in lacking) for key, change in found.changes.items()},
        notices=(*found.notices, *notices),
        reached=found.reached | _reached(share, found, made),
        called=found.called | _reached([cell for cell in share if cell.variant.call], found, made),
    )
    return _reworded(found, lambda text: base.with_commit_paths(theirs.with_own_paths(ours.with_own_paths(text))))


def _with_built(base: Checkout, builds: GateBuilds, built: BuiltSuites, made: dict[Path, Built]) -> Checkout:
    replaced = {suite.path for suite in builds.counterparts.values()}
    return replace(
        base,
        suites=(*(suite for suite in base.suites if suite.path not in replaced), *built.suites),
        deleted_suites=tuple(suite for suite in base.deleted_suites if suite.path not in replaced),
        for_new_variants=tuple(_loaded(base.for_new_variants, made)),
    )


def _loaded(lent: Sequence[Suite], made: dict[Path, Built]) -> Iterator[Suite]:
    """If the base does not build or load with the files of a new variant, that variant's code is new."""
    for suite in lent:
        if suite.build is None:
            yield suite
        elif (built := made.get(suite.path)) and not built.failure:
            with contextlib.suppress(HarnessError):
                yield built.load(suite)


def _excused(names: Set[str], policy: Policy, selection: Selection, base: Checkout, context: RunContext) -> Set[str]:
    """Those of the suites whose cells are all held to the head alone."""
    if not (names and policy.accept_change):
        return frozenset()
    keys = selected(policy.accept_change, "--accept-change", selection.every, base, context.options)
    return names - {cell.suite for cell in selection.cells if cell.key not in keys}


def _reworded(found: GateFindings, reword: Callable[[str], str]) -> GateFindings:
    """Either side's messages may name the other's files, as one side's code runs under the other's suite."""

    def result(cell: CellResult) -> CellResult:
        change = cell.change and replace(cell.change, note=reword(cell.change.note), place=reword(cell.change.place))
        return replace(cell, message=reword(cell.message), replay=reword(cell.replay), change=change)

    held = found.held
    return replace(
        found,
        head=replace(found.head.reworded(reword), gaps=tuple(map(reword, found.head.gaps))),
        base=found.base.reworded(reword),
        notices=tuple(map(reword, found.notices)),
        held=Held(tuple(map(result, held.results)), tuple(map(reword, held.gaps)), tuple(map(reword, held.notices))),
    )


def _reached(share: Sequence[Cell], found: GateFindings, made: dict[Path, Built]) -> set[str]:
    """What a build read may have gone into its suite's cells, unless they are identical all the same."""
    changed = {cell.path for cell in share if cell.key in found.changes and not found.changes[cell.key].is_identical}
    if any(made[cell.path].failure for cell in share if cell.path in made):
        return {"."}
    return {name for path in changed & made.keys() for name in made[path].read}


def _base_suites(builds: GateBuilds, made: dict[Path, Built], ours: BuiltSuites) -> tuple[BuiltSuites, dict[str, str]]:
    """The counterparts that can be compared with, and by the head's names why the others cannot."""
    suites, failures = [], {}
    for name, suite in builds.counterparts.items():
        if name in builds.unasked:
            continue
        built = made[suite.path]
        if built.failure and name in ours.failures:
            failures[name] = "The build of the base fails too, so the change may not be the cause."
        elif built.failure:
            failures[name] = built.failure
        elif name not in ours.failures:
            try:
                built.load(suite)
                suites.append(suite)
            except HarnessError as error:
                failures[name] = f"The base's suite does not load. {error}"
    return BuiltSuites(suites, {path: made[path] for path in builds.base}), failures
