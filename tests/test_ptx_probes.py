"""Each instruction form gives on the CPU device what it gave on a real GPU."""

import json

import numpy as np
import pytest
from ptx_probes import RECORDED, families, load_on_cpu, probes_of, run_on_cpu

from harness.results import CellError


def recorded(family):
    with np.load(RECORDED / f"{family}.npz") as file:
        sizes = json.loads(file["sizes"].item())
        return dict(zip(sizes, np.split(file["outputs"], np.cumsum(list(sizes.values()))), strict=False))


@pytest.mark.parametrize("family", families())
def test_every_probe_gives_what_a_gpu_gave(family):
    probes, on_gpu = probes_of(family), recorded(family)
    assert [probe.name for probe in probes if probe.key not in on_gpu] == [], "Record them: see ptx_probes"
    program, wrong = load_on_cpu(probes), []
    for probe in probes:
        try:
            probe.compare(run_on_cpu(probe, program), on_gpu[probe.key])
        except (AssertionError, CellError) as error:
            wrong.append(f"{probe.name}: {error}")
    assert not wrong, f"{len(wrong)} of {len(probes)} differ:\n" + "\n".join(wrong)
