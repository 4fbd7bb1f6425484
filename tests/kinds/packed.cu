// A row is a float and then three halves, in 16 bytes. The halves should be scaled by the float.
#include <cuda_fp16.h>

extern "C" __global__ void scale_rows(int n, int fault, unsigned char* rows) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float* factor = (float*)(rows + 16 * i);
    __half* values = (__half*)(factor + 1);
    for (int k = 0; k < (fault == 1 ? 4 : fault == 3 ? 2 : 3); ++k) values[k] = __float2half(__half2float(values[k]) * *factor);
    if (fault == 2) *factor = 1;
}
