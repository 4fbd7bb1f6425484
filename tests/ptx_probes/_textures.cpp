// The CUDA runtime's calls for _textures.py.
#include <cuda_runtime.h>

struct Fields {
    long long width, height, depth, pitch, x, y, z, w, kind, resource, is_layered, modes[3], filter, read, normalized;
};

static cudaArray_t array;

// `memory` is on the device. An array is filled from it.
extern "C" int copy_array(const Fields* f, void* memory, bool into_array) {
    size_t rows = f->height ? f->height : 1;
    cudaMemcpy3DParms copy = {};
    copy.extent = make_cudaExtent(f->width, rows, f->depth ? f->depth : 1);
    copy.kind = cudaMemcpyDeviceToDevice;
    (into_array ? copy.srcPtr : copy.dstPtr) = make_cudaPitchedPtr(memory, f->pitch, f->width, rows);
    (into_array ? copy.dstArray : copy.srcArray) = array;
    return cudaMemcpy3D(&copy);
}

extern "C" int create(const Fields* f, const float* border, void* memory, bool is_surface, unsigned long long* handle) {
    cudaChannelFormatDesc format = {int(f->x), int(f->y), int(f->z), int(f->w), cudaChannelFormatKind(f->kind)};
    cudaResourceDesc resource = {cudaResourceType(f->resource)};
    if (f->resource == cudaResourceTypeArray) {
        unsigned flags = (f->is_layered ? cudaArrayLayered : 0) | (is_surface ? cudaArraySurfaceLoadStore : 0);
        if (int error = cudaMalloc3DArray(&array, &format, make_cudaExtent(f->width, f->height, f->depth), flags)) return error;
        if (int error = copy_array(f, memory, true)) return error;
        resource.res.array.array = array;
    } else if (f->resource == cudaResourceTypeLinear) {
        resource.res.linear = {memory, format, size_t(f->pitch)};
    } else {
        resource.res.pitch2D = {memory, format, size_t(f->width), size_t(f->height), size_t(f->pitch)};
    }
    if (is_surface) return cudaCreateSurfaceObject(handle, &resource);
    cudaTextureDesc sampling = {};
    for (int i = 0; i < 3; ++i) sampling.addressMode[i] = cudaTextureAddressMode(f->modes[i]);
    for (int i = 0; i < 4; ++i) sampling.borderColor[i] = border[i];
    sampling.filterMode = cudaTextureFilterMode(f->filter);
    sampling.readMode = cudaTextureReadMode(f->read);
    sampling.normalizedCoords = f->normalized;
    return cudaCreateTextureObject(handle, &resource, &sampling, nullptr);
}
