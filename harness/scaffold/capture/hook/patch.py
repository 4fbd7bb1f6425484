"""Putting the recorder in front of the operator, as soon as the program has defined it."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any

from .recorder import Invocation, Recorder
from .spelling import importable_name

__tracebackhide__ = True  # for pytest


def watch(recorder: Recorder) -> None:
    """A finder would miss the modules that pytest's own finder loads. Every import passes through this function."""
    recorder.log("started")
    bootstrap: Any = importlib.import_module("importlib._bootstrap")
    load = bootstrap._load_unlocked
    is_operator = recorder.name.startswith("torch.ops.")

    def load_and_patch(spec: Any) -> Any:
        was_registered = not is_operator or recorder.module or _is_registered(recorder.name)
        module = load(spec)
        if is_operator:
            if spec.name == "torch._ops":
                _patch_operators(recorder, module)
            if not was_registered and not recorder.module and _is_registered(recorder.name):
                recorder.module = spec.name
        elif f"{recorder.module}.".startswith(f"{spec.name}.") and recorder.module in sys.modules:
            _patch(recorder, sys.modules[recorder.module])
        return module

    bootstrap._load_unlocked = load_and_patch
    if is_operator:
        return
    if recorder.module in sys.modules:
        _patch(recorder, sys.modules[recorder.module])
    stem = recorder.module.rpartition(".")[2]
    if any(word == recorder.module or Path(word).stem == stem for word in getattr(sys, "orig_argv", sys.argv)):
        _watch_script(recorder)


def _watch_script(recorder: Recorder) -> None:
    """A script is not imported. So its lines are traced until it has defined the operator."""

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        is_script = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
        if is_script and importable_name("__main__") != recorder.module:
            sys.settrace(None)
        return on_line if is_script else None

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        if recorder.name.partition(".")[0] not in frame.f_globals:
            return on_line
        sys.settrace(None)
        _patch(recorder, sys.modules["__main__"])
        return None

    sys.settrace(on_call)


def _is_registered(name: str) -> bool:
    schemas = getattr(sys.modules.get("torch._C"), "_jit_get_schemas_for_operator", None)
    return bool(schemas and schemas("::".join(name.split(".")[2:4])))


def _patch_operators(recorder: Recorder, ops: Any) -> None:
    """Every call of an operator from Python goes through one of two classes, whatever name it is made by."""
    namespace, name, *overload = recorder.name.split(".")[2:]

    def patched(call: Callable[..., Any]) -> Callable[..., Any]:
        def watched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            packet = getattr(self, "overloadpacket", self) if isinstance(self, ops.OpOverload) else self
            if packet._qualified_op_name != f"{namespace}::{name}" or (
                self is not packet and overload and self is not getattr(packet, overload[0])
            ):
                return call(self, *args, **kwargs)
            return recorder.call(functools.partial(call, self), Invocation(args, kwargs, _parameters(self)))

        return watched

    for kind in (ops.OpOverload, ops.OpOverloadPacket):
        kind.__call__ = patched(kind.__call__)
    recorder.log("patched")


def _patch(recorder: Recorder, module: Any) -> None:
    *path, name = recorder.name.split(".")
    owner = module
    try:
        for word in path:
            owner = getattr(owner, word)
        target = getattr(owner, name)
    except AttributeError as error:
        recorder.log("missing", reason=str(error))
        return
    if hasattr(target, "is_captured"):
        return
    try:
        _replace(recorder, owner, name, target)
    except (AttributeError, TypeError) as error:
        recorder.log("missing", reason=f"it cannot be watched: {error}")
    else:
        recorder.log("patched")


