source: ../llmc/adamw.cuh
options: -DENABLE_FP32
reference: reference.py:adamw
cases:
  check: {n: [1, 1001]}
  bench: {n: 2**24}
args:
  w: {dtype: float32, shape: n, role: inout}
  g: {dtype: float32, shape: n}
  m: {dtype: float32, shape: n, role: inout}
  v: {dtype: float32, shape: n, role: inout, init: "uniform(0.1, 1)"}
variants:
  first_step:
    launch:
      kernel: adamw_kernel3<float, float>
      grid: cdiv(n, 512)
      block: 512
      args: [w, 0, g, m, v, n, n, n, n, 0.125, 0.75, 0.875, 0.25, 0.125, 1e-8, 0.5, 1, 0]
