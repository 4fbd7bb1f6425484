"""`harness init`: from a project's launchers, bindings and build to its first suites."""
