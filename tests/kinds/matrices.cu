// c = a b', on tensor cores. a is 64 by 64, b is 32 by 64, and a block has four warps, each with 16 rows of c.
#include <cuda_fp16.h>
#include <mma.h>

constexpr int M = 64, N = 32, K = 64;

// Each kernel takes one of these, so that one compilation serves all variants.
enum Flaw {
    NONE,
    NO_BARRIER,
    SWAPPED_REGISTERS,
    LANE_HAS_RETURNED,
    ROWS_PAST_THE_END,
    ODD_STRIDE,
    ADDRESS_BY_LANE,
    NO_SWIZZLE,
    NO_COMMIT,
    WAITS_FOR_TOO_FEW,
    REUSES_TILE_EARLY,
};

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Copies rows in pieces of 16 bytes. A swizzled tile has them in another order in each of eight rows.
__device__ void stage(half* tile, const half* rows, int count, bool swizzled) {
    for (int piece = threadIdx.x; piece < count * K / 8; piece += blockDim.x)
        ((uint4*)tile)[swizzled ? piece ^ (piece / 8 % 8) : piece] = ((const uint4*)rows)[piece];
}

// Four accumulators of a lane, which belong to a tile of 16 by 8.
__device__ void store_tile(float* c, int column, const float* d) {
    const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    for (int i = 0; i < 4; ++i) c[(row + i / 2 * 8) * N + column + threadIdx.x % 4 * 2 + i % 2] = d[i];
}

__global__ void with_mma(int flaw, const half* a, const half* b, float* c) {
#if __CUDA_ARCH__ >= 800
    __shared__ alignas(16) half left[M * K], right[N * K];
    stage(left, a, M, false), stage(right, b, N, false);
    if (flaw != NO_BARRIER) __syncthreads();
    if (flaw == LANE_HAS_RETURNED && threadIdx.x == 127) return;
    const int lane = threadIdx.x % 32, row = threadIdx.x / 32 * 16 + lane % 16 + (flaw == ROWS_PAST_THE_END);
    for (int column = 0; column < N; column += 8) {
        float d[4] = {};
        for (int k = 0; k < K; k += 16) {
            unsigned x[4], y[2];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared_address(left + row * K + k + lane / 16 * 8)));
            asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                         : "=r"(y[0]), "=r"(y[1]) : "r"(shared_address(right + (column + lane % 8) * K + k + lane / 8 % 2 * 8)));
            const bool swaps = flaw == SWAPPED_REGISTERS;
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                         : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                         : "r"(x[0]), "r"(swaps ? x[2] : x[1]), "r"(swaps ? x[1] : x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
        }
        store_tile(c, column, d);
    }
#endif
}

// A warp passes its result through shared memory, and needs no barrier for that.
__global__ void with_wmma(int flaw, const half* a, const half* b, float* c) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) float result[M * N];
    const int lane = threadIdx.x % 32, row = threadIdx.x / 32 * 16;
    fragment<matrix_a, 16, 16, 16, half, row_major> x;
    fragment<matrix_b, 16, 16, 16, half, col_major> y;
    fragment<accumulator, 16, 16, 16, float> d;
    for (int column = 0; column < N; column += 16) {
        fill_fragment(d, 0);
        for (int k = 0; k < K; k += 16) {
            load_matrix_sync(x, a + (row + (flaw == ROWS_PAST_THE_END)) * K + k, flaw == ODD_STRIDE ? K - 4 : K);
            load_matrix_sync(y, b + (flaw == ADDRESS_BY_LANE ? lane / 16 * 16 : column) * K + k, K);
            mma_sync(d, x, y, d);
        }
        store_matrix_sync(result + row * N + column, d, N, mem_row_major);
    }
    for (int i = row; i < row + 16; ++i) c[i * N + lane] = result[i * N + lane];
}

// Of a tile with rows of 128 bytes, swizzled.
__device__ unsigned long long descriptor(const half* tile) { return 1ull << 62 | 64ull << 32 | 1 << 16 | (shared_address(tile) & 0x3ffff) >> 4; }

// The tile of b holds 8 of its rows at a time.
__global__ void with_wgmma(int flaw, const half* a, const half* b, float* c) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    __shared__ alignas(1024) half left[M * K], right[8 * K];
    stage(left, a, M, flaw != NO_SWIZZLE), stage(right, b, 8, true);
    for (int column = 0; column < N; column += 8) {
        asm volatile("fence.proxy.async;" ::: "memory");
        __syncthreads();
        float d[4] = {};
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        for (int k = 0; k < K; k += 16)
            asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                         : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(descriptor(left + k)), "l"(descriptor(right + k)));
        if (flaw != NO_COMMIT) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        if (flaw == REUSES_TILE_EARLY) __syncthreads(), stage(right, b + (column + 8) % N * K, 8, true);
        if (flaw == WAITS_FOR_TOO_FEW) asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
        else asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        asm volatile("" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
        store_tile(c, column, d);
        stage(right, b + (column + 8) % N * K, 8, true);
    }
#endif
}
