"""Meeting a limit while the suite is loaded, and not after a device has been opened for it."""

import itertools

from harness import gpus
from harness.errors import HarnessError
from harness.suite.cells import Cell
from harness.suite.expr import LimitError
from harness.suite.model import Suite
from harness.suite.plan import make_plan
from harness.suite.scope import Scope

_MOST_TRIED = 48


def refuse_past_limits(suite: Suite) -> None:
    """Plans a sample of the cells, the last cases first. Other errors may depend on the GPU, and wait for it."""
    variants = [variant for variant in suite.variants if not any(arg.file for arg in variant.args.values())]
    pairs = ((case, variant) for case in reversed(suite.check + suite.bench) for variant in variants)
    for case, variant in itertools.islice(pairs, _MOST_TRIED):
        cell = Cell(suite.name, suite.path, variant, variant.configurations[-1], case, bench=True, check=True)
        scope = Scope(cell, gpus.table()["H100"])
        try:
            if scope.exists():
                make_plan(scope)
        except LimitError:
            raise
        except HarnessError:
            continue
