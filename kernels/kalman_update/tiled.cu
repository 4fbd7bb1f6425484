// Large groups, cut into tiles so that every SM has work. P is read twice and written once, and nothing else is large.
// A tile is (the group's first weight, its size, where its P starts, the tile's first row * 65536 + first column).
#include "link.cuh"

struct Tile {
    int first, size, offset, row, column;

    __device__ Tile(int4 packed) : first(packed.x), size(packed.y), offset(packed.z), row(packed.w >> 16), column(packed.w & 65535) {}
};

constexpr int SIDE = 64, WIDE = 256;

// A tile of DEEP rows by WIDE columns adds its share to a cleared X. P is symmetric, so a thread sums down two columns:
// its loads lie next to its neighbours', and every value of H that it reads serves two sums.
template <typename T, int M, int DEEP>
__global__ void __launch_bounds__(WIDE / 2) tile_products(int n, int m, const int4* __restrict__ tiles, const T* __restrict__ P, const T* __restrict__ H, T* __restrict__ X) {
    constexpr int BATCH = 8;
    __shared__ __align__(16) T h[DEEP][M > 1 ? M + 2 : 1];
    Tile tile = tiles[blockIdx.x];
    int rows = min(DEEP, tile.size - tile.row), columns[2];
    for (int j = threadIdx.x; j < DEEP; j += blockDim.x) {
#pragma unroll
        for (int r = 0; r < M; ++r) h[j][r] = r < m && j < rows ? H[r * n + tile.first + tile.row + j] : 0;
    }
    for (int k = 0; k < 2; ++k) columns[k] = tile.column + k * WIDE / 2 + threadIdx.x;
    P += tile.offset + tile.row * tile.size;
    T sums[2][M] = {}, next[BATCH][2];
    auto fetch = [&](int first) {
#pragma unroll
        for (int k = 0; k < 2 * BATCH; ++k)
            next[k / 2][k % 2] = first + k / 2 < rows && columns[k % 2] < tile.size ? P[(first + k / 2) * tile.size + columns[k % 2]] : 0;
    };
    fetch(0);
    __syncthreads();
    for (int first = 0; first < rows; first += BATCH) {
        T now[BATCH][2];
#pragma unroll
        for (int k = 0; k < 2 * BATCH; ++k) now[k / 2][k % 2] = next[k / 2][k % 2];
        fetch(first + BATCH);
#pragma unroll
        for (int j = 0; j < BATCH; ++j)
#pragma unroll
            for (int r = 0; r < M; ++r) sums[0][r] += now[j][0] * h[first + j][r], sums[1][r] += now[j][1] * h[first + j][r];
    }
#pragma unroll
    for (int k = 0; k < 2 * M; ++k)
        if (columns[k % 2] < tile.size) atomicAdd(X + k / 2 * n + tile.first + columns[k % 2], sums[k % 2][k / 2]);
}

// A 32 x 8 block takes a SIDE x SIDE tile, and a thread 8 rows of 2 columns. Tiles go last first, because the last of
// P that tile_products read is what the L2 cache still holds.
template <typename T, int M>
__global__ void __launch_bounds__(256, 4) tile_update(int n, T lam, T q, const int4* __restrict__ tiles, const T* __restrict__ Y, T* __restrict__ P) {
    __shared__ __align__(16) T of_rows[M][SIDE], of_columns[M][SIDE];
    Tile tile = tiles[gridDim.x - 1 - blockIdx.x];
    int row = tile.row + 8 * threadIdx.y, column = tile.column + threadIdx.x;
    P += tile.offset + row * tile.size + column;
    T values[8][2];
#pragma unroll
    for (int k = 0; k < 16; ++k)
        values[k / 2][k % 2] = row + k / 2 < tile.size && column + k % 2 * 32 < tile.size ? P[k / 2 * tile.size + k % 2 * 32] : 0;
#pragma unroll
    for (int pass = 0; pass < M; pass += 4) {
        int r = pass + threadIdx.y / 2, i = threadIdx.y % 2 * 32 + threadIdx.x;
        if (M % 4 != 0 && r >= M) break;
        of_rows[r][i] = Y[r * n + tile.first + min(tile.row + i, tile.size - 1)];
        of_columns[r][i] = Y[r * n + tile.first + min(tile.column + i, tile.size - 1)];
    }
    __syncthreads();
#pragma unroll 2
    for (int r = 0; r < M; ++r)
#pragma unroll
        for (int k = 0; k < 16; ++k) values[k / 2][k % 2] -= of_rows[r][8 * threadIdx.y + k / 2] * of_columns[r][threadIdx.x + k % 2 * 32];
    T scale = 1 / lam;
#pragma unroll
    for (int k = 0; k < 16; ++k) {
        int i = row + k / 2, j = column + k % 2 * 32;
        if (i < tile.size && j < tile.size) P[k / 2 * tile.size + k % 2 * 32] = values[k / 2][k % 2] * scale + (i == j ? q : 0);
    }
}
