// Kernels like those of kernels.cu that need the toolkit's headers, which take long to compile.
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cuda/atomic>

#include "kernel.cuh"

template <cuda::memory_order ORDER, int STEP> __device__ void chain(const float* x, float* y, int* flags, float* spare) {
    using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
    spare[I] = x[I];
    Flag(flags[I]).store(1, ORDER);
    int other = (I + 64 * STEP) % 256;
    while (!Flag(flags[other]).load(cuda::memory_order_acquire)) continue;
    y[other] = 2 * spare[other];
}
KERNEL(passed__waits_for_a_later_block) { chain<cuda::memory_order_release, 1>(x, y, flags, spare); }
KERNEL(passed__waits_for_an_earlier_block) { chain<cuda::memory_order_release, 3>(x, y, flags, spare); }
KERNEL(race__relaxed_flag) { chain<cuda::memory_order_relaxed, 1>(x, y, flags, spare); }

KERNEL(race__storage_of_cub_used_twice) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    spare[I] = Reduce(storage).Sum(x[I]);
    spare[I] += Reduce(storage).Sum(x[I] * x[I]);
    y[I] = 2 * x[I];
}

template <bool WAITS> __device__ void swap_in_cluster(const float* x, float* y) {
    __shared__ float tile[64];
    auto cluster = cooperative_groups::this_cluster();
    tile[T] = x[I];
    cluster.sync();
    y[I ^ 64] = 2 * cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[T];
    if (WAITS) cluster.sync();
}
#undef KERNEL
#define KERNEL(name) template <int> __global__ void __cluster_dims__(2) name(const float* x, float* y, int* flags, float* spare)
KERNEL(passed__cluster) { swap_in_cluster<true>(x, y); }
KERNEL(race__shared_memory_of_a_block_that_has_exited) { swap_in_cluster<false>(x, y); }
