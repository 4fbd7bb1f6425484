"""Comparing the kernels of two commits: `gate`, `bisect` and `run --commits`."""
