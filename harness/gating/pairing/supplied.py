"""The scalars that an inputs function supplies, where one side's code runs under the other side's suite.

Some describe the data, as the length of the longest row does. Others tune the launch, as a block size does. Those are
part of the code, and if both sides got the same ones, a change to them would not show.
"""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace

from harness.errors import HarnessError
from harness.gating.changes.fingerprint import Equivalence
from harness.gating.pairing.crossing import crossed, demanded_names, demands
from harness.gating.timing.side_by_side import Yardsticks
from harness.gpus import Gpu
from harness.pipeline.context import RunContext
from harness.pipeline.execute import execute
from harness.pipeline.prepare import prepare
from harness.results import Axes
from harness.suite.cells import Cell
from harness.suite.expr import Expr
from harness.suite.scope import Scope

_MOST_TRIES = 32


def under_suite_of(code: Cell, asking: Cell, equivalence: Equivalence, gpus: Iterable[Gpu], where: Expr | None) -> Cell:
    """As `crossed`, except that the code keeps its own inputs function if that gives the same data."""
    if not _gets_same_scalars(code, asking, equivalence) and _has_same_data(code, asking, equivalence):
        return crossed(code, _without_inputs(asking), gpus, where, inputs=code.variant.inputs)
    return crossed(code, asking, gpus, where, inputs=asking.variant.inputs)


def _gets_same_scalars(code: Cell, asking: Cell, equivalence: Equivalence) -> bool:
    """From one inputs function, with the same arguments. That is the usual case, and needs no Python to run."""
    ours, theirs, gpu = code.variant.inputs, asking.variant.inputs, equivalence.gpus[0]
    return ours == theirs and (ours is None or demands(code, gpu).data == demands(asking, gpu).data)


def _without_inputs(cell: Cell) -> Cell:
    return replace(cell, variant=replace(cell.variant, inputs=None))


def _supplied(code: Cell, asking: Cell, equivalence: Equivalence) -> tuple[Axes, Axes] | None:
    """The scalars of each. None if an inputs function does not run here."""
    ours, theirs = (equivalence.python.scalars(replace(cell, path=code.path)) for cell in (code, asking))
    return None if ours is None or theirs is None else (ours, theirs)


def _has_same_data(code: Cell, asking: Cell, equivalence: Equivalence) -> bool:
    """The same arrays, and the same scalars as far as the shapes or the reference depend on them."""
    if (supplied := _supplied(code, asking, equivalence)) is None:
        return False
    ours, theirs = supplied
    if any(ours.get(name) != theirs.get(name) for name in demanded_names(_without_inputs(asking).variant)):
        return False
    digests = {equivalence.python.arrays_digest(replace(cell, path=code.path)) for cell in (code, asking)}
    return len(digests) == 1 and None not in digests


def with_own_scalars(cell: Cell, code: Cell, equivalence: Equivalence) -> Cell:
    """`cell` is `code` under another suite. It gets back its own values of the scalars that nothing demands."""
    if _gets_same_scalars(code, cell, equivalence) or (supplied := _supplied(code, cell, equivalence)) is None:
        return cell
    ours, theirs = supplied
    scope, pinned = Scope(code, equivalence.gpus[0], ours), {}
    for name in sorted({*ours, *theirs} - demanded_names(cell.variant)):
        with contextlib.suppress(HarnessError):  # the code does not know that name
            if (value := scope.lookup(name, code.variant.place)) != theirs.get(name):
                pinned[name] = value
    return replace(cell, pinned=pinned)


def with_fitting_scalars(yardsticks: Yardsticks, context: RunContext) -> Yardsticks:
    """A scalar that makes a cell wrong on the other side's data describes the data, so the cell gives it up."""
    runs_as = {cell: _fitted(each, context) if each.pinned else each for cell, each in yardsticks.runs_as.items()}
    return replace(yardsticks, runs_as=runs_as)


def _fitted(cell: Cell, context: RunContext) -> Cell:
    """With as many of its own scalars as it can keep. Some only work together, as a block's size and a grid's do."""
    sizes = range(len(cell.pinned), 0, -1)
    choices = (dict(kept) for size in sizes for kept in itertools.combinations(cell.pinned.items(), size))
    for pinned in itertools.islice(choices, _MOST_TRIES):
        tried = prepare([replace(cell, pinned=pinned, bench=False)], context, only_here=True, strict=False)
        (findings,) = execute([tried], context)
        if findings.interrupted:
            raise KeyboardInterrupt
        if all(found.reason is None for found in findings.cells.values()):
            return replace(cell, pinned=pinned)
    return replace(cell, pinned={})
