"""The only code that touches a GPU, and the CPU that stands in for one, behind one protocol."""
