"""Kinds of files, by the ends of their names."""

CUDA_SUFFIXES = (".cu", ".cuh")
C_SUFFIXES = (*CUDA_SUFFIXES, ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".c", ".cc", ".cpp", ".cxx")
DOCUMENTATION_SUFFIXES = (".md", ".rst", ".adoc", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".cff")
