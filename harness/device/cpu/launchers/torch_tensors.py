"""Tensors that say they are on a GPU, and can be made there and moved there."""

import weakref
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._pytree import tree_leaves
from torch.utils.dlpack import from_dlpack

from harness.device.cpu.launchers.launcher import Launcher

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


class OnGpu(TorchFunctionMode):
    """Every tensor lies in the host's memory. This keeps track of which of them a GPU would hold."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__()
        self._launcher = launcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ANSWERS:
            return func(*args) if is_on_host(args[0]) else _ANSWERS[func]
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
            args = from_numpy(args[0]), *args[1:]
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


def from_numpy(array: Any) -> torch.Tensor:
    _keep_on_host(tensor := torch.from_numpy(array))
    return tensor


def _moved(tensor: torch.Tensor, *, to_gpu: bool, source: torch.Tensor | None = None) -> torch.Tensor:
    """It is copied if it changes sides, unless it is a copy of `source` already."""
    if is_on_host(tensor) == to_gpu and (source is None or tensor is source):
        tensor = tensor.clone()
    if not to_gpu:
        _keep_on_host(tensor)
    return tensor
