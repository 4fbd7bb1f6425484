"""Check and time CUDA kernels on every GPU that matters.

The command line, the suite format, the stored formats and the names below are the stable interface. The submodules
are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import (
        CellResult,
        Comparison,
        HarnessError,
        Measurement,
        Mismatch,
        Run,
        Suite,
        bench,
        compare,
        gate,
        load_results,
        load_suite,
        run,
    )

__version__ = "0.1.0"
__all__ = [
    "CellResult",
    "Comparison",
    "HarnessError",
    "Measurement",
    "Mismatch",
    "Run",
    "Suite",
    "bench",
    "compare",
    "gate",
    "load_results",
    "load_suite",
    "run",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The API is loaded on first use, because every command and every worker imports this package."""
        if name in __all__:
            return getattr(importlib.import_module("harness.api"), name)
        raise AttributeError(f"module 'harness' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
