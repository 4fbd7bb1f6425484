"""Checking the check: could this case, with its tolerance and inputs, tell a lazy kernel from a right one?"""

import math

from harness.check.case import Output, Problem
from harness.check.findings import Audit
from harness.check.tolerance import SHORT_SUM
from harness.device.protocol import Comparison, Device
from harness.suite.model import Role

_LONG_SUM = 2 * SHORT_SUM  # the count of terms is an estimate


def audit(device: Device, problem: Problem) -> tuple[Audit, ...]:
    return tuple(_audit(device, problem, output) for output in problem.outputs if output.array.count)


def _audit(device: Device, problem: Problem, output: Output) -> Audit:
    array, expectation, plan = output.array, output.expectation, problem.instance.plan
    bound = expectation.bound(array, output.arithmetic)
    lazy = {"all zeros": device.allocate(array.nbytes)}
    device.zero(lazy["all zeros"].address, array.nbytes)
    if array.role is Role.INOUT:
        buffer, inputs = plan.arrays[array.buffer], problem.instance.inputs
        untouched = inputs.through(array, buffer, plan.views(buffer)) if array.window else inputs.data(array)
        lazy = {"leaving it untouched": untouched} | lazy
    tallies = device.inspect(
        [Comparison(block.address, array.count, array.dtype, expectation.values, bound) for block in lazy.values()]
    )
    what, tally = min(zip(lazy, tallies, strict=True), key=lambda pair: pair[1].wrong > 0)
    narrow = expectation.reference.narrow_dtype(array) if output.arithmetic else None
    is_all_nan = bool(expectation.kernel and not tally.magnitude and _is_all_nan(output))
    return Audit(array.name, what, not tally.wrong, tally.error == 0, narrow, _too_many_terms(output), is_all_nan)


def _is_all_nan(output: Output) -> bool:
    expected = output.expectation.reference.expected(output.array)[0]
    return bool((expected != expected).all())


def _too_many_terms(output: Output) -> float | None:
    if output.arithmetic is None or output.array.dtype.size == 8:
        return None
    expectation = output.expectation
    if expectation.kernel and not expectation.sensitivity:
        return None  # it has agreed without any allowance for a sum
    sizes = (math.prod(getattr(values, "shape", ())) for values in expectation.reference.floats.values())
    # The count costs reference calls. It is wanted where the bound has needed it, and for outright reductions.
    counted = expectation.sensitivity is not None and expectation.sensitivity.fan_in is not None
    if not counted and not SHORT_SUM * output.array.count < max(sizes, default=0) <= 2**21:
        return None
    terms = expectation.fan_in()
    # A 16-bit accumulator may be off by 1.5 u L of one term.
    return terms if terms > _LONG_SUM or 3 * output.arithmetic.accumulator * terms > 1 else None
