// The CUDA guide's ways to copy asynchronously. Each block takes one, as these headers are slow to compile.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "tiles.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;

__device__ void with_cooperative_groups(const float* x, float* y) {
  __shared__ float stages[2][TILE];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, stages[0], x + start_of(0), BYTES);
  for (int tile = 0; tile < TILES; ++tile) {
    if (tile + 1 < TILES) {
      cg::memcpy_async(block, stages[(tile + 1) % 2], x + start_of(tile + 1), BYTES);
      cg::wait_prior<1>(block);
    } else {
      cg::wait(block);
    }
    use(stages[tile % 2], y + start_of(tile));
    block.sync();
  }
}

// With an alignment of 16, sm_90 makes one bulk copy of it.
template <int alignment> __device__ void with_barrier(const float* x, float* y) {
  __shared__ alignas(16) float stage[TILE];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, TILE);
  block.sync();
  for (int tile = 0; tile < TILES; ++tile) {
    cuda::memcpy_async(block, stage, x + start_of(tile), cuda::aligned_size_t<alignment>(BYTES), barrier);
    barrier.arrive_and_wait();
    use(stage, y + start_of(tile));
    barrier.wait(barrier.arrive());
  }
}

// The first warp consumes, and the second produces.
__device__ void with_pipeline(const float* x, float* y) {
  __shared__ float stages[2][TILE];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto role = threadIdx.x < 32 ? cuda::pipeline_role::consumer : cuda::pipeline_role::producer;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, role);
  for (int tile = 0, i = threadIdx.x % 32 * 2; tile < TILES; ++tile) {
    if (role == cuda::pipeline_role::producer) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[tile % 2][i], x + start_of(tile) + i, 2 * sizeof(float), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      for (int j = threadIdx.x; j < TILE; j += 32) y[start_of(tile) + j] = 2 * stages[tile % 2][j];
      pipeline.consumer_release();
    }
  }
}

__global__ void with_libraries(const float* x, float* y) {
  if (blockIdx.x == 0) with_cooperative_groups(x, y);
  if (blockIdx.x == 1) with_barrier<4>(x, y);
  if (blockIdx.x == 2) with_barrier<16>(x, y);
  if (blockIdx.x == 3) with_pipeline(x, y);
}
