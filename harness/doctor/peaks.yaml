source: peaks.cu
cases:
  bench: {steps: 4096}
let:
  n: 2**27 if gpu.l2_bytes > 2**25 else 2**25   # far beyond the cache, and within a small GPU's memory
  threads: 8192 * gpu.sm_count
variants:
  bytes:
    reference: reference.py:copy
    args:
      x: {dtype: int32, shape: n, init: "randint(-2**31, 2**31)"}
      y: {dtype: int32, shape: n, role: out}
    cost: {bytes: 8 * n}
    launch: {kernel: copy, grid: n // 1024, block: 256, args: [x, y]}
  flops:
    reference: reference.py:settled
    params: {dtype: [float32, float64]}
    args:
      b: {dtype: dtype, value: 1.25}
      y: {dtype: dtype, shape: threads, role: out}
    cost: {flops: 16 * steps * threads}
    launch: {kernel: "multiply_add<{dtype}>", grid: threads // 256, block: 256, args: [steps, 0.5, b, y]}
