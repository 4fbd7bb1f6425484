"""One command across many GPUs, on Dask. docs/fleet.md is the manual, and says how the parts fit."""
