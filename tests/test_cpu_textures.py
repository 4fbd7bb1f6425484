"""Textures and surfaces give on the CPU device what they gave on a real GPU, and their faults are found."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ptx_probes import RECORDED, aligned, load_ptx, run_with
from ptx_probes._texture_cases import (
    LINEAR,
    Case,
    cases,
    creations,
    fetch,
    module_of,
    operands,
    place,
    texture_of,
)

from harness.device.protocol import Span
from harness.errors import Place
from harness.results import CellError, Reason
from harness.suite.plan import PlannedLaunch
