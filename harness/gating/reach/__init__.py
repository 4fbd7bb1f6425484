"""Which files the cells reach: those that the base lacks, and the changed code that no suite runs."""
