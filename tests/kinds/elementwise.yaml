source: elementwise.cu
cases:
  check: {n: [1, 3001]}
let: {T: float32}
args:
  n: int32
  x: {dtype: T, shape: n}
  y: {dtype: T, shape: n, role: out}
variants:
  passed__gelu:
    reference: reference.py:gelu
    defines: {EXPRESSION: "0.5f * v * (1 + tanhf(0.79788456f * (v + 0.044715f * v * v * v)))"}
    args: {x: {init: "normal(-2, 2)"}}
    launch: &launch {kernel: "apply<{T}>", grid: "cdiv(n, 256)", block: 256, args: [n, x, y]}
  mismatch__gelu_with_short_constant:
    reference: reference.py:gelu
    defines: {EXPRESSION: "0.5f * v * (1 + tanhf(0.7979f * (v + 0.044715f * v * v * v)))"}
    where: n > 1
    launch: *launch
  passed__log1p:
    reference: reference.py:log1p
    defines: {EXPRESSION: "log1pf(v)"}
    args: {x: {init: "uniform(0, 1e-4)"}}
    launch: *launch
  mismatch__log_of_one_plus:
    reference: reference.py:log1p
    defines: {EXPRESSION: "logf(1 + v)"}
    args: {x: {init: "uniform(0, 1e-4)"}}
    launch: *launch
  passed__nan_and_infinity_in_place:
    reference: reference.py:log
    defines: {EXPRESSION: "logf(v)"}
    inputs: reference.py:with_zeros
    launch: *launch
  mismatch__number_for_nan:
    reference: reference.py:log
    defines: {EXPRESSION: "logf(fabsf(v))"}
    where: n > 1
    launch: *launch
  mismatch__number_for_infinity:
    reference: reference.py:log
    defines: {EXPRESSION: "v == 0 ? -3e38f : logf(v)"}
    inputs: reference.py:with_zeros
    launch: *launch
  passed__overflow:
    reference: reference.py:exp
    defines: {EXPRESSION: "expf(v)"}
    args: {x: {init: "normal(0, 80)"}}
    launch: *launch
  passed__on_the_steps:
    reference: reference.py:floor
    defines: {EXPRESSION: "floorf(v)"}
    args: {x: {init: "randint(1, 50)"}}
    launch: *launch
  mismatch__just_off_the_steps:
    reference: reference.py:floor
    defines: {EXPRESSION: "floorf(v) + 0.01f"}
    args: {x: {init: "randint(1, 50)"}}
    launch: *launch
  passed__half_arithmetic:
    reference: reference.py:affine
    defines: {EXPRESSION: "__hadd(__hmul(v, T(3)), T(1))"}
    let: {T: float16}
    launch: *launch
  passed__int64:
    reference: reference.py:affine
    defines: {EXPRESSION: "3 * v + 1"}
    let: {T: int64}
    args: {x: {init: "randint(2**59, 2**60)"}}
    launch: *launch
  mismatch__int64_off_by_one:
    reference: reference.py:affine
    defines: {EXPRESSION: "3 * v"}
    let: {T: int64}
    args: {x: {init: "randint(2**59, 2**60)"}}
    tolerance: {rtol: 1e-3}
    launch: *launch
  passed__int8:
    reference: reference.py:affine
    defines: {EXPRESSION: "3 * v + 1"}
    let: {T: int8}
    args: {x: {init: "randint(-40, 40)"}}
    launch: *launch
  passed__reference_changes_its_argument:
    reference: reference.py:changes_its_argument
    defines: {EXPRESSION: "2 * v"}
    launch: *launch
  passed__own_tolerance:
    reference: reference.py:double
    defines: {EXPRESSION: "2.001f * v"}
    tolerance: {rtol: 1e-3}
    launch: *launch
  mismatch__own_tolerance:
    reference: reference.py:double
    defines: {EXPRESSION: "2.01f * v"}
    tolerance: {rtol: 1e-3}
    launch: *launch
  mismatch__flushes_subnormals:
    reference: reference.py:double
    defines: {EXPRESSION: "fabsf(v) < 1.2e-38f ? 0 : 2 * v"}
    args: {x: {init: "normal(0, 1e-39)"}}
    launch: *launch
