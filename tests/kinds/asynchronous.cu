// Asynchronous copies in inline PTX. Each wrong kernel is a right one with a flaw.
#include "tiles.cuh"

enum Flaw { NONE, NO_WAIT, TOO_FEW_GROUPS, NO_BARRIER, EARLY_REUSE, TOO_FEW_BYTES, TOO_MANY_BYTES };

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <int flaw> __global__ void with_groups(const float* x, float* y) {
  __shared__ float stages[2][TILE];
  auto fetch = [&](int tile) {
    // Past the last tile it fills the stage with zeros, and reads nothing.
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2; cp.async.commit_group;" ::
                     "r"(shared(&stages[tile % 2][threadIdx.x])),
                     "l"(x + start_of(tile) + threadIdx.x), "r"(tile < TILES ? 4 : 0) : "memory");
  };
  fetch(0);
  for (int tile = 0; tile < TILES; ++tile) {
    fetch(tile + 1);
    if (flaw != NO_WAIT) asm volatile("cp.async.wait_group %0;" ::"n"(flaw == TOO_FEW_GROUPS ? 2 : 1) : "memory");
    if (flaw != NO_BARRIER) __syncthreads();
    use(stages[tile % 2], y + start_of(tile));
    if (flaw != EARLY_REUSE) __syncthreads();
  }
}

#if __CUDA_ARCH__ >= 900
struct Mbarrier {
  unsigned long long state;

  __device__ void init(int count) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;" ::"r"(shared(this)), "r"(count) : "memory");
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(this)), "r"(bytes) : "memory");
  }
  __device__ void arrive_in_block(int rank) {
    asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::
                     "r"(shared(this)), "r"(rank) : "memory");
  }
  __device__ void copy(float* to, const float* from, int bytes) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
                     "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(this)) : "memory");
  }
  __device__ void copy_to_both_blocks(float* to, const float* from, int bytes) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;" ::
                     "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(this)), "h"(short(3)) : "memory");
  }
  // It gives up in the end, so that the wrong kernels do not hang a GPU.
  __device__ void wait(int parity) {
    for (int tries = 0, done = 0; tries < 100000 && !done; ++tries)
      asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                   : "=r"(done) : "r"(shared(this)), "r"(parity) : "memory");
  }
};

// Two blocks share each pair of tiles. A producer in each sends one tile to both, and each doubles the other's.
__global__ void with_multicast(const float* x, float* y) {
  __shared__ alignas(16) float stages[2][2][TILE];
  __shared__ Mbarrier full[2], empty[2];
  const int rank = blockIdx.x % 2;
  if (threadIdx.x < 2) full[threadIdx.x].init(1), empty[threadIdx.x].init(2 * TILE / 32);
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  for (int tile = 0; tile < TILES; ++tile) {
    const int stage = tile % 2, parity = tile / 2 % 2;
    if (threadIdx.x == TILE) {
      empty[stage].wait(parity ^ 1);
      full[stage].arrive_and_expect(2 * BYTES);
      full[stage].copy_to_both_blocks(stages[stage][rank], x + start_of(tile), BYTES);
    } else if (threadIdx.x < TILE) {
      full[stage].wait(parity);
      use(stages[stage][1 - rank], y + start_of(rank ? tile - TILES : tile + TILES));
      __syncwarp();
      if (threadIdx.x % 32 < 2) empty[stage].arrive_in_block(threadIdx.x % 32);
    }
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

template <int flaw> __global__ void with_bulk_store(const float* x, float* y) {
  __shared__ alignas(16) float in[TILE], out[TILE];
  __shared__ Mbarrier full;
  if (threadIdx.x == 0) full.init(1);
  for (int tile = 0; tile < TILES; ++tile) {
    if (threadIdx.x == 0) full.arrive_and_expect(BYTES), full.copy(in, x + start_of(tile), BYTES);
    if (flaw != EARLY_REUSE) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncthreads();
    if (flaw != NO_WAIT || threadIdx.x == 0) full.wait(tile % 2);
    use(in, out);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0)
      asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::
                       "l"(y + start_of(tile)), "r"(shared(out)), "n"(BYTES) : "memory");
  }
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// Each tile comes in two halves, and has an mbarrier of its own.
template <int flaw> __global__ void with_counted_bytes(const float* x, float* y) {
  __shared__ alignas(16) float stages[TILES][TILE];
  __shared__ Mbarrier full[TILES];
  if (const int tile = threadIdx.x; tile < TILES) {
    full[tile].init(1);
    full[tile].arrive_and_expect(flaw == TOO_FEW_BYTES ? BYTES / 2 : flaw == TOO_MANY_BYTES ? 2 * BYTES : BYTES);
    for (int i = 0; i < TILE; i += TILE / 2) full[tile].copy(&stages[tile][i], x + start_of(tile) + i, BYTES / 2);
  }
  __syncthreads();
  for (int tile = 0; tile < TILES; ++tile) full[tile].wait(0), use(stages[tile], y + start_of(tile));
}
#endif
