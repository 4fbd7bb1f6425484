// Linked to a launcher that runs on a GPU. It calls CUDA's own runtime, but for the functions that are wrapped here.
#include <map>
#include <mutex>

#include "guard.h"

// While a launcher is checked, new memory is full of this byte, and so is a margin after it. It is 0 while it is timed.
EXPORT int harness_poison;
int harness_poison;

constexpr size_t MARGIN = 256;

struct Allocation {
    size_t size;
    int poison;
};

// It must outlast the user's destructors.
static std::map<void*, Allocation>& allocations = *new std::map<void*, Allocation>;
static std::mutex lock;

// It is current in the thread that loads the library. A thread of the launcher's would start on the first GPU.
static int chosen_gpu = [] { int gpu = 0; return cudaGetDevice(&gpu), gpu; }();

static bool is_overrun(void* start, Allocation allocation) {
    unsigned char margin[MARGIN];
    if (!allocation.poison || !harness_poison || cudaDeviceSynchronize()) return false;
    if (cudaMemcpy(margin, (char*)start + allocation.size, MARGIN, cudaMemcpyDeviceToHost)) return false;
    for (unsigned char byte : margin)
        if (byte != allocation.poison) return true;
    return false;
}

static void forget(void* start, bool is_freed_now) {
    Allocation allocation = {};
    {
        std::lock_guard<std::mutex> held(lock);
        if (auto found = allocations.find(start); found != allocations.end()) allocation = found->second, allocations.erase(found);
    }
    if (is_freed_now && is_overrun(start, allocation)) leave(OVERRAN, allocation.size);
}

extern "C" {
cudaError_t __real_cudaMalloc(void**, size_t);
cudaError_t __real_cudaMallocAsync(void**, size_t, cudaStream_t);
cudaError_t __real_cudaFree(void*);
cudaError_t __real_cudaSetDevice(int);
cudaError_t __real_cudaFreeAsync(void*, cudaStream_t);

cudaError_t __wrap_cudaMalloc(void** start, size_t size) {
    int poison = size && size + MARGIN > size ? harness_poison : 0;
    if (cudaError_t error = __real_cudaMalloc(start, poison ? size + MARGIN : size)) return error;
    if (poison) cudaMemset(*start, poison, size + MARGIN), cudaStreamSynchronize(nullptr);
    std::lock_guard<std::mutex> held(lock);
    allocations[*start] = {size, poison};
    return cudaSuccess;
}

cudaError_t __wrap_cudaMallocAsync(void** start, size_t size, cudaStream_t stream) {
    cudaError_t error = __real_cudaMallocAsync(start, size, stream);
    return error || !harness_poison || !size ? error : cudaMemsetAsync(*start, harness_poison, size, stream);
}

cudaError_t __wrap_cudaFree(void* start) { return forget(start, true), __real_cudaFree(start); }
cudaError_t __wrap_cudaFreeAsync(void* start, cudaStream_t stream) { return forget(start, false), __real_cudaFreeAsync(start, stream); }

// The harness has chosen the GPU, and its arrays are there.
cudaError_t __wrap_cudaSetDevice(int) { return __real_cudaSetDevice(chosen_gpu); }
cudaError_t __wrap_cudaDeviceReset() { return cudaDeviceSynchronize(); }
}

static void after_call() {
    for (auto [start, allocation] : allocations)
        if (is_overrun(start, allocation)) return describe(OVERRAN, allocation.size, "");
}

static void after_destructors() {
    for (auto [start, allocation] : allocations) __real_cudaFree(start);
    allocations.clear();
}
