"""Run files, the immutable records in `results/`, and the asv database that is derived from them."""
