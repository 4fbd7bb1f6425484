"""The stand-in for CUDA's runtime, which executes or traces a launcher. Its C++ half is in compiler/launcher."""
