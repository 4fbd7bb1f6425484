"""Which files the cells reach: those that the base lacks, and the changed kernels that have no suite."""
