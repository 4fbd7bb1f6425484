source: churn.cu
reference: reference.py:churn
cases:
  bench: {n: 131_072, rounds: [1, 3_500, 37_000]}
args:
  n: int32
  rounds: int32
  multiplier: {dtype: int32, value: 1_664_525}
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  churn:
    params: {shift: [0]}
    launch: {kernel: churn, grid: "cdiv(n, 256)", block: 256, args: [n, rounds, multiplier, shift, x, y]}
