// The pull request's kernels: a block for each run of the table and each (b, c), PER longitudes to a thread. The
// current input row stands twice, end to end, in shared memory, so that no index needs a modulo.
#define TABLE int Hi, int Wi, int Ho, int Wo, int K, const int* __restrict__ psi_start, const int* __restrict__ psi_ker, \
              const int* __restrict__ psi_row, const int* __restrict__ psi_col, const float* __restrict__ psi_val,    \
              const float* __restrict__ quad

// Rows without a run are not written, so y is cleared first.
template <int PER>
__global__ void forward(TABLE, const float* __restrict__ x, float* __restrict__ y) {
    extern __shared__ float twice[];
    int first = psi_start[blockIdx.x], end = psi_start[blockIdx.x + 1], s = Wi / Wo, staged = -1;
    x += (size_t)blockIdx.y * Hi * Wi;
    float sums[PER] = {};
    for (int z = first; z < end; ++z) {
        int wi = psi_col[z] - staged * Wi;
        if (wi >= Wi) {
            staged = psi_col[z] / Wi, wi = psi_col[z] % Wi;
            __syncthreads();
            for (int w = threadIdx.x; w < Wi; w += blockDim.x) twice[w] = twice[Wi + w] = quad[staged] * x[staged * Wi + w];
            __syncthreads();
        }
#pragma unroll
        for (int i = 0, wo = threadIdx.x; i < PER; ++i, wo += blockDim.x)
            if (wo < Wo) sums[i] += psi_val[z] * twice[wi + s * wo];
    }
    y += (((size_t)blockIdx.y * K + psi_ker[first]) * Ho + psi_row[first]) * Wo;
#pragma unroll
    for (int i = 0, wo = threadIdx.x; i < PER; ++i, wo += blockDim.x)
        if (wo < Wo) y[wo] = sums[i];
}

// The doubled row collects the sums, and is added to a cleared grad_x whenever the run moves on to another.
template <int PER>
__global__ void backward(TABLE, const float* __restrict__ grad_y, float* __restrict__ grad_x) {
    extern __shared__ float twice[];
    int first = psi_start[blockIdx.x], end = psi_start[blockIdx.x + 1], s = Wi / Wo;
    grad_x += (size_t)blockIdx.y * Hi * Wi;
    grad_y += (((size_t)blockIdx.y * K + psi_ker[first]) * Ho + psi_row[first]) * Wo;
    float dy[PER];
#pragma unroll
    for (int i = 0, wo = threadIdx.x; i < PER; ++i, wo += blockDim.x) dy[i] = wo < Wo ? grad_y[wo] : 0.f;
    for (int z = first; z < end;) {
        int hi = psi_col[z] / Wi;
        for (int w = threadIdx.x; w < Wi; w += blockDim.x) twice[w] = twice[Wi + w] = 0.f;
        __syncthreads();
        for (; z < end && psi_col[z] < (hi + 1) * Wi; ++z) {
#pragma unroll
            for (int i = 0, wo = threadIdx.x; i < PER; ++i, wo += blockDim.x)
                if (wo < Wo) twice[psi_col[z] - hi * Wi + s * wo] += psi_val[z] * dy[i];
            __syncthreads();
        }
        for (int w = threadIdx.x; w < Wi; w += blockDim.x) atomicAdd(grad_x + hi * Wi + w, quad[hi] * (twice[w] + twice[Wi + w]));
    }
}
