"""Making torch answer a kernel's wrapper as it would on the GPU that the CPU stands in for."""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._pytree import tree_leaves
from torch.utils.dlpack import from_dlpack

from harness.device.cpu.launchers.launcher import Launcher, StandIn, do_nothing, package_of
from harness.gpus import Gpu

GPU = torch.device("cuda", 0)
_Tensor: Any = torch.Tensor
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, _Tensor.new_empty, _Tensor.new_empty_strided}
_TO_PARAMETERS = ("device", "dtype", "non_blocking", "copy")
_FROM_DATA = {torch.as_tensor, torch.asarray, torch.tensor}
# What a tensor on the GPU says of itself.
_ANSWERS = {_Tensor.device.__get__: GPU, _Tensor.is_cuda.__get__: True, _Tensor.is_cpu.__get__: False}
_ANSWERS[_Tensor.get_device] = 0

# Only what is known to lie in the host's memory. So a tensor that was made out of the mode's sight is not refused.
_on_host: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def is_on_host(tensor: torch.Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return tensor.layout is torch.strided and tensor.untyped_storage() in _on_host


def _is_gpu(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


class _OnGpu(TorchFunctionMode):
    """Every tensor lies in the host's memory. This keeps track of which of them a GPU would hold."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self._launcher = launcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ANSWERS:
            return func(*args) if is_on_host(args[0]) else _ANSWERS[func]
        if func in (_Tensor.data_ptr, _Tensor.untyped_storage):
            self._launcher.expose(args[0].untyped_storage())
        if func in (_Tensor.cuda, _Tensor.pin_memory, _Tensor.cpu):  # a kernel can reach pinned memory
            return _moved(args[0], to_gpu=func is not _Tensor.cpu)
        if func is _Tensor.record_stream:
            return None
        if func is _Tensor.to and len(args) > 1:
            if isinstance(args[1], torch.Tensor):
                args = args[0], "cpu" if is_on_host(args[1]) else GPU, args[1].dtype, *args[2:]
            if isinstance(args[1], str | int | torch.device):
                args, kwargs = args[:1], dict(zip(_TO_PARAMETERS, args[1:], strict=False)) | kwargs
        if func in _FROM_DATA and args and _is_foreign_array(args[0]):
            args = from_dlpack(args[0]), *args[1:]
        elif func in _FROM_DATA and args and isinstance(args[0], np.ndarray):
            args = _from_numpy(args[0]), *args[1:]
        return self._run(func, args, kwargs)

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        device = kwargs.get("device")
        if device is None and func in default_device._device_constructors():
            device = default_device.CURRENT_DEVICE
        to_gpu = not all(map(is_on_host, given)) if device is None else _is_gpu(device)
        if to_gpu and device is not None:
            kwargs["device"] = "cpu"
        to_gpu |= bool(kwargs.pop("pin_memory", False))
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            if isinstance(error, NotImplementedError) or "not implemented for" in str(error):
                raise self._launcher.unsupported(f"torch's {func.__name__}, with these arguments,") from None
            raise
        if func in _UNINITIALISED and result.is_cpu and result.layout is torch.strided:
            result.untyped_storage().fill_(self._launcher.poison)
        if device is not None and given and isinstance(result, torch.Tensor):
            return _moved(result, to_gpu=to_gpu, source=given[0])
        for each in () if to_gpu else tree_leaves(result):
            if isinstance(each, torch.Tensor):
                _keep_on_host(each)
        return result


def _is_foreign_array(value: object) -> bool:
    return hasattr(type(value), "__cuda_array_interface__") and not isinstance(value, torch.Tensor)


def _keep_on_host(tensor: torch.Tensor) -> None:
    if tensor.layout is torch.strided and tensor.numel():
        _on_host.add(tensor.untyped_storage())


def _from_numpy(array: Any) -> torch.Tensor:
    _keep_on_host(tensor := torch.from_numpy(array))
    return tensor


def _moved(tensor: torch.Tensor, *, to_gpu: bool, source: torch.Tensor | None = None) -> torch.Tensor:
    """It is copied if it changes sides, unless it is a copy of `source` already."""
    if is_on_host(tensor) == to_gpu and (source is None or tensor is source):
        tensor = tensor.clone()
    if not to_gpu:
        _keep_on_host(tensor)
    return tensor


def shared_per_sm(gpu: Gpu) -> int:
    return gpu.shared_per_block + (1024 if gpu.cc >= 80 else 0)


def _functions(launcher: Launcher) -> dict[str, Callable[..., Any]]:
    """Those of `torch.cuda`."""
    gpu = launcher.gpu
    properties = StandIn(
        launcher,
        "torch.cuda.get_device_properties()",
        name=gpu.name,
        major=gpu.cc // 10,
        minor=gpu.cc % 10,
        multi_processor_count=gpu.sm_count,
        warp_size=32,
        regs_per_multiprocessor=65536,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=1024 if gpu.cc == 75 else 1536 if gpu.cc in (86, 89, 120) else 2048,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=gpu.shared_per_block,
        shared_memory_per_multiprocessor=shared_per_sm(gpu),
        L2_cache_size=gpu.l2_bytes,
    )
    stream = StandIn(launcher, "torch.cuda.current_stream()", cuda_stream=0, device=GPU, synchronize=do_nothing)
    return {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: gpu.name,
        "get_device_capability": lambda device=None: divmod(gpu.cc, 10),
        "get_device_properties": lambda device=None: properties,
        "is_bf16_supported": lambda including_emulation=True: including_emulation or gpu.cc >= 80,
        "is_current_stream_capturing": lambda: False,
        "current_stream": lambda device=None: stream,
        "default_stream": lambda device=None: stream,
        "stream": lambda stream: contextlib.nullcontext(),
        "set_device": do_nothing,
        "synchronize": do_nothing,
    }


def _for_others(own: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    """torch itself, and the harness, must go on knowing that there is no GPU."""

    @functools.wraps(own)
    def function(*arguments: Any, **options: Any) -> Any:
        is_told = package_of(sys._getframe(1).f_globals) not in ("torch", "harness")
        return (replacement if is_told else own)(*arguments, **options)

    return function


class _OnlyDevice(torch.cuda.device):
    def __init__(self, device: object) -> None:
        self.idx, self.prev_idx = -1, -1  # which torch takes for no change


@contextlib.contextmanager
def _no_range(*_: object) -> Iterator[None]:
    yield


def _within_mode(launcher: Launcher, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    with _OnGpu(launcher):
        return function(*arguments, **options)


def _refuse_autocast(launcher: Launcher) -> None:
    """With no GPU torch would only warn, and go on in other types."""
    begin = torch.autocast.__init__

    def refusing(
        self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *more: Any, **options: Any
    ) -> None:
        if device_type == "cuda" and enabled:
            raise launcher.unsupported("torch.autocast")
        begin(self, device_type, dtype, enabled, *more, **options)

    torch.autocast.__init__ = refusing  # type: ignore[method-assign]


def install(launcher: Launcher) -> None:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # Inductor would build for a GPU. Uncompiled, the same kernels are launched
    for name, replacement in _functions(launcher).items():
        setattr(torch.cuda, name, _for_others(getattr(torch.cuda, name), replacement))
    torch.from_numpy = _for_others(torch.from_numpy, _from_numpy)
    _refuse_autocast(launcher)
    vars(torch.cuda).update(device=_OnlyDevice, device_of=_OnlyDevice)
    vars(torch.cuda.nvtx).update(range=_no_range, range_push=do_nothing, range_pop=do_nothing)
    # torch leaves a mode while that runs one of its functions, and a backward pass comes back to the user's Python.
    autograd = vars(torch.autograd)
    autograd["_engine_run_backward"] = functools.partial(_within_mode, launcher, autograd["_engine_run_backward"])
    _OnGpu(launcher).__enter__()  # type: ignore[no-untyped-call]
