import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def gelu(x: Floats) -> Floats:
    y: Floats = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return y


def layernorm(x: Floats, weight: Floats, bias: Floats) -> dict[str, Floats]:
    mean, rstd = x.mean(axis=1), (x.var(axis=1) + 1e-5) ** -0.5
    return {"y": (x - mean[:, None]) * rstd[:, None] * weight + bias, "mean": mean, "rstd": rstd}


def adamw(w: Floats, g: Floats, m: Floats, v: Floats) -> dict[str, Floats]:
    m, v = 0.75 * m + 0.25 * g, 0.875 * v + 0.125 * g * g
    return {"w": w - 0.125 * (m / 0.25 / (np.sqrt(v / 0.125) + 1e-8) + 0.5 * w), "m": m, "v": v}
