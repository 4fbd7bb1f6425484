"""Check and time CUDA kernels on every GPU that matters.

The command line, the suite format and the stored formats are the stable interface. The submodules are internal.
"""

__version__ = "0.1.0"
