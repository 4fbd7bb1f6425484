"""The tutorial works as it is written, and the pages on suites name the keys that there are."""

import re
import subprocess
import sys

import jsonschema
import pytest
import yaml
from support import ENVIRONMENT, ROOT

from harness.suite.args import ARG_KEYS
from harness.suite.load import SUITE_KEYS, VARIANT_KEYS
from harness.suite.schema import suite_schema
from harness.suite.steps import LAUNCH_KEYS

BLOCKS = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.M | re.S)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def test_the_tutorial_prints_what_it_shows(tmp_path):
    (tmp_path / "harness.toml").write_text('targets = ["H100"]\n')
    alias = f'harness() {{ [ "$1" = run ] && set -- "$@" --device cpu; "{sys.executable}" -m harness "$@"; }}\n'
    commands = 0
    for name, language, text in BLOCKS.findall(page("tutorial")):
        if language != "console":
            (tmp_path / name).write_text(text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.M):
            done = subprocess.run(
                ["sh", "-c", alias + command], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
            )
            assert all(line in done.stdout for line in shown.splitlines()), done.stdout + done.stderr
            commands += 1
    assert commands == 5


def test_the_reference_has_every_key():
    assert (
        not {*SUITE_KEYS, *VARIANT_KEYS, *ARG_KEYS, *LAUNCH_KEYS}
        - set(re.findall(r"`(\w+)`", page("suites")))
        - {"cases", "variants"}
    )


@pytest.mark.parametrize("text", [text for _, language, text in BLOCKS.findall(page("recipes")) if language == "yaml"])
def test_a_recipe_uses_the_keys_rightly(text):
    recipe = yaml.safe_load(text)
    variant = {"launch": recipe.pop("launch")} if "launch" in recipe else {"call": "calls.py:any"}
    jsonschema.validate({"cases": {}, "variants": {"any": variant}} | recipe, suite_schema())
