// What links the groups: A = rho Id + H X, and its factor A = L L^T.
//
// With Y = X L^-T the step is P -= Y Y^T, which keeps P exactly symmetric, and w += X (A^-1 xi).
// X and Y are stored as [M][n]. M is m rounded up to a power of two, and the rows past m are zero.
#pragma once
#include "../common.cuh"

// With INDEXED, H and w are in the old order, and are reached through old_index.
template <bool INDEXED>
__device__ __forceinline__ int position(const int* old_index, int p) { return INDEXED ? old_index[p] : p; }

// Called by an M x M block, each thread with its element of A. Leaves L^-1 in `inverse`, and A^-1 xi in `step`.
// It eliminates on [A | Id], with one barrier for each row.
template <typename T, int M>
__device__ void factorise(T a, int m, const T* xi, T (&inverse)[M][M + 1], T (&step)[M]) {
    __shared__ T pivot_rows[M][M], pivot_inverses[M], whitened[M];
    int i = threadIdx.y, j = threadIdx.x;
    T b = i == j;
    for (int k = 0; k < M; ++k) {
        if (i == k) {
            pivot_rows[k][j] = a, inverse[k][j] = b;
            if (j == k) pivot_inverses[k] = 1 / a;
        }
        __syncthreads();
        if (i > k) {
            T factor = pivot_rows[k][i] * pivot_inverses[k];
            a -= factor * pivot_rows[k][j], b -= factor * inverse[k][j];
        }
    }
    b *= sqrt(pivot_inverses[i]);
    inverse[i][j] = b;
    __syncthreads();
    if (i == 0) {
        T sum = 0;
        for (int c = 0; c < m; ++c) sum += inverse[j][c] * xi[c];
        whitened[j] = sum;
    }
    __syncthreads();
    if (i == 0) {
        T sum = 0;
        for (int r = 0; r < M; ++r) sum += inverse[r][j] * whitened[r];
        step[j] = sum;
    }
    __syncthreads();
}

constexpr int CHUNK = 64;

// A 32 x M block sums H X over one chunk of the weights.
template <typename T, int M, bool INDEXED>
__global__ void gram(int n, int m, const int* __restrict__ old_index, const T* __restrict__ H, const T* __restrict__ X, T* __restrict__ partial) {
    __shared__ T h[M][CHUNK + 1], x[M][CHUNK + 1];
    for (int at = threadIdx.y * blockDim.x + threadIdx.x; at < M * CHUNK; at += blockDim.x * blockDim.y) {
        int r = at / CHUNK, c = at % CHUNK, p = blockIdx.x * CHUNK + c;
        bool exists = r < m && p < n;
        h[r][c] = exists ? H[r * n + position<INDEXED>(old_index, p)] : 0, x[r][c] = exists ? X[r * n + p] : 0;
    }
    __syncthreads();
    if (threadIdx.x >= M) return;
    T sum = 0;
#pragma unroll 16
    for (int c = 0; c < CHUNK; ++c) sum += h[threadIdx.y][c] * x[threadIdx.x][c];
    partial[(blockIdx.x * M + threadIdx.y) * M + threadIdx.x] = sum;
}

// One M x M block. `solved` gets L^-1, and then A^-1 xi as one more row.
template <typename T, int M>
__global__ void solve(int m, int chunks, T rho, const T* __restrict__ partial, const T* __restrict__ xi, T* __restrict__ solved) {
    __shared__ T inverse[M][M + 1], step[M];
    int i = threadIdx.y, j = threadIdx.x;
    T a = i == j ? rho : 0;
#pragma unroll 16
    for (int chunk = 0; chunk < chunks; ++chunk) a += partial[(chunk * M + i) * M + j];
    factorise(a, m, xi, inverse, step);
    solved[i * M + j] = inverse[i][j];
    if (i == 0) solved[M * M + j] = step[j];
}

// blockIdx.y picks a row of `solved`: one of Y, or the last for w.
template <typename T, int M, bool INDEXED>
__global__ void gain(int n, const int* __restrict__ old_index, const T* __restrict__ X, const T* __restrict__ solved, T* __restrict__ Y, T* __restrict__ w) {
    int p = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y;
    if (p >= n) return;
    T sum = 0;
#pragma unroll
    for (int c = 0; c < M; ++c) sum += solved[r * M + c] * X[c * n + p];
    if (r < M) Y[r * n + p] = sum;
    else w[position<INDEXED>(old_index, p)] += sum;
}
