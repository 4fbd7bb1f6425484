// The plain way: a thread for each element of y, reading the table and the input from global memory.
#define GRID int Hi, int Wi, int Ho, int Wo, int K

extern "C" __global__ void forward(GRID, const int* row_start, const int* psi_col, const float* psi_val, const float* quad,
                                   const float* x, float* y) {
    int wo = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y, s = Wi / Wo;
    if (wo >= Wo) return;
#ifdef FAULT_NO_STRIDE
    s = 1;
#endif
    x += (size_t)blockIdx.z * Hi * Wi;
    float sum = 0.f;
    for (int z = row_start[row]; z < row_start[row + 1]; ++z) {
        int hi = psi_col[z] / Wi, wi = psi_col[z] % Wi + s * wo;
#ifdef FAULT_NO_WRAP
        wi = min(wi, Wi - 1);
#endif
        sum += psi_val[z] * quad[hi] * x[hi * Wi + (wi < Wi ? wi : wi - Wi)];
    }
    y[((size_t)blockIdx.z * K * Ho + row) * Wo + wo] = sum;
}

// Its mirror image, a scatter into a cleared grad_x.
extern "C" __global__ void backward(GRID, const int* row_start, const int* psi_col, const float* psi_val, const float* quad,
                                    const float* grad_y, float* grad_x) {
    int wo = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y, s = Wi / Wo;
    if (wo >= Wo) return;
    grad_x += (size_t)blockIdx.z * Hi * Wi;
    float dy = grad_y[((size_t)blockIdx.z * K * Ho + row) * Wo + wo];
    for (int z = row_start[row]; z < row_start[row + 1]; ++z) {
        int hi = psi_col[z] / Wi, wi = psi_col[z] % Wi + s * wo;
        atomicAdd(grad_x + hi * Wi + (wi < Wi ? wi : wi - Wi), psi_val[z] * quad[hi] * dy);
    }
}
