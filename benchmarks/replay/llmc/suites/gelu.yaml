source: ../llmc/gelu.cuh
options: -DENABLE_FP32
reference: reference.py:gelu
tolerance: {rtol: 1e-5, atol: 1e-6}   # 1 + tanh cancels where x is negative
cases:
  check: {n: [2048, 6144]}
  bench: {n: 2**24}
args:
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  forward:
    launch: {kernel: gelu_forward_kernel2, grid: n // 2048, block: 512, args: [y, x]}
