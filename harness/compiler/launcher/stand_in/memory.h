// Allocating, copying and clearing memory, and device variables.
#pragma once

#include "streams.h"

static size_t pitch_for(size_t width) { return (width + 511) / 512 * 512; }

template <class T> static cudaError_t allocate(T** start, size_t size, cudaMemoryType type) { return give(start, ask("allocate", size, type)); }

cudaError_t cudaMalloc(void** start, size_t size) { return NOTE(), allocate(start, size, cudaMemoryTypeDevice); }
cudaError_t cudaMallocAsync(void** start, size_t size, cudaStream_t stream) { ON(stream); return allocate(start, size, cudaMemoryTypeDevice); }
cudaError_t cudaMallocManaged(void** start, size_t size, unsigned) { return allocate(start, size, cudaMemoryTypeManaged); }
cudaError_t cudaHostAlloc(void** start, size_t size, unsigned) { return allocate(start, size, cudaMemoryTypeHost); }
cudaError_t cudaMallocHost(void** start, size_t size) { return cudaHostAlloc(start, size, 0); }
cudaError_t cudaMallocPitch(void** start, size_t* pitch, size_t width, size_t height) { return cudaMalloc(start, (*pitch = pitch_for(width)) * height); }
cudaError_t cudaMalloc3D(cudaPitchedPtr* block, cudaExtent extent) {
    block->xsize = extent.width, block->ysize = extent.height;
    return cudaMallocPitch(&block->ptr, &block->pitch, extent.width, extent.height * extent.depth);
}

cudaError_t cudaFree(void* start) { return wait(), status(ask("free", start, false)); }
cudaError_t cudaFreeAsync(void* start, cudaStream_t stream) { ON(stream); return status(ask("free", start, false)); }
cudaError_t cudaFreeHost(void* start) { return wait(), status(ask("free", start, true)); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
    return ask("memory_type", host) == cudaMemoryTypeUnregistered ? refuse(cudaErrorInvalidValue) : (*device = host, cudaSuccess);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    *attributes = {};
    attributes->type = cudaMemoryType(ask("memory_type", pointer));
    if (attributes->type != cudaMemoryTypeUnregistered) attributes->devicePointer = (void*)pointer;
    if (attributes->type != cudaMemoryTypeDevice) attributes->hostPointer = (void*)pointer;
    return cudaSuccess;
}

static cudaError_t copy(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind, bool is_async) {
    if (width > target_pitch || width > source_pitch) return refuse(cudaErrorInvalidPitchValue);
    return width && height ? status(ask("copy", target, target_pitch, source, source_pitch, width, height, kind, is_async)) : cudaSuccess;
}

cudaError_t cudaMemcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind) {
    return copy(target, target_pitch, source, source_pitch, width, height, kind, false);
}
cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    ON(stream);
    return copy(target, target_pitch, source, source_pitch, width, height, kind, true);
}
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind kind) { return cudaMemcpy2D(target, size, source, size, size, 1, kind); }
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpy2DAsync(target, size, source, size, size, 1, kind, stream);
}

cudaError_t cudaMemset2DAsync(void* start, size_t pitch, int byte, size_t width, size_t height, cudaStream_t stream) {
    if (width > pitch && height > 1) return refuse(cudaErrorInvalidValue);
    ON(stream);
    return width && height ? status(ask("fill", start, pitch, byte & 255, width, height)) : cudaSuccess;
}
cudaError_t cudaMemset2D(void* start, size_t pitch, int byte, size_t width, size_t height) { return cudaMemset2DAsync(start, pitch, byte, width, height, nullptr); }
cudaError_t cudaMemsetAsync(void* start, int byte, size_t size, cudaStream_t stream) { return cudaMemset2DAsync(start, size, byte, size, 1, stream); }
cudaError_t cudaMemset(void* start, int byte, size_t size) { return cudaMemsetAsync(start, byte, size, nullptr); }
cudaError_t cudaMemset3DAsync(cudaPitchedPtr block, int byte, cudaExtent extent, cudaStream_t stream) {
    for (size_t z = 0; z < extent.depth; ++z)
        if (cudaError_t error = cudaMemset2DAsync((char*)block.ptr + z * block.pitch * block.ysize, block.pitch, byte, extent.width, extent.height, stream)) return error;
    return cudaSuccess;
}
cudaError_t cudaMemset3D(cudaPitchedPtr block, int byte, cudaExtent extent) { return cudaMemset3DAsync(block, byte, extent, nullptr); }

// The host knows a device variable by the address of a twin of its own.
extern "C" void __cudaRegisterVar(void**, char* twin, char*, const char* symbol, int, size_t size, int, int) { ask("register_variable", twin, symbol, size); }
extern "C" void __cudaRegisterManagedVar(void**, void** pointer, char*, const char* symbol, int, size_t size, int, int) {
    *pointer = (void*)ask("register_managed", symbol, size);
}

cudaError_t cudaGetSymbolAddress(void** start, const void* twin) { return give(start, ask("variable", twin, 0, 0)); }
cudaError_t cudaGetSymbolSize(size_t* size, const void* twin) { return give(size, ask("variable_size", twin)); }

static cudaError_t copy_variable(const void* twin, size_t offset, bool is_target, const void* other, size_t size, cudaMemcpyKind kind, bool is_async) {
    i64 start = ask("variable", twin, offset, size);
    if (start < 0) return status(start);
    return copy(is_target ? (void*)start : (void*)other, size, is_target ? other : (void*)start, size, size, 1, kind, is_async);
}

cudaError_t cudaMemcpyToSymbol(const void* twin, const void* source, size_t size, size_t offset, cudaMemcpyKind kind) {
    return copy_variable(twin, offset, true, source, size, kind, false);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* twin, const void* source, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    ON(stream);
    return copy_variable(twin, offset, true, source, size, kind, true);
}
cudaError_t cudaMemcpyFromSymbol(void* target, const void* twin, size_t size, size_t offset, cudaMemcpyKind kind) {
    return copy_variable(twin, offset, false, target, size, kind, false);
}
cudaError_t cudaMemcpyFromSymbolAsync(void* target, const void* twin, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    ON(stream);
    return copy_variable(twin, offset, false, target, size, kind, true);
}
