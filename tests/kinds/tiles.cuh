// For kernels that double x a tile at a time, by way of shared memory.
constexpr int TILE = 64, TILES = 6, BYTES = TILE * sizeof(float);

__device__ int start_of(int tile) { return (blockIdx.x * TILES + tile) * TILE; }

// A thread doubles an element that another has copied.
__device__ void use(const float* stage, float* y) {
  const int i = TILE - 1 - threadIdx.x;
  y[i] = 2 * stage[i];
}
