"""`host:`. A source is compiled whole into two libraries: one for CUDA's runtime, and one with a stand-in for it."""
