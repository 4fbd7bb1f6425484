"""One of `torch.ops`, or the backward pass of a function, as a function that takes a suite's arguments by name."""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harness import dtypes
from harness.suite.model import Function
from harness.suite.operators import gradient_name


class Operator:
    def __init__(self, function: Function) -> None:
        """The file that the suite names, if it names one, has been run."""
        self._torch, self._returns = sys.modules["torch"], function.returns
        namespace, name, *overload = function.name.split(".")[2:]
        operators = getattr(self._torch.ops, namespace)
        if function.module:
            importlib.import_module(function.module)
        elif not hasattr(operators, name) and importlib.util.find_spec(namespace):
            importlib.import_module(namespace)
        if not hasattr(operators, name):
            raise ImportError(f"it is not registered. Name the module that registers it: call: MODULE:{function.name}")
        packet = getattr(operators, name)
        self._overloads = [getattr(packet, each) for each in overload or packet.overloads()]

    def __call__(self, /, **offered: Any) -> dict[str, Any]:
        """Of several overloads, it takes the one that uses most of the suite's names, and then the first."""
        fits = [(each, bound) for each in self._overloads if (bound := self._bound(each._schema, offered)) is not None]
        if not fits:
            schemas = "\n".join(str(each._schema) for each in self._overloads)
            raise TypeError(f"the suite's args, axes and lets must have the names of its parameters:\n{schemas}")
        chosen, arguments = max(fits, key=lambda fit: sum(value is not None for value in fit[1].values()))
        returned = chosen(**arguments)
        if not (names := [name for name in self._returns if name not in arguments]):
            return {}
        return by_name(returned, names)

    def _bound(self, schema: Any, offered: Mapping[str, Any]) -> dict[str, Any] | None:
        """The arguments for an overload, or None if the suite's do not fit it."""
        bound = {}
        for parameter in schema.arguments:
            kind, name = str(parameter.real_type), parameter.name
            is_written = bool(parameter.alias_info and parameter.alias_info.is_write)
            if name in offered and (is_written or name not in self._returns):
                if ("Tensor" in kind) != self._torch.is_tensor(value := offered[name]):
                    return None
                dtype = dtypes.declared(str(value)) if "ScalarType" in kind else None
                bound[name] = getattr(self._torch, dtype.name) if dtype else value
            elif not parameter.has_default_value():
                if not kind.startswith("Optional"):
                    return None
                bound[name] = None
        return bound


def by_name(returned: Any, names: Sequence[str]) -> dict[str, Any]:
    """A function's outputs, which it has returned by name, in the order of `names`, or bare."""
    if isinstance(returned, Mapping):
        return {name: returned[name] for name in names}
    values = returned if isinstance(returned, tuple | list) else [returned]
    if returned is None or len(values) != len(names):
        count = 0 if returned is None else len(values)
        raise TypeError(f"it returned {count} values for the arguments with role: out, which are {', '.join(names)}")
    return dict(zip(names, values, strict=True))


class Backward:
    """It takes the function's arguments and the gradients of its outputs, and returns the gradients of its inputs."""

    def __init__(self, function: Function, forward: Callable[..., Any]) -> None:
        self._torch, self._function, self._forward = sys.modules["torch"], function, forward

    def __call__(self, /, **arguments: Any) -> dict[str, Any]:
        return self._after_forward(arguments)()

    def repeated(self) -> Callable[..., dict[str, Any]]:
        """For timing on the same arguments. Only its first call, which is never a sample, makes the forward pass."""
        passes: list[Callable[[], dict[str, Any]]] = []

        def again(**arguments: Any) -> dict[str, Any]:
            if not passes:
                passes.append(self._after_forward(arguments))
            return passes[0]()

        return again

    def _after_forward(self, arguments: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        torch, function = self._torch, self._function
        given = {name: arguments.pop(gradient_name(name)) for name in function.returns}
        inputs = {name: arguments[name].detach().requires_grad_() for name in function.gradients}
        if "torch._dynamo" in sys.modules:  # else a compiled backward pass refuses to run twice
            importlib.import_module("torch._functorch.config").donated_buffer = False  # type: ignore[attr-defined]
        with torch.enable_grad():
            outputs = by_name(self._forward(**(arguments | inputs)), function.returns)
        outputs = {name: output for name, output in outputs.items() if output.requires_grad}
        if not outputs:
            raise TypeError("none of its outputs has a gradient. Register its backward pass, or remove backward")
        weights = [given[name].reshape(output.shape).to(output.dtype) for name, output in outputs.items()]
        return functools.partial(self._backward, list(outputs.values()), inputs, weights)

    def _backward(self, outputs: list[Any], inputs: dict[str, Any], weights: list[Any]) -> dict[str, Any]:
        torch = self._torch
        # In this thread, because the device's context and the watch on a call belong to it.
        with torch.autograd.set_multithreading_enabled(False):
            found = torch.autograd.grad(outputs, list(inputs.values()), weights, retain_graph=True, allow_unused=True)
        if all(gradient is None for gradient in found):
            raise TypeError(f"its backward pass gives no gradient for {', '.join(inputs)}")
        return {
            gradient_name(name): torch.zeros_like(values) if gradient is None else gradient
            for (name, values), gradient in zip(inputs.items(), found, strict=True)
        }
