source: numerics.cu
reference: reference.py:dot
cases:
  check:
    - {rows: 1, n: 3000, data: "normal(0, 1)"}
    - {rows: 40, n: [5, 3000], data: ["normal(0, 1)", "uniform(0, 1)"]}
let: {T: float32, Out: T}
args:
  n: int32
  a: {dtype: T, shape: [rows, n], init: data}
  b: {dtype: T, shape: [rows, n], init: data}
  y: {dtype: Out, shape: rows, role: out}
variants:
  passed__forward:
    launch: &launch {kernel: "dot<FORWARD, {T}, {Out}>", grid: rows, block: 1, args: [n, a, b, y]}
  passed__backward:
    launch: {<<: *launch, kernel: "dot<BACKWARD, {T}, {Out}>"}
  passed__kahan:
    launch: {<<: *launch, kernel: "dot<KAHAN, {T}, {Out}>"}
  passed__negative_terms_first:
    where: rows < 40 or n == 5
    launch: {<<: *launch, kernel: "dot<BY_SIGN, {T}, {Out}>"}
  mismatch__dropped_term:
    launch: {<<: *launch, kernel: "dot<DROPS_LAST, {T}, {Out}>"}
  mismatch__tf32:
    launch: {<<: *launch, kernel: "dot<TF32, {T}, {Out}>"}
  mismatch__half_operands:
    launch: {<<: *launch, kernel: "dot<HALF_OPERANDS, {T}, {Out}>"}
  passed__declared_tf32:
    precision: tf32
    launch: {<<: *launch, kernel: "dot<TF32, {T}, {Out}>"}
  passed__declared_half:
    precision: float16
    launch: {<<: *launch, kernel: "dot<HALF_OPERANDS, {T}, {Out}>"}
  passed__declared_half_accumulator:
    precision: float16
    where: "'normal' in data"
    launch: {<<: *launch, kernel: "dot<HALF_ACCUMULATOR, {T}, {Out}>"}
  mismatch__half_accumulator:
    precision: float16
    accumulate: float32
    where: n > 5
    launch: {<<: *launch, kernel: "dot<HALF_ACCUMULATOR, {T}, {Out}>"}
  passed__half_data:
    let: {T: float16}
    launch: {<<: *launch, kernel: "dot<FORWARD, {T}, {Out}>"}
  passed__bfloat16_data:
    let: {T: bfloat16}
    launch: {<<: *launch, kernel: "dot<FORWARD, {T}, {Out}>"}
  mismatch__half_data_dropped_term:
    let: {T: float16}
    where: "rows > 1 and 'normal' in data"
    launch: {<<: *launch, kernel: "dot<DROPS_LAST, {T}, {Out}>"}
  mismatch__half_data_half_accumulator:
    let: {T: float16}
    where: rows > 1 and n > 5
    launch: {<<: *launch, kernel: "dot<HALF_ACCUMULATOR, {T}, {Out}>"}
  passed__float64:
    let: {T: float64}
    launch: {<<: *launch, kernel: "dot64<double>"}
  mismatch__float32_sum_of_float64:
    let: {T: float64}
    launch: {<<: *launch, kernel: "dot64<float>"}
  passed__two_pass_variance:
    reference: reference.py:variance
    args: {a: {init: "normal(1000, 1)"}}
    launch: {<<: *launch, kernel: "variance<true>", args: [n, a, y]}
  mismatch__one_pass_variance:
    reference: reference.py:variance
    args: {a: {init: "normal(1000, 1)"}}
    launch: {<<: *launch, kernel: "variance<false>", args: [n, a, y]}
  mismatch__one_pass_like_its_reference:
    reference: reference.py:unstable_variance
    args: {a: {init: "normal(1000, 1)"}}
    launch: {<<: *launch, kernel: "variance<false>", args: [n, a, y]}
  passed__shifted_log_sum_exp:
    reference: reference.py:log_sum_exp
    args: {a: {init: "normal(100, 5)"}}
    launch: {<<: *launch, kernel: "log_sum_exp<true>", args: [n, a, y]}
  mismatch__unshifted_log_sum_exp:
    reference: reference.py:log_sum_exp
    args: {a: {init: "normal(100, 5)"}}
    launch: {<<: *launch, kernel: "log_sum_exp<false>", args: [n, a, y]}
  passed__ragged_rows:
    reference: reference.py:ragged_sum
    launch: {<<: *launch, kernel: "ragged_sum", args: [n, a, y]}
  passed__ragged_rows_of_tiny_terms:
    reference: reference.py:ragged_sum
    inputs: reference.py:one_large_term_first
    launch: {<<: *launch, kernel: "ragged_sum", args: [n, a, y]}
