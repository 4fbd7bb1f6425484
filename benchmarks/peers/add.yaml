source: add.cu
reference: reference.py:add
cases:
  bench: {n: 16_777_216}
args:
  n: int32
  a: {dtype: float32, shape: n}
  b: {dtype: float32, shape: n}
  c: {dtype: float32, shape: n, role: out}
variants:
  add:
    defines:
      BLOCK: [64, 128, 192, 256, 320, 384, 448, 512, 576, 640, 704, 768, 832, 896, 960, 1024]
      ITEMS: [1, 2, 3, 4, 6, 8]
    launch: {kernel: add, grid: "cdiv(n, BLOCK * ITEMS)", block: BLOCK, args: [n, a, b, c]}
