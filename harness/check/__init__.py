"""Whether a cell is right: inputs, references, tolerances, poison and guards. Runs in the worker."""
