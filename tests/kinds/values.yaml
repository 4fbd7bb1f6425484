source: values.cu
reference: reference.py:double
cases:
  check: {n: 1001}
args:
  n: int32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
  bits: {dtype: int64, shape: n}
  weights: {dtype: float32, shape: 4, init: ones}
  counter: {dtype: int32, shape: 1, role: scratch}
variants:
  passed__struct:
    launch: &launch
      kernel: by_struct
      grid: cdiv(n, 64)
      block: 64
      args: [&job {negate: true, factors: [9, -0.5], in: {data: x, step: 1}, spare: [{}, {step: 4}], length: n + 0, out: y}]
  passed__vectors:
    launch: {<<: *launch, kernel: by_vector, args: [1, [0, 2], {y: n}, x, y]}
  passed__constant_array:
    launch: &constant {<<: *launch, kernel: from_constant, args: [n, x, y], globals: {weights: weights}}
  passed__constant_list:
    launch: {<<: *constant, globals: {weights: [0, 0, 0, 1]}}
  passed__constant_struct:
    launch: {<<: *launch, kernel: from_struct, args: [], globals: {"settings::job": {<<: *job, factors: [2]}}}
  passed__scalar_and_pointer_variables:
    launch: {<<: *launch, kernel: from_scalars, args: [n, x], globals: {factor: 2, target: y}}
  passed__output_variable:
    launch: {<<: *launch, kernel: to_variable, args: [n, x], globals: {result: y}}
  passed__zeroed_variable:
    launch: [zero: counter, &queue {<<: *constant, kernel: from_queue, globals: {next: counter}}]
  passed__offset_and_strides:
    args: &gaps {x: {view: {offset: 4, strides: 12}}, y: {view: {offset: 20, strides: 12}}}
    launch: &strided {<<: *launch, kernel: strided, args: [n, 3, x, y]}
  passed__program:
    source: program.cu
    launch: {<<: *launch, kernel: "ops::twice<Doubling>", args: [n, x, y]}
  passed__extension:
    source: extension.cu
    launch: {<<: *launch, kernel: twice<float>, args: [n + 0, x, y]}
  mismatch__variable_not_set:
    launch: {<<: *constant, globals: {}}
  unwritten__output_variable:
    launch: {<<: *launch, kernel: to_variable, args: [n - 1, x], globals: {result: y}}
  input_modified__counts_in_a_scalar:
    launch: {<<: *queue, globals: {next: 0}}
  input_modified__writes_a_gap:
    args: *gaps
    launch: {<<: *strided, kernel: writes_a_gap}
  misaligned__offset:
    args: {x: {view: {offset: 4}}}
    launch: {<<: *launch, kernel: pairs, args: [n, x, y]}
  signature__no_such_member:
    launch: {<<: *launch, args: [{lenght: n, out: y}]}
  signature__no_such_variable:
    launch: {<<: *constant, globals: {wieghts: weights}}
  signature__member_of_another_type:
    launch: {<<: *launch, args: [{<<: *job, in: {data: bits, step: 1}}]}
  signature__struct_as_a_number:
    launch: {<<: *launch, args: [y]}
  signature__too_many_lanes:
    launch: {<<: *launch, kernel: by_vector, args: [1, [0, 2, 3], {y: n}, x, y]}
  signature__too_large_for_the_variable:
    args: {weights: {shape: 5}}
    launch: *constant
  signature__const_variable:
    launch: {<<: *constant, globals: {fixed: 3}}
