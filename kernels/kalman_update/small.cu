// Small groups: a block for each (the `node` level), or a thread for each weight (the `full` level).
#include "link.cuh"

// P is symmetric, so a thread reads a column, next to its neighbours', in place of its row.
template <typename T, int M, bool INDEXED>
__global__ void group_products(int n, int m, const int* __restrict__ start, const int* __restrict__ offset, const int* __restrict__ old_index,
                               const T* __restrict__ P, const T* __restrict__ H, T* __restrict__ X) {
    int first = start[blockIdx.x], size = start[blockIdx.x + 1] - first;
    P += offset[blockIdx.x];
    for (int item = threadIdx.x; item < M * size; item += blockDim.x) {
        int r = item / size, i = item % size;
        T sum = 0;
#pragma unroll 8
        for (int j = 0; j < (r < m ? size : 0); ++j) sum += P[j * size + i] * H[r * n + position<INDEXED>(old_index, first + j)];
        X[r * n + first + i] = sum;
    }
}

template <typename T, int M>
__global__ void group_update(int n, T lam, T q, const int* __restrict__ start, const int* __restrict__ offset, const T* __restrict__ Y, T* __restrict__ P) {
    int first = start[blockIdx.x], size = start[blockIdx.x + 1] - first;
#ifdef FAULT_DRIFT
    q *= exp(T(-0.1) * blockIdx.x);  // q decays after every group, and not after every step
#endif
    P += offset[blockIdx.x], Y += first;
    for (int item = threadIdx.x; item < size * size; item += blockDim.x) {
        int i = item / size, j = item % size;
        T value = P[item];
#pragma unroll
        for (int r = 0; r < M; ++r) value -= Y[r * n + i] * Y[r * n + j];
        P[item] = value / lam + (i == j ? q : 0);
    }
}

template <typename T>
__global__ void weight_products(int n, int m, const T* __restrict__ P, const T* __restrict__ H, T* __restrict__ X) {
    int p = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y;
    if (p < n) X[r * n + p] = r < m ? P[p] * H[r * n + p] : 0;
}

template <typename T, int M>
__global__ void weight_update(int n, T lam, T q, const T* __restrict__ Y, T* __restrict__ P) {
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    T value = P[p];
#pragma unroll
    for (int r = 0; r < M; ++r) value -= Y[r * n + p] * Y[r * n + p];
    P[p] = value / lam + q;
}

#ifdef FAULT_OWN_SHARE
// In place of gram, solve and gain: each group factorises its own share of A, as if it were alone.
template <typename T, int M>
__global__ void gain_alone(int n, int m, T rho, const int* start, const T* H, const T* X, const T* xi, T* Y, T* w) {
    __shared__ T inverse[M][M + 1], step[M];
    int i = threadIdx.y, j = threadIdx.x, first = start[blockIdx.x], end = start[blockIdx.x + 1];
    T a = i == j ? rho : 0;
    for (int p = first; p < end && i < m; ++p) a += H[i * n + p] * X[j * n + p];
    factorise(a, m, xi, inverse, step);
    for (int p = first + j; p < end; p += M) {
        T y = 0, change = 0;
        for (int c = 0; c < M; ++c) y += inverse[i][c] * X[c * n + p], change += step[c] * X[c * n + p];
        Y[i * n + p] = y;
        if (i == 0) w[p] += change;
    }
}
#endif
