"""`harness capture`: run a program, and write a suite from its calls of one operator."""
