reference: with_torch.py:reference
cases:
  bench:
    - {n: 2**18, launches: 1}
    - {n: 2**22, launches: 1}
    - {n: 2**26, launches: [1, 16]}
args:
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  torch: {call: with_torch.py:scale}
  cupy: {call: with_cupy.py:scale}
  triton: {call: with_triton.py:scale}
