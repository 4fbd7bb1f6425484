"""`harness schema`."""

import json

import jsonschema
import pytest
import yaml
from support import ROOT, SUITE, harness

from harness.suite.schema import suite_schema


def test_the_schema_takes_every_suite_of_the_project():
    schema = json.loads(harness("schema").output)
    jsonschema.Draft7Validator.check_schema(schema)
    paths = [path for folder in ("suites", "tests", "benchmarks") for path in (ROOT / folder).rglob("*.yaml")]
    assert len(paths) > 30
    for text in [*(path.read_text() for path in paths), SUITE.replace("shape: n}", "shape: max(n, 1)}")]:
        jsonschema.Draft7Validator(schema).validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("old", "new"),
    [("cases:", "casse:"), ("role: out", "role: output"), ("shape: n}", "shap: n}"), ("      block: 64\n", "")],
)
def test_the_schema_refuses_a_slip(old, new):
    assert not jsonschema.Draft7Validator(suite_schema()).is_valid(yaml.safe_load(SUITE.replace(old, new)))
