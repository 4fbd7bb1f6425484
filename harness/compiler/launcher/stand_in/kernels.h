// Registering kernels, asking about them and launching them. The host knows a kernel by the address of its stub.
#pragma once

#include "ask.h"

extern "C" {
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterFunction(void**, const char* stub, char*, const char* symbol, int, uint3*, uint3*, dim3*, dim3*, int*) { ask("register_kernel", stub, symbol); }
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
    auto fact = [&](const char* name) { return ask("kernel_fact", stub, name); };
    if (cudaError_t error = status(fact("registers"))) return error;
    *attributes = {};
    attributes->numRegs = fact("registers"), attributes->sharedSizeBytes = fact("shared"), attributes->localSizeBytes = fact("spills");
    attributes->maxThreadsPerBlock = fact("max_threads"), attributes->maxDynamicSharedSizeBytes = fact("most_dynamic_shared");
    attributes->ptxVersion = attributes->binaryVersion = fact("cc");
    attributes->preferredShmemCarveout = -1;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) { return status(ask("set_attribute", stub, attribute, value)); }
cudaError_t cudaFuncSetCacheConfig(const void* stub, cudaFuncCache config) { return status(ask("set_attribute", stub, -1, config)); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads, size_t shared, unsigned) {
    return give(blocks, ask("resident_blocks", stub, threads, shared));
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, shared, 0);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
    bool is_cooperative = false;
    dim3 grid = config->gridDim, block = config->blockDim, cluster = {0, 0, 0};
    for (const cudaLaunchAttribute* each = config->attrs; each != config->attrs + config->numAttrs; ++each) {
        if (each->id == cudaLaunchAttributeCooperative) is_cooperative = each->val.cooperative;
        else if (each->id == cudaLaunchAttributeClusterDimension) cluster = {each->val.clusterDim.x, each->val.clusterDim.y, each->val.clusterDim.z};
        else if (each->id == cudaLaunchAttributeProgrammaticStreamSerialization) NOTE(each->id, each->val.programmaticStreamSerializationAllowed);
        else if (each->id != cudaLaunchAttributeIgnore) guess();
    }
    ON(config->stream);
    return status(ask("launch", stub, arguments, grid.x, grid.y, grid.z, block.x, block.y, block.z, config->dynamicSmemBytes, is_cooperative, cluster.x, cluster.y, cluster.z));
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    cudaLaunchConfig_t config = {grid, block, shared, stream, nullptr, 0};
    return cudaLaunchKernelExC(&config, stub, arguments);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    cudaLaunchConfig_t config = {grid, block, shared, stream, &attribute, 1};
    return cudaLaunchKernelExC(&config, stub, arguments);
}

// What nvcc makes of <<< >>>. The arguments of one launch may make another, so configurations are stacked.
constexpr int MOST_CONFIGURATIONS = 16;
static thread_local cudaLaunchConfig_t configurations[MOST_CONFIGURATIONS];
static thread_local int configuration_count;

extern "C" {
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    configurations[configuration_count++ % MOST_CONFIGURATIONS] = {grid, block, shared, stream};
    return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
    const cudaLaunchConfig_t& top = configurations[--configuration_count % MOST_CONFIGURATIONS];
    *grid = top.gridDim, *block = top.blockDim, *shared = top.dynamicSmemBytes, *stream = top.stream;
    return cudaSuccess;
}
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }
cudaError_t __cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(stub, grid, block, arguments, shared, stream);
}
cudaError_t __cudaLaunchKernel_ptsz(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(stub, grid, block, arguments, shared, stream);
}
}
