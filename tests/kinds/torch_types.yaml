source: torch_types.cu
reference: reference.py:double
cases:
  check: {m: 3, n: 70, dtype: float16}
args:
  x: {dtype: dtype, shape: [m, n]}
  y: {dtype: dtype, shape: [m, n], role: out}
variants:
  passed__accessors:
    launch: &launch {kernel: "rows<{dtype}>", grid: m, block: 32, args: [x, y, 2]}
  passed__transposed_view:
    args: {x: {view: {offset: 2, strides: [2, 4 * m]}}}
    launch: *launch
  passed__atomics_and_an_accessor_in_a_struct:
    launch: [zero: y, {kernel: adds, grid: 1, block: 64, args: [{n: m * n, x: x}, y]}]
  signature__another_rank:
    args: {x: {shape: m * n}}
    launch: *launch
  signature__another_dtype:
    args: {x: {dtype: int16, shape: [m, n]}}
    launch: *launch
