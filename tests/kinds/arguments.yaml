source: arguments.cu
reference: reference.py:double
cases:
  check: {n: 1001}
args:
  n: int32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
  two: {dtype: float32, value: 2}
variants:
  passed__default_initialisers:
    launch: &launch {kernel: defaults, grid: "cdiv(n, 64)", block: 64, args: [{n: n}, x, y]}
  passed__constructors:
    launch: {<<: *launch, kernel: built, args: [{n: n}, x, y]}
  passed__array_in_a_struct:
    launch: {<<: *launch, kernel: table, args: [{n: n, cells: x}, y]}
  passed__overloads_by_count:
    launch:
      - {<<: *launch, kernel: "ops::twice", args: [{n: n}, y, 1]}
      - {<<: *launch, kernel: "ops::twice", args: [n, x, y]}
  passed__overloaded_template:
    launch: {<<: *launch, kernel: scale<float>, args: [n, two, x, y]}
