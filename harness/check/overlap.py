"""Whether views of one buffer share bytes."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from harness.suite.values import Array

_MOST_WORK = 100_000


def overlaps(view: Array, views: Sequence[Array]) -> bool:
    """With itself or with another of `views`. True also where that is too hard to tell."""
    assert view.window is not None
    span = view.dtype.size
    for stride, length in sorted(zip(map(abs, view.window.strides), view.shape, strict=True)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    others = (other for other in views if other.name != view.name)
    return any(np.may_share_memory(_ghost(view), _ghost(other), max_work=_MOST_WORK) for other in others)  # type: ignore[arg-type, unused-ignore]


def _ghost(view: Array) -> Any:
    """An array with the view's layout at a made-up address, which is never read."""
    assert view.window is not None
    layout = {"shape": view.shape, "strides": view.window.strides, "typestr": f"|V{view.dtype.size}", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout | {"data": (2**20 + view.window.offset, True)}))
