// Launchers of y = 2 * x through NVIDIA's libraries. cuBLAS's header need not be installed.
#include <cub/device/device_transform.cuh>

extern "C" {
int cublasCreate_v2(void**);
int cublasScopy_v2(void*, int, const float*, int, float*, int);
int cublasSscal_v2(void*, int, const float*, float*, int);
}

struct Twice {
    __device__ float operator()(float x) const { return 2 * x; }
};

cudaError_t with_cub(int n, const float* x, float* y, cudaStream_t stream) {
    return cub::DeviceTransform::Transform(x, y, n, Twice(), stream);
}

void with_cublas(int n, float factor, const float* x, float* y) {
    static void* handle;
    if (!handle) cublasCreate_v2(&handle);
    cublasScopy_v2(handle, n, x, 1, y, 1);
    cublasSscal_v2(handle, n, &factor, y, 1);
}

cudaError_t launch(int kind, int n, const float* x, float* y, cudaStream_t stream) {
    if (kind == 0) return with_cub(n, x, y, stream);
    with_cublas(n, kind == 1 ? 2 : 3, x, y);
    return cudaSuccess;
}
