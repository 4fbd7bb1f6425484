"""The kernels that a `call` launches through Triton or CuPy, executed on the CPU device."""
