"""Messages for what a checked launch got wrong. Arrays come to the host only here, once a cell has failed."""

import numpy as np

from harness.check.case import Output
from harness.check.frameworks import downloaded
from harness.check.pattern import describe, element
from harness.check.workspace import Margin, Side, Staged, gather
from harness.device.elements import judge
from harness.device.protocol import Comparison, Device, Tally
from harness.results import CellError, Reason
from harness.suite.model import Role
from harness.suite.values import Array


def wrong_output(device: Device, output: Output, comparison: Comparison, tally: Tally) -> CellError:
    array, bound = output.array, comparison.bound
    got = downloaded(device, comparison.address, array).ravel()
    expected = device.download(comparison.expected.address, 8 * array.count).view(
        "f8" if array.dtype.is_float else "i8"
    )
    each = device.download(bound.each.address, 8 * array.count).view("f8") if bound.each else 0.0
    found = judge(got, array.dtype, expected, each, bound.rtol, bound.atol, comparison.poison)
    # A wrong byte is the poison by chance once in 256 times.
    if tally.unwritten and (array.dtype.size > 2 or 2 * tally.unwritten >= tally.wrong):
        first = int(np.argmax(found.unwritten))
        return CellError(
            Reason.UNWRITTEN,
            f"{array.name} was not written in {describe(array.name, found.unwritten.reshape(array.shape))}. "
            f"{element(array.name, first, array.shape)} should be {expected[first]:.9g}.",
        )
    worst = int(np.argmax(found.ratio if found.allowed.any() else found.error))
    digits = 17 if array.dtype.size == 8 else 9
    values = [
        f"{float(value):.{digits}g}" if array.dtype.is_float else int(value) for value in (got[worst], expected[worst])
    ]
    allowance = f" (allowed error {found.allowed[worst]:.2g})" if found.allowed[worst] else ""
    example = f"{element(array.name, worst, array.shape)} = {values[0]}, expected {values[1]}{allowance}"
    where = describe(array.name, found.wrong.reshape(array.shape))
    return CellError(Reason.MISMATCH, f"{array.name} differs in {where}.\n{example}.{_hint(output, tally)}")


def _hint(output: Output, tally: Tally) -> str:
    expectation, array = output.expectation, output.array
    if output.arithmetic is None:
        return ""
    if expectation.sensitivity and expectation.sensitivity.trouble:
        trouble = expectation.sensitivity.trouble
        return f"\nThe bound could not be derived in full, because on slightly changed inputs: {trouble}"
    if returned := expectation.reference.narrow_dtype(array):
        return f"\nThe reference returned {returned}. It should compute in float64, as its arguments are."
    if tally.error < 0.01 * tally.magnitude and not output.arithmetic.operands:
        return "\nIf the variant is meant to be less precise inside, say so with precision: or tolerance:."
    return ""


def damaged_margin(device: Device, margin: Margin) -> CellError:
    array, equality = margin.array, margin.equality
    now, original = (device.download(address, equality.size) for address in (equality.address, equality.original))
    changed = np.flatnonzero(now != original)
    offset = array.nbytes + int(changed[0]) if margin.side is Side.END else int(changed[-1]) - equality.size
    return CellError(
        Reason.OUT_OF_BOUNDS,
        f"The kernel writes {array.name}[{offset // array.dtype.size}], {margin.side.value} of {array.name} "
        f"({array.count} elements).",
    )


def modified_input(device: Device, staged: Staged, buffer: Array) -> CellError:
    original = {buffer.name: staged.original(buffer).address}
    views = staged.instance.plan.views(buffer)
    for array in [view for view in views if view.role is Role.IN] + [buffer]:
        blocks = [gather(device, addresses, array) for addresses in (staged.addresses, original)]
        now, before = (downloaded(device, block.address, array).view(f"u{array.dtype.size}") for block in blocks)
        if (changed := now != before).any():
            break
    what = f"{array.name} was changed in {describe(array.name, changed)}"
    if array is buffer and views:
        return CellError(Reason.INPUT_MODIFIED, f"{what}, which lie under no view and must survive.")
    return CellError(Reason.INPUT_MODIFIED, f"The input {what}. If that is meant, give it role: inout.")
