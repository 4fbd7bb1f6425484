"""Which of a variant's arguments its code is given, as far as the suite's text tells."""

from collections.abc import Iterator

from harness import dtypes
from harness.suite.expr import Expr
from harness.suite.model import Arg, HostCall, Launch, Role, Variant, Zero, spelt_out


def _passed(step: Launch | HostCall) -> Iterator[Expr]:
    variables = step.globals if isinstance(step, Launch) else ()
    return spelt_out((*step.args, *(members for _, members in variables)))


def returns_outputs(variant: Variant) -> bool:
    if variant.call is None:
        return False
    named = variant.call.required + variant.call.optional
    return not any(arg.role is Role.OUT and name in named for name, arg in variant.args.items())


def used_arguments(variant: Variant) -> list[str]:
    """The arguments that the code is given, in the order in which it takes them."""
    names = [expr.text for step in variant.steps if not isinstance(step, Zero) for expr in _passed(step)]
    names += [step.name for step in variant.steps if isinstance(step, Zero)]
    if variant.call:
        names += variant.call.required + variant.call.optional
    if returns_outputs(variant):
        names += [name for name, arg in variant.args.items() if arg.role is Role.OUT]
    return [name for name in dict.fromkeys(names) if name in variant.args]


def buffer_of(arg: Arg) -> str:
    return arg.view.of if arg.view else arg.name


def problem_arguments(variant: Variant) -> list[Arg]:
    """Those that state what is computed: the inputs, the outputs and the float scalars. A buffer goes by its views.

    An integer scalar may only tune the launch, so it counts as part of the code.
    """
    used = [variant.args[name] for name in used_arguments(variant)]
    buffers = {buffer_of(arg) for arg in used if arg.shape is not None}
    viewed = {arg.view.of for arg in variant.args.values() if arg.view}
    arrays = [arg for arg in variant.args.values() if buffer_of(arg) in buffers and arg.name not in viewed]
    scalars = [arg for arg in used if arg.shape is None and _may_be_float(arg)]
    return [*(arg for arg in arrays if arg.role is not Role.SCRATCH), *scalars]


def _may_be_float(arg: Arg) -> bool:
    dtype = dtypes.declared(arg.dtype.text)
    return dtype is None or dtype.is_float
