"""From source to binary: NVRTC for GPUs, the host compiler for the CPU device, and the cache of both."""
