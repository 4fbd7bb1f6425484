"""`harness schema`."""

import json


def schema() -> None:
    """Print the JSON Schema of suite files, for editors."""
    from harness.suite.schema import suite_schema

    print(json.dumps(suite_schema(), indent=2))
