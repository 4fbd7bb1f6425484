source: packed.cu
reference: reference.py:scaled
cases:
  check: {n: 37}
args:
  rows: {dtype: uint8, shape: [n, 16], role: inout}
  factor: {dtype: float32, shape: n, view: {of: rows, strides: 16}}
  values: {dtype: float16, shape: [n, 3], role: inout, view: {of: rows, offset: 4, strides: [16, 2]}}
variants:
  passed__views:
    launch: &launch {kernel: scale_rows, grid: 1, block: 64, args: [n, 0, rows]}
  input_modified__padding:
    launch: {<<: *launch, args: [n, 1, rows]}
  input_modified__input_view:
    launch: {<<: *launch, args: [n, 2, rows]}
  mismatch__one_column:
    launch: {<<: *launch, args: [n, 3, rows]}
