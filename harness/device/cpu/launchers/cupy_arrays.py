"""In place of CuPy's arrays, NumPy's. CuPy's functions are named after NumPy's, so those do the work."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import ml_dtypes
import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from harness.device.cpu.launchers.launcher import Launcher, Pointer, StandIn
from harness.device.cpu.launchers.memory import Memory

# CuPy lays out the results of all other functions row by row, whereas NumPy follows their arguments.
_KEEP_LAYOUT = {"array", "asarray", "asanyarray", "asfortranarray", "astype", "copy", "pad", "require", "roll"}
_TO_HOST = {"item", "tolist", "tobytes"}


class MemoryPointer:
    def __init__(self, mem: Memory, offset: int) -> None:
        self.mem, self.offset = mem, offset

    @property
    def ptr(self) -> int:
        Array.launcher.expose(self.mem)
        return self.mem.ptr + self.offset

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> "MemoryPointer":
        return MemoryPointer(self.mem, self.offset + offset)

    def __sub__(self, offset: int) -> "MemoryPointer":
        return self + -offset

    def __getattr__(self, name: str) -> object:
        return getattr(StandIn(Array.launcher, "cupy.cuda.MemoryPointer"), name)


class Array(NDArrayOperatorsMixin):
    """`cupy.ndarray`. It is no subclass of NumPy's, so that an array of the host is not taken for one."""

    launcher: ClassVar[Launcher]
    device: ClassVar[object]
    original: ClassVar[type]  # CuPy's own class

    def __init__(
        self,
        shape: Any,
        dtype: Any = float,
        memptr: MemoryPointer | None = None,
        strides: Any = None,
        order: Any = "C",
    ) -> None:
        memptr = memptr or MemoryPointer(Memory.allocate(np.empty(shape, dtype).nbytes, self.launcher.poison), 0)
        self._memory = memptr.mem
        self._values: NDArray[Any] = np.ndarray(shape, dtype, memptr.mem.as_bytes(), memptr.offset, strides, order)

    @staticmethod
    def _of(values: NDArray[Any], memory: Memory) -> "Array":
        array = object.__new__(Array)
        array._values, array._memory = values, memory
        return array

    @staticmethod
    def of_tensor(tensor: torch.Tensor) -> "Array":
        """A view."""
        name, storage = str(tensor.dtype).removeprefix("torch."), tensor.untyped_storage()
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        memory = Memory(storage.data_ptr(), storage.nbytes(), storage)
        pointer = MemoryPointer(memory, int(tensor.storage_offset()) * dtype.itemsize if tensor.numel() else 0)
        return Array(tuple(tensor.shape), dtype, pointer, [stride * dtype.itemsize for stride in tensor.stride()])

    def as_argument(self, name: str) -> Pointer:
        return Pointer(name, self._values.ctypes.data, self._values.itemsize, self._memory)

    @property
    def data(self) -> MemoryPointer:
        return MemoryPointer(self._memory, self._values.ctypes.data - self._memory.ptr)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._values.__array_interface__ | {"data": (self.data.ptr, False), "stream": None}

    def __dlpack__(self, **options: Any) -> Any:
        """By way of torch, since NumPy cannot export bfloat16."""
        values = self._values if min(self._values.strides, default=0) >= 0 else self._values.copy()
        if values.dtype != ml_dtypes.bfloat16:
            return torch.from_numpy(values).__dlpack__()
        return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16).__dlpack__()

    def __dlpack_device__(self) -> Any:
        return self._values.__dlpack_device__()

    def get(self, stream: object = None, order: Any = "C", out: Any = None, blocking: bool = True) -> Any:
        if out is None:
            return self._values.copy(order)
        out[...] = self._values
        return out

    def set(self, arr: NDArray[Any], stream: object = None) -> None:
        np.copyto(self._values, arr, casting="no")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.original, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        if not hasattr(np.ndarray, name) or name == "flat":
            raise self.launcher.unsupported(f"cupy.ndarray.{name}")
        if name in _TO_HOST:
            return getattr(self._values, name)
        if callable(method := getattr(np.ndarray, name)):
            return lambda *arguments, **options: by_numpy(name, method, self, *arguments, **options)
        return by_numpy(name, getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            by_numpy(name, setattr, self, name, value)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not isinstance(key, str) and not any(each is ... for each in keys):
            key = (*keys, ...)  # so that a single element is a view too
        return by_numpy("ndarray.__getitem__", np.ndarray.__getitem__, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        by_numpy("ndarray.__setitem__", np.ndarray.__setitem__, self, key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        return by_numpy(ufunc.__name__, getattr(ufunc, method), *arguments, **options)

    def __array_function__(self, function: Callable[..., Any], types: object, arguments: Any, options: Any) -> Any:
        return by_numpy(function.__name__, function, *arguments, **options)

    def __array__(self, *_: object, **__: object) -> Any:
        raise TypeError("CuPy does not turn an array into NumPy's implicitly. Use .get()")

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._values)

    def __int__(self) -> int:
        return int(self._values.item())

    def __float__(self) -> float:
        return float(self._values.item())

    def __complex__(self) -> complex:
        return complex(self._values.item())

    def __format__(self, form: str) -> str:
        return format(self._values, form)

    def __repr__(self) -> str:
        return repr(self._values)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()


def by_numpy(name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call NumPy's function in place of CuPy's. What NumPy refuses is a skip, since CuPy may accept it."""
    given: list[Array] = []

    def unwrapped(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            value = Array.of_tensor(value)
        if isinstance(value, Array):
            given.append(value)
            return value._values
        if isinstance(value, np.ndarray) and not value.flags.forc:
            return value.copy()  # as on its way to a GPU
        return type(value)(map(unwrapped, value)) if type(value) in (list, tuple) else value

    def wrapped(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(wrapped, value))
        if not isinstance(value, np.ndarray | np.generic):
            return value
        values = np.asarray(value)
        for each in given:
            if values is each._values:
                return each
            if 0 <= values.ctypes.data - each._memory.ptr < each._memory.size:
                return Array._of(values, each._memory)
        keeps_layout = name in _KEEP_LAYOUT or name.endswith("_like") or "order" in options or "F" in letters
        laid_out = np.empty_like(values, order="K" if keeps_layout else "C")
        array = Array(values.shape, values.dtype, strides=laid_out.strides)
        if name not in ("empty", "empty_like"):
            array._values[...] = values
        return array

    letters = [each for each in arguments if isinstance(each, str)]
    try:
        with np.errstate(all="ignore"):
            return wrapped(function(*unwrapped(arguments), **{key: unwrapped(each) for key, each in options.items()}))
    except (TypeError, IndexError, OverflowError, AttributeError) as error:
        raise Array.launcher.unsupported(f"cupy.{name}, with arguments that NumPy refuses ({error}),") from None
