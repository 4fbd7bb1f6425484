"""The code that another target GPU gets is executed too."""

import pytest
from support import KERNEL, SUITE, run, write_suite

WITH_FACTOR = KERNEL.replace("2 *", "FACTOR *")
BRANCHING = "#if __CUDA_ARCH__ < 800\n#define FACTOR %s\n#else\n#define FACTOR 2\n#endif\n" + WITH_FACTOR
ONE_CASE = SUITE.replace("[1, 100]", "100")


def test_a_wrong_branch_for_an_old_gpu_fails_and_names_it(tmp_path):
    done = run(write_suite(tmp_path, ONE_CASE, BRANCHING % 3), targets="T4,A100,H100")
    assert (done.code, done.results()) == (1, {"mismatch"})
    assert done.cells[0]["message"].startswith("For T4, on the CPU device: y differs")
    assert [fit["reason"] for fit in done.json["targets"]] == ["mismatch", None, None]


@pytest.mark.parametrize(("factor", "where"), [(2, "true"), (3, "gpu.cc >= 80")])
def test_a_branch_that_is_right_or_excluded_passes(tmp_path, factor, where):
    suite = write_suite(tmp_path, f"{ONE_CASE}    where: {where}\n", BRANCHING % factor)
    assert run(suite, targets="T4,H100").code == 0


def test_a_gpu_runs_the_default_targets_code_unless_told_not_to(tmp_path, fake_gpu):
    suite = write_suite(tmp_path, ONE_CASE, BRANCHING % 3)
    done = run(suite, device="cuda", env=fake_gpu.env)
    assert (done.code, done.results(), done.cells[0]["cpu_checked"]) == (1, {"mismatch"}, True)
    assert run(suite, "--only-gpu", device="cuda", env=fake_gpu.env).code == 0


def test_a_variant_for_another_gpu_alone_is_executed(tmp_path):
    old = "  old: {where: gpu.cc < 80, defines: {FACTOR: 3}, launch: *launch}\n"
    kernel = "#ifndef FACTOR\n#define FACTOR 2\n#endif\n" + WITH_FACTOR
    done = run(write_suite(tmp_path, ONE_CASE + old, kernel), targets="T4,H100")
    assert (done.code, done.results()) == (1, {"passed"})
    assert "ON T4: suite/old FACTOR=3 n=100: mismatch" in done.output, done.output


def test_other_code_that_cannot_be_executed_is_no_answer(tmp_path):
    done = run(write_suite(tmp_path, ONE_CASE, BRANCHING % "texCubemap<float>(n, 0, 0, 1)"), targets="T4,H100")
    assert done.code == 3
    assert "has other code for T4, which was not executed" in done.json["gaps"][0]
