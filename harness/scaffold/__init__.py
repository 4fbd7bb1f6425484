"""Writing suites for the user: from the project's code, or from the calls that a program makes."""
