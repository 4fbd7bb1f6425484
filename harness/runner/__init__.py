"""A run from end to end: the worker process, its supervisor, and the order of work."""
