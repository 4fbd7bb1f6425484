source: faults.cu
reference: reference.py:double
cases:
  check: {n: 1001}
args:
  n: int32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
  scratch: {dtype: float32, shape: n, role: scratch}
variants:
  passed__right:
    launch: &launch {kernel: right, grid: "cdiv(n, 64)", block: 64, args: [n, x, y]}
  out_of_bounds__reads_before_start:
    launch: {<<: *launch, kernel: reads_before_start}
  out_of_bounds__uses_what_lies_past_the_end:
    launch: {<<: *launch, kernel: uses_what_lies_past_the_end}
  out_of_bounds__writes_before_start:
    launch: {<<: *launch, kernel: writes_before_start}
  out_of_bounds__writes_far_away:
    launch: {<<: *launch, kernel: writes_far_away}
  out_of_bounds__vector_write_without_tail:
    launch: {<<: *launch, kernel: vector_write_without_tail}
  out_of_bounds__vector_read_without_tail:
    launch: {<<: *launch, kernel: vector_read_without_tail}
  out_of_bounds__null_pointer:
    launch: {<<: *launch, kernel: null_pointer}
  out_of_bounds__shared_overrun:
    launch: {<<: *launch, kernel: shared_overrun}
  misaligned__misaligned_pair:
    launch: {<<: *launch, kernel: misaligned_pair}
  unwritten__skips_tail:
    launch: {<<: *launch, kernel: skips_tail}
  unwritten__accumulates:
    launch: {<<: *launch, kernel: accumulates}
  unwritten__maximum_with_what_was_there:
    launch: {<<: *launch, kernel: maximum_with_what_was_there}
  mismatch__every_32nd:
    launch: {<<: *launch, kernel: every_32nd}
  mismatch__trusts_shared:
    launch: {<<: *launch, kernel: trusts_shared}
  input_modified__flips_one_input_bit:
    launch: {<<: *launch, kernel: flips_one_input_bit}
  unstable__first_call_only:
    launch: {<<: *launch, kernel: first_call_only}
  race__write_after_read:
    launch: {<<: *launch, kernel: write_after_read}
  race__broadcast_without_barrier:
    launch: {<<: *launch, kernel: broadcast_without_barrier}
  race__divergent_barrier:
    launch: {<<: *launch, kernel: divergent_barrier}
  crash__asserts:
    launch: {<<: *launch, kernel: asserts}
  crash__traps:
    launch: {<<: *launch, kernel: traps}
  out_of_bounds__dynamic_shared_overrun:
    launch: {<<: *launch, kernel: dynamic_shared_overrun, shared: 4 * 63}
  unwritten__trusts_scratch:
    launch: {<<: *launch, kernel: trusts_scratch, args: [n, x, y, scratch]}
  race__adds_without_atomic:
    launch: [zero: y, {<<: *launch, kernel: adds_without_atomic, grid: 4}]
  timeout__hangs:
    timeout: 0.5
    launch: {<<: *launch, kernel: hangs}
  signature__takes_long:
    launch: {<<: *launch, kernel: takes_long}
  signature__takes_doubles:
    launch: {<<: *launch, kernel: takes_doubles}
  signature__takes_ints:
    launch: {<<: *launch, kernel: takes_ints}
  signature__too_few:
    launch: {<<: *launch, kernel: right, args: [n, y]}
  signature__swapped:
    launch: {<<: *launch, kernel: right, args: [x, n, y]}
  signature__fraction_for_int:
    launch: {<<: *launch, kernel: right, args: [n / 2, x, y]}
  compile_error__misspelt_kernel:
    launch: {<<: *launch, kernel: rihgt}
  passed__after_all_that:
    launch: {<<: *launch, kernel: right}
