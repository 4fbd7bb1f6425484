from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def add(a: Array, b: Array) -> Array:
    total: Array = a + b
    return total


def churn(rounds: int, multiplier: int, x: Array) -> Array:
    """In closed form: r rounds take s to m^r s + (m^r - 1) / (m - 1), modulo 2^32."""
    m = int(multiplier)
    power = pow(m, int(rounds), (m - 1) << 32)
    state = np.arange(x.size, dtype=np.uint32) * np.uint32(power % 2**32) + np.uint32((power - 1) // (m - 1))
    return add(x, (state >> 16).astype(x.dtype))
