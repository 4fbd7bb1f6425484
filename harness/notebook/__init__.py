"""Timing Python functions in the caller's own process, with no suite."""
