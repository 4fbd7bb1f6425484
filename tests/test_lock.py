"""Turns on a GPU. The lock knows nothing of CUDA, so this needs none."""

import threading

import pytest

from harness.device.cuda.lock import GpuLock


@pytest.mark.parametrize(
    ("first", "second", "gpu", "waits"),
    [
        (True, True, "a", True),
        (True, False, "a", True),
        (False, True, "a", True),
        (False, False, "a", False),
        (True, True, "b", False),
    ],
)
def test_only_checks_share_a_gpu(tmp_path, monkeypatch, first, second, gpu, waits):
    monkeypatch.setenv("HARNESS_LOCK_DIR", str(tmp_path))
    events, decided = [], threading.Event()

    def note(event):
        events.append(event)
        decided.set()

    def other():
        with GpuLock(gpu, lambda: note("waits")).held(alone=second):
            note("enters")

    with GpuLock("a", pytest.fail).held(alone=first):
        (thread := threading.Thread(target=other)).start()
        assert decided.wait(10)
        events.append("leaves")
    thread.join()
    assert events == (["waits", "leaves", "enters"] if waits else ["enters", "leaves"])


def test_a_lock_that_cannot_be_made_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_LOCK_DIR", str(tmp_path / "absent"))
    with (lock := GpuLock("a", pytest.fail)).held(alone=True):
        assert "HARNESS_LOCK_DIR" in lock.trouble
