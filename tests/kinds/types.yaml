source: types.cu
cases:
  check: {n: [0, 70], T: [float16, bfloat16, float64, uint8, int16, uint32, uint64]}
args:
  n: int32
  offset: {dtype: T, value: 3}
  x: {dtype: T, shape: n}
  y: {dtype: T, shape: n, role: out}
  positive: {dtype: bool, shape: n, role: out}
variants:
  passed__numpy_reference:
    reference: reference.py:affine_and_sign
    launch: &launch {kernel: "affine<{T}>", grid: 1, block: 32, args: [n, offset, x, y, positive]}
  passed__torch_reference:
    reference: with_torch.py:affine
    launch: *launch
