# A CUDA kernel, a Triton kernel and torch side by side. Run it with: harness run softmax
source: ../../kernels/softmax/rows.cu
reference: ../../kernels/softmax/reference.py:softmax

cases:
  check:
    - {rows: 1, cols: 1}
    - {rows: 5, cols: 1001}
  bench: {rows: 4096, cols: 4096}

args:
  x: {dtype: float32, shape: [rows, cols], init: "normal(0, 3)"}
  y: {dtype: float32, shape: [rows, cols], role: out}

cost: {bytes: 8 * rows * cols}

variants:
  torch: {call: "../../kernels/softmax/reference.py:softmax", gate: false}
  triton:
    params: {warps: 8}
    call: ../../kernels/softmax/with_triton.py:softmax
  cuda:
    params: {block: [256, 512]}
    launch: {kernel: softmax, grid: rows, block: block, args: [cols, x, y]}
