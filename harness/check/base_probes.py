"""How a kernel's result moves when its inputs move. It is `Sensitivity`, for a function that rounds as it goes.

The steps must be large enough to show through the kernel's own rounding, and that rounding is measured too.
"""

import random
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from harness import dtypes
from harness.check.base_result import BaseResult
from harness.check.sensitivity import Sensitivity, Steps
from harness.check.tolerance import ROUNDINGS, rms
from harness.suite.values import Array

_NOISE_PAIRS = 6
_EDGE_PAIRS = 8
_EXACT_DIGITS = 12  # a number that needs no more, such as 3 or 0.25, was not rounded
_ABOVE_TYPICAL = 16  # times the geometric mean
_ABOVE_INPUTS = 1000  # times their RMS
_BY_CHANCE = 0.01  # random data has a smaller share of those


class KernelSensitivity(Sensitivity):
    def __init__(self, base: BaseResult, array: Array) -> None:
        self._base, variant = base, base.variant
        formats = [each.dtype for each in (*base.float_inputs.values(), array) if each.dtype.is_float]
        formats += filter(None, (variant.precision, variant.accumulate))
        coarsest = max((each.roundoff for each in formats), default=dtypes.FLOAT32.roundoff)
        step, is_short = coarsest ** (2 / 3), coarsest > dtypes.FLOAT32.roundoff
        # Nudges go towards zero, which keeps a number in its range more often than not.
        super().__init__(base, array, Steps(0, step, step, nudge=-(2.0**-3 if is_short else 2.0**-7), moved=0))
        self._stages.insert(2, self._probe_noise)

        # A kernel computes in float32 or float64. Moving an input of fewer digits would be far more than a rounding.
        least = 8 if array.dtype == dtypes.FLOAT64 and not variant.precision else 4
        self._fine = {name: each.dtype for name, each in base.float_inputs.items() if each.dtype.size >= least}
        working = [*self._fine.values(), *([dtypes.FLOAT32] if array.dtype.is_float and least == 4 else [])]
        self._unit_roundoff = max((each.roundoff for each in working), default=0.0)
        self.own_noise: Any = None  # the kernel's own rounding error, a few times over

    def _shifted(self, name: str, values: Any) -> Any:
        return values

    def _least_move(self) -> Any:
        return self._unsteadiness * (self.size + self.spread)

    @cached_property
    def _unsteadiness(self) -> float:
        """A relative change that further launches on the same data stay within, as with float atomics."""
        expected, scale = self._base.expected(self._array)[0], self.size + self.spread
        moves = (self._xp.abs(self._finite((each - expected) / scale)) for each in self._base.repeats(self._array))
        return 4 * max(float(each.max()) for each in moves)

    def _probe_single_precision(self) -> None:
        """A kernel has only its own precision."""

    def _probe_noise(self) -> None:
        """Two opposite changes of the inputs cancel in the sum of the results, and leave what rounding did."""
        xp, expected = self._xp, self._base.expected(self._array)[0]
        noise = xp.zeros_like(expected)
        for seed in range(_NOISE_PAIRS if self._fine else 0):
            up, down = self._opposite_moves(self._unit_roundoff ** (2 / 3), seed)
            noise = xp.maximum(noise, xp.abs(self._finite((up - expected) + (down - expected))))
        self.own_noise = noise

    @property
    def row_scale(self) -> Any:
        """The size of the elements of each row: their RMS, unless a few of them are huge beside the rest."""
        xp = self._xp
        size = xp.where(self._sentinels, 0.0, self.size)
        logs = xp.log(xp.where(size > 0, size, 1.0)).sum(-1) / xp.clip((size > 0).sum(-1), 1, None)
        return xp.minimum(xp.sqrt((size * size).mean(-1)), _ABOVE_TYPICAL * xp.exp(logs)).reshape(*size.shape[:-1], 1)

    @property
    def _sentinels(self) -> Any:
        """Huge constants among computed elements, such as a mask's -1e9. They say nothing of the others' rounding."""
        xp, converted, moves = self._xp, self._base.framework.converted, self.spread > 0
        scale = max([1.0, *(rms(converted(values, "float64"), xp) for values in self._base.floats.values())])
        return ~moves & (self.size > _ABOVE_INPUTS * scale) & moves.any(-1)[..., None]

    @cached_property
    def reach(self) -> tuple[Any, Any]:
        """The least and the most that each element becomes when the inputs move by a few roundings.

        They lie far apart on an edge, as where a distance is all but equal to a cut-off.
        """
        low = high = self._base.expected(self._array)[0]
        for seed in range(_EDGE_PAIRS if self._fine else 0):
            for values in self._opposite_moves(ROUNDINGS * self._unit_roundoff, _NOISE_PAIRS + seed):
                low, high = self._xp.fmin(low, values), self._xp.fmax(high, values)
        return low, high

    def _opposite_moves(self, size: float, seed: int) -> list[Any]:
        changes: list[Callable[[str, Any], Any]] = [partial(self._moved_input, each, seed) for each in (size, -size)]
        return [self._base.again(self._array, change) for change in changes]

    def _moved_input(self, size: float, seed: int, name: str, values: Any) -> Any:
        """Equal numbers move alike, and exact ones stay. So a tie stays a tie, and `<` is told from `<=`."""
        if name not in self._fine:
            return values
        xp = self._xp
        digits = xp.abs(xp.frexp(self._finite(values))[0])
        unit = digits * (2**20 * (1 + random.Random(seed).random())) % 1
        move = size * xp.where(unit < 0.5, unit - 1, unit)
        is_exact = (digits * 2**_EXACT_DIGITS % 1 == 0) & (digits != 0)
        if int(is_exact.sum()) > _BY_CHANCE * self._base.float_inputs[name].count:
            move = xp.where(is_exact, 0.0, move)
        return values * (1 + move)
