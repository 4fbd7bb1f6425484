source: spin.cu
reference: reference.py:spun
cases:
  bench: {nanoseconds: [2_000, 30_000, 300_000]}
args:
  nanoseconds: int32
  spun: {dtype: int32, shape: 1, role: out}
variants:
  spin:
    launch: {kernel: spin, grid: 1, block: 1, args: [nanoseconds, spun]}
