"""The families of instructions. Each has a Python file, and may have a C++ header of the same name."""
