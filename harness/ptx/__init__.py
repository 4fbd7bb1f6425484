"""PTX to C++, for the CPU device. docs/engine.md says how the parts fit, and how to add an instruction."""
