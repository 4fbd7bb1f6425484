import numpy as np
from numpy.typing import NDArray


def copy(x: NDArray[np.int32]) -> NDArray[np.int32]:
    return x


def settled(threads: int, b: float) -> NDArray[np.float64]:
    return np.full(threads, 8 * 2 * b)


def row_sums(x: NDArray[np.int32]) -> NDArray[np.int64]:
    sums: NDArray[np.int64] = x.sum(axis=1)
    return sums
