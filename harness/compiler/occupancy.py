"""The share of an SM's warps that a launch can keep resident, by the arithmetic of CUDA's occupancy calculator."""

import math

from harness.compiler.binary import Kernel
from harness.compiler.overloads import launched
from harness.gpus import Gpu
from harness.suite.plan import Plan, PlannedLaunch

# Warps and blocks that an SM holds, by compute capability, where those are not 64 and 32.
_RESIDENT = {75: (32, 16), 86: (48, 16), 87: (48, 16), 88: (48, 16)} | dict.fromkeys((89, 110, 120, 121), (48, 24))


def resident_blocks(launch: PlannedLaunch, kernel: Kernel, gpu: Gpu) -> int:
    most_warps, most_blocks = _RESIDENT.get(gpu.cc, (64, 32))
    warps = -(-math.prod(launch.block) // 32)
    files = 2 if gpu.cc == 60 else 4  # a warp's registers come from one of them, in units of 256
    by_registers = 65536 // files // (256 * -(-max(kernel.registers, 1) // 8)) * files // warps
    reserved, unit = (1024, 128) if gpu.cc >= 80 else (0, 256)
    capacity = {60: 65536, 61: 98304}.get(gpu.cc, gpu.shared_per_block + reserved)
    shared = -(-(kernel.shared + launch.shared + reserved) // unit) * unit
    return min(most_blocks, most_warps // warps, by_registers, capacity // max(shared, 1))


def occupancy(plan: Plan, kernels: dict[str, Kernel], gpu: Gpu) -> float | None:
    """The lowest occupancy of any launch in the plan, or None if it has no launch."""
    resident = (
        resident_blocks(launch, kernel, gpu) * -(-math.prod(launch.block) // 32)
        for launch, kernel in launched(plan, kernels)
    )
    return min((warps / _RESIDENT.get(gpu.cc, (64, 32))[0] for warps in resident), default=None)