def _replace(recorder: Recorder, owner: Any, name: str, target: Any) -> None:
    if _is_autograd_function(owner) and name != "apply":
        raise TypeError(f"name {owner.__name__}.apply, whose capture includes the backward pass")
    if inspect.isclass(target) or not (callable(target) or hasattr(target, "__getitem__")):
        raise TypeError("name a function or a method, such as Class.forward or Class.apply")
    if isinstance(target, MethodType) and inspect.isclass(target.__self__):
        _patch_class_method(recorder, target)
        return
    is_method = inspect.isclass(owner) and isinstance(inspect.getattr_static(owner, name), FunctionType)
    holders = gc.get_referrers(target)
    if isinstance(target, FunctionType):
        watched = _watched(recorder, target, _parameters(target), name if is_method else None)
    else:
        watched = _Watched(recorder, target)
    if inspect.isclass(owner):
        setattr(owner, name, watched if is_method else staticmethod(watched))
    else:
        setattr(owner, name, watched)
    _redirect(holders, target, watched)


def _patch_class_method(recorder: Recorder, method: MethodType) -> None:
    """Such as the `apply` of an autograd function, of which each `f = Class.apply` has made another object."""
    owner: Any = method.__self__
    parameters = _parameters(method)
    if _is_autograd_function(owner):
        takes_context = owner.setup_context is sys.modules["torch"].autograd.Function.setup_context
        parameters = _parameters(owner.forward)[1 if takes_context else 0 :]
    aliases = [each for each in gc.get_referrers(owner) if isinstance(each, MethodType) and each == method]
    function = method.__func__
    watched = _watched(recorder, MethodType(function, owner), parameters, None)
    for alias in aliases:
        _redirect(gc.get_referrers(alias), alias, watched)

    def dispatch(kind: type, /, *args: Any, **kwargs: Any) -> Any:
        return watched(*args, **kwargs) if kind is owner else function(kind, *args, **kwargs)

    dispatch.is_captured = True  # type: ignore[attr-defined]
    setattr(owner, function.__name__, classmethod(dispatch))


def _is_autograd_function(value: Any) -> bool:
    base = getattr(sys.modules.get("torch.autograd"), "Function", ())
    return inspect.isclass(value) and issubclass(value, base)


def _redirect(holders: Sequence[Any], old: Any, new: Any) -> None:
    """Whatever has the operator already, such as a module that imported it by name or a table, gets the new one."""
    for holder in holders:
        if isinstance(holder, dict):
            holder.update({key: new for key, value in holder.items() if value is old and key != "__wrapped__"})
        elif isinstance(holder, CellType) and holder.cell_contents is old:
            holder.cell_contents = new
        elif isinstance(holder, functools.partial) and holder.func is old:
            holder.__setstate__((new, holder.args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]


def _watched(recorder: Recorder, function: Any, parameters: Sequence[str], method: str | None) -> Any:
    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return recorder.call(function, Invocation(args, kwargs, parameters, method))

    vars(watched).update(is_captured=True, __prepare_scriptable__=lambda: function)  # TorchScript reads its globals
    return watched


class _Watched:
    """Stands in for a callable that is no Python function: one of a C extension, or a kernel of Triton or CuPy."""

    is_captured = True

    def __init__(self, recorder: Recorder, target: Any) -> None:
        vars(self).update(_recorder=recorder, _target=target, _parameters=_parameters(target))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)

    def __reduce__(self) -> Any:
        return self._target.__reduce__()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._recorder.call(self._target, Invocation(args, kwargs, self._parameters))

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            sizes = grid
            if callable(grid):
                with contextlib.suppress(Exception):  # it asks for what an autotuner has yet to choose
                    sizes = grid({self._parameters[at]: value for at, value in enumerate(args)} | kwargs)
            return self._recorder.call(self._target[grid], Invocation(args, kwargs, self._parameters, grid=sizes))

        return launch


def _parameters(function: Any) -> list[str]:
    """The names of its positional parameters, as far as it tells them."""
    function = getattr(function, "_opoverload", function)  # a custom operator of torch
    if overloads := getattr(function, "overloads", None):
        function = getattr(function, overloads()[0])
    if schema := getattr(function, "_schema", None):
        return [argument.name for argument in schema.arguments]
    if names := getattr(function, "arg_names", None):  # a Triton kernel
        return list(names)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # pybind11 gives the signature in the first line of the docstring
        listed = (getattr(function, "__doc__", "") or "").partition("\n")[0].partition("(")[2]
        return [item.partition(":")[0].strip() for item in listed.split(",") if ":" in item]
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
