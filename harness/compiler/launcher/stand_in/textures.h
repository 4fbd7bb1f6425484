// CUDA arrays, which are plain rows of texels here, and the textures and surfaces on them or on other memory.
#pragma once

#include "memory.h"

static size_t texel_bytes(const cudaChannelFormatDesc& format) { return (format.x + format.y + format.z + format.w) / 8; }
static size_t at_least_one(size_t length) { return length ? length : 1; }

struct cudaArray {
    char* start;
    cudaChannelFormatDesc format;
    cudaExtent extent;
    unsigned flags;

    size_t pitch() const { return extent.width * texel_bytes(format); }
    size_t rows() const { return at_least_one(extent.height); }
    char* at(size_t byte, size_t y, size_t z = 0) const { return start + byte + (y + z * rows()) * pitch(); }
    bool holds(size_t byte, size_t y, size_t width, size_t height) const { return byte + width <= pitch() && y + height <= rows(); }
};

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) { return {x, y, z, w, kind}; }

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format, cudaExtent extent, unsigned flags) {
    if (flags & cudaArrayCubemap) harness_missing("cudaMalloc3DArray for a cubemap");
    if (!texel_bytes(*format) || (format->z && !format->w)) return refuse(cudaErrorInvalidChannelDescriptor);
    if (!extent.width) return refuse(cudaErrorInvalidValue);
    cudaArray made = {nullptr, *format, extent, flags};
    NOTE(extent.width, extent.height, extent.depth, flags);
    if (cudaError_t error = allocate(&made.start, made.pitch() * made.rows() * at_least_one(extent.depth), cudaMemoryTypeDevice)) return error;
    return *array = new cudaArray(made), cudaSuccess;
}
cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width, size_t height, unsigned flags) {
    return cudaMalloc3DArray(array, format, {width, height, 0}, flags);
}
// The record stays, so that a later use finds freed memory and is reported as such.
cudaError_t cudaFreeArray(cudaArray_t array) { return array ? cudaFree(array->start) : cudaSuccess; }

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) { return *format = array->format, cudaSuccess; }
cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
    if (format) *format = array->format;
    if (extent) *extent = array->extent;
    if (flags) *flags = array->flags;
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t array, size_t byte, size_t y, const void* source, size_t pitch, size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    if (!array->holds(byte, y, width, height)) return refuse(cudaErrorInvalidValue);
    return cudaMemcpy2DAsync(array->at(byte, y), array->pitch(), source, pitch, width, height, kind, stream);
}
cudaError_t cudaMemcpy2DToArray(cudaArray_t array, size_t byte, size_t y, const void* source, size_t pitch, size_t width, size_t height, cudaMemcpyKind kind) {
    if (!array->holds(byte, y, width, height)) return refuse(cudaErrorInvalidValue);
    return cudaMemcpy2D(array->at(byte, y), array->pitch(), source, pitch, width, height, kind);
}
cudaError_t cudaMemcpy2DFromArrayAsync(void* target, size_t pitch, cudaArray_const_t array, size_t byte, size_t y, size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    if (!array->holds(byte, y, width, height)) return refuse(cudaErrorInvalidValue);
    return cudaMemcpy2DAsync(target, pitch, array->at(byte, y), array->pitch(), width, height, kind, stream);
}
cudaError_t cudaMemcpy2DFromArray(void* target, size_t pitch, cudaArray_const_t array, size_t byte, size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
    if (!array->holds(byte, y, width, height)) return refuse(cudaErrorInvalidValue);
    return cudaMemcpy2D(target, pitch, array->at(byte, y), array->pitch(), width, height, kind);
}
cudaError_t cudaMemcpyToArray(cudaArray_t array, size_t byte, size_t y, const void* source, size_t size, cudaMemcpyKind kind) {
    return cudaMemcpy(array->at(byte, y), source, size, kind);
}
cudaError_t cudaMemcpyFromArray(void* target, cudaArray_const_t array, size_t byte, size_t y, size_t size, cudaMemcpyKind kind) {
    return cudaMemcpy(target, array->at(byte, y), size, kind);
}

// Widths and positions count texels where there is an array, and bytes elsewhere.
static cudaError_t copy_3d(const cudaMemcpy3DParms& p, bool is_async) {
    cudaArray_t either = p.srcArray ? p.srcArray : p.dstArray;
    size_t unit = either ? texel_bytes(either->format) : 1, width = p.extent.width * unit;
    auto side = [&](cudaArray_t array, cudaPitchedPtr block, cudaPos at) -> cudaPitchedPtr {
        if (!array) return {(char*)block.ptr + at.x + (at.y + at.z * block.ysize) * block.pitch, block.pitch, 0, block.ysize};
        bool fits = array->holds(at.x * unit, at.y, width, p.extent.height) && at.z + p.extent.depth <= at_least_one(array->extent.depth);
        return {fits ? array->at(at.x * unit, at.y, at.z) : nullptr, array->pitch(), 0, array->rows()};
    };
    cudaPitchedPtr to = side(p.dstArray, p.dstPtr, p.dstPos), from = side(p.srcArray, p.srcPtr, p.srcPos);
    if (!to.ptr || !from.ptr) return refuse(cudaErrorInvalidValue);
    for (size_t z = 0; z < p.extent.depth; ++z) {
        char *target = (char*)to.ptr + z * to.pitch * to.ysize, *source = (char*)from.ptr + z * from.pitch * from.ysize;
        if (cudaError_t error = copy(target, to.pitch, source, from.pitch, width, p.extent.height, p.kind, is_async)) return error;
    }
    return cudaSuccess;
}
cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) { return copy_3d(*parameters, false); }
cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* parameters, cudaStream_t stream) { ON(stream); return copy_3d(*parameters, true); }

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource, const cudaTextureDesc* how, const cudaResourceViewDesc* view) {
    if (view || how->sRGB || how->maxAnisotropy > 1 || resource->resType == cudaResourceTypeMipmappedArray) harness_missing("cudaCreateTextureObject with a view, sRGB, anisotropy or mipmaps");
    cudaArray on;
    size_t pitch = 0;
    if (resource->resType == cudaResourceTypeArray) {
        on = *resource->res.array.array;
    } else if (resource->resType == cudaResourceTypeLinear) {
        auto& linear = resource->res.linear;
        on = {(char*)linear.devPtr, linear.desc, {linear.sizeInBytes / at_least_one(texel_bytes(linear.desc)), 0, 0}, 0};
    } else {
        auto& rows = resource->res.pitch2D;
        on = {(char*)rows.devPtr, rows.desc, {rows.width, rows.height, 0}, 0}, pitch = rows.pitchInBytes;
    }
    return give(texture, ask("create_texture", on.start, on.extent.width, on.extent.height, on.extent.depth, pitch ? pitch : on.pitch(),
                             on.format.x, on.format.y, on.format.z, on.format.w, on.format.f, resource->resType, on.flags & cudaArrayLayered,
                             how->addressMode[0], how->addressMode[1], how->addressMode[2], how->filterMode, how->readMode,
                             how->normalizedCoords, how->borderColor));
}
cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) { return status(ask("destroy_texture", texture)); }

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface, const cudaResourceDesc* resource) {
    cudaTextureDesc plain = {};
    if (resource->resType != cudaResourceTypeArray) return refuse(cudaErrorInvalidValue);
    return cudaCreateTextureObject(surface, resource, &plain, nullptr);
}
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) { return cudaDestroyTextureObject(surface); }
