"""A change that edits the settings is held to the base's too."""

import pytest
from gate_edits import NEEDS_AMPERE, REWRITTEN, kernel, variant
from gate_support import repository

import harness as api
from harness.history.runfile import dumps

WRONG_BEFORE_HOPPER = kernel("i < n", "i < n - (__CUDA_ARCH__ < 900)")
H100, WITH_T4 = 'targets = ["H100"]\n', 'targets = ["H100", "T4"]\n'
AS_A100 = H100 + 'emulate = "A100"\n'


@pytest.mark.parametrize(
    ("settings", "before", "after", "codes", "words"),
    [
        ((H100, WITH_T4), [], [], (0, 0), "identical"),
        ((H100, WITH_T4), [NEEDS_AMPERE], [], (1, 1), "For T4"),
        ((WITH_T4, H100), [], [], (0, 0), "leaves out T4"),
        ((WITH_T4, H100), [], [NEEDS_AMPERE], (1, 3), "For T4"),
        ((WITH_T4, WITH_T4), [], [NEEDS_AMPERE, variant("where: gpu.cc >= 80")], (1, 3), "For T4"),
        ((WITH_T4, H100), [NEEDS_AMPERE], [REWRITTEN], (3, 3), "The base fails there too"),
        ((H100 + 'gpus = ["a100"]\n', H100), [], [], (0, 0), "gpus leaves out a100"),
        ((H100, AS_A100), [WRONG_BEFORE_HOPPER], [], (1, 1), "emulates A100"),
        ((AS_A100, H100), [], [WRONG_BEFORE_HOPPER], (1, 3), "Under the base's suite and settings"),
    ],
)
def test_the_head_is_held_to_the_settings_of_both_sides(tmp_path, monkeypatch, settings, before, after, codes, words):
    """`codes` are the exit codes without `accept_change`, and with it."""
    (tmp_path / "harness.toml").write_text(settings[0])
    (path,) = repository(tmp_path, {"one": (before, after)})
    (tmp_path / "harness.toml").write_text(settings[1])
    monkeypatch.chdir(tmp_path)
    held, accepted = (api.gate(path, base="HEAD", device="cpu", accept_change=each) for each in (None, "plain"))
    assert (held.exit_code, accepted.exit_code) == codes
    assert words in dumps(held)
