"""What one output should hold, and how closely."""

from dataclasses import replace

import numpy as np

from harness.check.reference import Reference
from harness.check.sensitivity import Sensitivity
from harness.check.tolerance import Arithmetic, allowed_error
from harness.device.protocol import Bound, Comparison, Device, Tally
from harness.suite.values import Array

_LARGE = 2**18  # elements, from which a grossly wrong output is not probed to the end
_HUGE = 2**27  # elements, from which only the bound is kept between cells


class Expectation:
    """Shared by the cells that ask the reference the same question. Its bound widens only on need."""

    def __init__(self, reference: Reference, array: Array) -> None:
        self.reference, self._array = reference, array
        self.values = reference.expected(array)[1]
        self.sensitivity: Sensitivity | None = None
        self._bounds: dict[Arithmetic, tuple[int, Bound]] = {}

    def bound(self, array: Array, arithmetic: Arithmetic | None) -> Bound:
        """The suite's own tolerance, or else the derived one as far as it has been derived."""
        if arithmetic is None:
            return Bound(*(array.tolerance or (0.0, 0.0)))
        if self.sensitivity is None:
            return arithmetic.strict
        if self._bounds.get(arithmetic, (None,))[0] != self.sensitivity.stage:
            with np.errstate(all="ignore"):
                self.sensitivity.restore()
                each = self.reference.framework.block(allowed_error(arithmetic, self.sensitivity, self.reference))
            self._bounds[arithmetic] = self.sensitivity.stage, Bound(0.0, 0.0, each)
        return self._bounds[arithmetic][1]

    def refine(self) -> bool:
        """Make the next stage of probes, if there is one."""
        with np.errstate(all="ignore"):
            self.sensitivity = self.sensitivity or Sensitivity(self.reference, self._array)
            if self.sensitivity.is_complete:
                return False
            self.sensitivity.refine()
        return True

    def fan_in(self) -> float:
        while (self.sensitivity is None or self.sensitivity.fan_in is None) and self.refine():
            pass
        return (self.sensitivity and self.sensitivity.fan_in) or 1.0

    def settle(
        self, device: Device, comparison: Comparison, tally: Tally, arithmetic: Arithmetic | None
    ) -> tuple[Comparison, Tally]:
        """Derive more of the bound, and compare again, until the output passes or no bound could let it."""
        while tally.wrong and arithmetic and not self._hopeless(tally) and self.refine():
            comparison = replace(comparison, bound=self.bound(self._array, arithmetic))
            tally = device.inspect([comparison])[0]
        if self.sensitivity and self._array.count > _HUGE:
            self.sensitivity.shed()
        return comparison, tally

    def _hopeless(self, tally: Tally) -> bool:
        if tally.error == float("inf"):
            return True
        gross = tally.worst > 1e5 and tally.error > 0.05 * tally.magnitude
        return gross and self.sensitivity is not None and self._array.count > _LARGE
