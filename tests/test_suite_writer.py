"""Writing a suite's data as YAML, and the marks that are left to fill in."""

import pytest

from harness.errors import HarnessError
from harness.scaffold.writer import Mark, Noted, to_yaml
from harness.suite.document import read_document
from harness.suite.find import load_suites

SUITE = {
    "source": "scale.cu",
    "build": "cmake -B build\ncmake --build build",
    "cases": {"check": Noted([{"n": 1}, {"n": 33}], "small and awkward")},
    "args": {
        "x": {"dtype": "float32", "shape": Mark("Give the length of x.")},
        "y": {"dtype": Mark("Give the type of y."), "shape": ["n", Mark("Give the width of y.")]},
    },
    "variants": {"scale": {"launch": {"kernel": "scale<{dtype}>", "grid": "cdiv(n, 32)", "args": ["x", 1.5, True]}}},
}


def test_a_suite_is_laid_out_as_people_write_one():
    assert to_yaml(SUITE, "A draft.") == (
        "# A draft.\n"
        "source: scale.cu\n\n"
        "build: |-\n  cmake -B build\n  cmake --build build\n\n"
        "cases:\n  check: [{n: 1}, {n: 33}]  # small and awkward\n\n"
        "args:\n"
        "  x: {dtype: float32, shape: FILL_IN}  # Give the length of x.\n"
        "  y:\n"
        "    dtype: FILL_IN  # Give the type of y.\n"
        "    shape: [n, FILL_IN]  # Give the width of y.\n\n"
        "variants:\n  scale:\n"
        '    launch: {kernel: "scale<{dtype}>", grid: "cdiv(n, 32)", args: [x, 1.5, true]}\n'
    )


def test_text_stays_text(tmp_path):
    texts = ["a: b", "a #b", "*a", "&a", "!a", "- a", "[a", "a, b", "{a}", "null", "~", "<<", 'a"b', "a\\b", "f(a", "?"]
    texts += ["a\nb: c", "a\n\n  b", "a\xa0b", "a\u2028b", "a\tb", "\x1b[0m", "é😀", "%a", "@a", "|", "---", "a:"]
    path = tmp_path / "suite.yaml"
    for text in texts:
        data = {"block": Noted(text, text), "flow": [text, text], "keys": {text: {text: text}}}
        path.write_text(to_yaml(data, heading=text))
        keys = read_document(path).mapping(data)
        assert keys["block"].text() == text
        assert [item.text() for item in keys["flow"].items()] == [text, text]
        assert keys["keys"].mapping()[text].mapping()[text].text() == text


def test_loading_reports_every_mark_of_every_suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text(to_yaml(SUITE))
    (tmp_path / "b.yaml").write_text("# FILL_IN in a comment is no mark\nsource: FILL_IN\n")
    with pytest.raises(HarnessError) as raised:
        load_suites([tmp_path])
    assert str(raised.value).splitlines() == [
        "4 lines left to fill in. Replace each FILL_IN with a value:",
        "  a.yaml:11: Give the length of x.",
        "  a.yaml:13: Give the type of y.",
        "  a.yaml:14: Give the width of y.",
        "  b.yaml:2: Give source its value.",
    ]
