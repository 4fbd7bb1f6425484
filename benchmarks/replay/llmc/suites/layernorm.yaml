source: ../llmc/layernorm.cuh
options: -DENABLE_FP32
reference: reference.py:layernorm
cases:
  check: {rows: [1, 19], width: [33, 768]}
  bench: {rows: 8192, width: 768}
args:
  x: {dtype: float32, shape: [rows, width]}
  weight: {dtype: float32, shape: width}
  bias: {dtype: float32, shape: width}
  y: {dtype: float32, shape: [rows, width], role: out}
  mean: {dtype: float32, shape: rows, role: out}
  rstd: {dtype: float32, shape: rows, role: out}
variants:
  forward:
    launch:
      kernel: layernorm_forward_kernel3
      grid: cdiv(rows, 8)
      block: 256
      args: [y, mean, rstd, x, weight, bias, rows, width]
