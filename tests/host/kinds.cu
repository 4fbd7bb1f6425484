// Launchers of y = 2 * x, right and wrong. The name of each begins with the result that it must get.
#include <cooperative_groups.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <stdexcept>
#include <thread>
#include <vector>

using Launcher = cudaError_t (*)(int, const float*, float*, cudaStream_t);
static std::vector<Launcher> launchers;

#define KIND(name)                                                   \
    cudaError_t name(int, const float*, float*, cudaStream_t);       \
    static bool name##_listed = (launchers.push_back(name), true);   \
    cudaError_t name(int n, const float* x, float* y, cudaStream_t stream)
#define DONE return cudaSuccess
#define BYTES (n * sizeof(float))
#define GRID (n + 63) / 64, 64

cudaError_t launch(int kind, int n, const float* x, float* y, cudaStream_t stream) { return launchers[kind](n, x, y, stream); }

namespace {
__global__ void scale(int n, float factor, const float* x, float* y) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = factor * x[i];
}
}  // namespace

__global__ void add(int n, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i];
}

__constant__ float factors[2];
__device__ float stored_factor;

__global__ void store_factor() { stored_factor = factors[1]; }

__global__ void by_stored_factor(int n, const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = stored_factor * x[i];
}

__global__ void through_shared(int n, const float* x, float* y, int at, bool waits) {
    extern __shared__ float tile[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[at + 63 - threadIdx.x] = i - threadIdx.x + 63 - threadIdx.x < n ? x[i - threadIdx.x + 63 - threadIdx.x] : 0;
    if (waits) __syncthreads();
    if (i < n) y[i] = 2 * tile[at + threadIdx.x];
}

__global__ void in_two_phases(int n, const float* x, float* y) {
    auto grid = cooperative_groups::this_grid();
    for (int i = grid.thread_rank(); i < n; i += grid.size()) y[n - 1 - i] = x[n - 1 - i];
    grid.sync();
    for (int i = grid.thread_rank(); i < n; i += grid.size()) y[i] *= 2;
}

__global__ void fetch(int n, cudaTextureObject_t texture, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * tex2D<float>(texture, i + 0.5f, 0.5f);
}

KIND(passed__plain) { scale<<<GRID, 0, stream>>>(n, 2, x, y); DONE; }

KIND(passed__asks_about_the_gpu) {
    int device, sms, blocks, least_grid, block;
    cudaDeviceProp properties;
    cudaSetDevice(0);
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device);
    cudaGetDeviceProperties(&properties, device);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, scale, 256, 0);
    cudaOccupancyMaxPotentialBlockSize(&least_grid, &block, scale);
    assert(sms == properties.multiProcessorCount && blocks == properties.maxThreadsPerMultiProcessor / 256);
    assert(block * least_grid == sms * properties.maxThreadsPerMultiProcessor);
    scale<<<sms / 16 + 1, properties.warpSize>>>(n, 2, x, y);
    DONE;
}

KIND(passed__allocates_clears_and_copies) {
    float* sum;
    cudaMalloc(&sum, BYTES);
    cudaMemsetAsync(sum, 0, BYTES, stream);
    for (int step = 0; step < 2; ++step) add<<<GRID, 0, stream>>>(n, x, sum);
    cudaMemcpyAsync(y, sum, BYTES, cudaMemcpyDeviceToDevice, stream);
    return cudaFree(sum);
}

KIND(passed__keeps_a_workspace) {
    static float* workspace;
    if (!workspace) cudaMalloc(&workspace, BYTES);
    scale<<<GRID>>>(n, 4, x, workspace);
    scale<<<GRID>>>(n, 0.5, workspace, y);
    DONE;
}

KIND(passed__fills_and_reads_symbols) {
    float two = 2, stored = 0;
    cudaMemcpyToSymbol(factors, &two, sizeof two, sizeof(float));
    store_factor<<<1, 1>>>();
    cudaMemcpyFromSymbol(&stored, stored_factor, sizeof stored);
    if (stored == 2) by_stored_factor<<<GRID>>>(n, x, y);
    DONE;
}

KIND(passed__works_on_streams_of_its_own) {
    cudaStream_t side;
    cudaEvent_t ready;
    float *pinned, *copy;
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaEventCreate(&ready);
    cudaMallocHost(&pinned, BYTES);
    cudaEventRecord(ready, stream);
    cudaStreamWaitEvent(side, ready);
    cudaMallocAsync(&copy, BYTES, side);
    cudaMemcpyAsync(pinned, x, BYTES, cudaMemcpyDeviceToHost, side);
    cudaMemcpyAsync(copy, pinned, BYTES, cudaMemcpyHostToDevice, side);
    scale<<<GRID, 0, side>>>(n, 2, copy, y);
    cudaFreeAsync(copy, side);
    cudaStreamSynchronize(side);
    cudaFreeHost(pinned), cudaEventDestroy(ready), cudaStreamDestroy(side);
    return cudaDeviceReset();
}

KIND(passed__takes_the_arrays_for_the_hosts) {
    float* own;
    cudaMalloc(&own, BYTES);
    cudaMemcpy(own, x, BYTES, cudaMemcpyHostToDevice);
    scale<<<GRID>>>(n, 2, own, own);
    cudaMemcpy(y, own, BYTES, cudaMemcpyDeviceToHost);
    return cudaFree(own);
}

KIND(passed__opts_in_to_shared_memory) {
    cudaFuncSetAttribute(through_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);
    through_shared<<<GRID, 60000>>>(n, x, y, 14000, true);
    DONE;
}

KIND(passed__recovers_from_an_error) {
    scale<<<1, 2048>>>(n, 2, x, y);
    if (cudaGetLastError()) scale<<<1, 64>>>(n, 2, x, y);
    DONE;
}

KIND(passed__cooperative) {
    void* arguments[] = {&n, &x, &y};
    return cudaLaunchCooperativeKernel((void*)in_two_phases, 3, 32, arguments, 0, stream);
}

KIND(passed__launch_configuration) {
    cudaLaunchConfig_t config = {3, 32, 0, stream};
    return cudaLaunchKernelEx(&config, scale, n, 2.0f, x, y);
}

KIND(passed__texture) {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaTextureDesc reading = {};
    cudaTextureObject_t texture;
    cudaMallocArray(&resource.res.array.array, &format, n, 1);
    cudaMemcpy2DToArray(resource.res.array.array, 0, 0, x, BYTES, BYTES, 1, cudaMemcpyDeviceToDevice);
    cudaCreateTextureObject(&texture, &resource, &reading, nullptr);
    fetch<<<GRID>>>(n, texture, y);
    cudaDeviceSynchronize();
    cudaDestroyTextureObject(texture);
    return cudaFreeArray(resource.res.array.array);
}

KIND(passed__texture_on_the_input) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {(void*)x, cudaCreateChannelDesc<float>(), size_t(n), 1, (BYTES + 31) / 32 * 32};
    cudaTextureDesc reading = {};
    cudaTextureObject_t texture;
    if (cudaError_t error = cudaCreateTextureObject(&texture, &resource, &reading, nullptr)) return error;
    fetch<<<GRID>>>(n, texture, y);
    cudaDeviceSynchronize();
    return cudaDestroyTextureObject(texture);
}

static cudaTextureObject_t texture_on(const float* memory, int n) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {(void*)memory, cudaCreateChannelDesc<float>(), size_t(n), 1, (BYTES + 31) / 32 * 32};
    cudaTextureDesc reading = {};
    cudaTextureObject_t texture = 0;
    cudaCreateTextureObject(&texture, &resource, &reading, nullptr);
    return texture;
}

KIND(passed__texture_on_what_an_earlier_launch_wrote) {
    scale<<<GRID>>>(n, 1, x, y);
    cudaTextureObject_t texture = texture_on(y, n);
    fetch<<<GRID>>>(n, texture, y);
    cudaDeviceSynchronize();
    return cudaDestroyTextureObject(texture);
}

__global__ void to_surface(int n, const float* x, cudaSurfaceObject_t surface) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) surf2Dwrite(x[i], surface, i * sizeof(float), 0);
}

KIND(passed__surface) {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaTextureDesc reading = {};
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    cudaMallocArray(&resource.res.array.array, &format, n, 1, cudaArraySurfaceLoadStore);
    cudaCreateSurfaceObject(&surface, &resource);
    cudaCreateTextureObject(&texture, &resource, &reading, nullptr);
    to_surface<<<GRID>>>(n, x, surface);
    fetch<<<GRID>>>(n, texture, y);
    cudaDeviceSynchronize();
    cudaDestroySurfaceObject(surface), cudaDestroyTextureObject(texture);
    return cudaFreeArray(resource.res.array.array);
}

KIND(crash__texture_is_misaligned) {
    texture_on(x + 1, n);
    scale<<<GRID>>>(n, 2, x, y);
    DONE;
}

void of_another_file(int);

__global__ void set_two(float* factor) { *factor = 2; }

static float* pinned_floats(int count) {
    static float* kept;
    if (!kept) cudaMallocHost(&kept, count * sizeof(float));
    return kept;
}

KIND(passed__a_kernel_reads_what_was_copied_to_the_host) {
    cudaMemcpyAsync(pinned_floats(n), x, BYTES, cudaMemcpyDeviceToHost, stream);
    scale<<<GRID, 0, stream>>>(n, 2, pinned_floats(n), y);
    return cudaDeviceSynchronize();
}

KIND(passed__polls_for_a_result) {
    volatile float* factor = pinned_floats(1);
    *factor = 0;
    set_two<<<1, 1>>>(pinned_floats(1));
    for (time_t start = time(nullptr); !*factor && time(nullptr) < start + 20;) {}
    scale<<<GRID>>>(n, *factor, x, y);
    DONE;
}

KIND(passed__threads) {
    std::vector<std::thread> threads;
    for (int part = 0; part < 4; ++part)
        threads.emplace_back([=] {
            int first = n * part / 4, end = n * (part + 1) / 4;
            for (int again = 0; again < 5; ++again) scale<<<GRID>>>(end - first, 2, x + first, y + first), cudaDeviceSynchronize();
        });
    for (std::thread& each : threads) each.join();
    DONE;
}

KIND(out_of_bounds__in_a_thread) {
    std::thread([=] { scale<<<GRID>>>(n + 1, 2, x, y), cudaDeviceSynchronize(); }).join();
    DONE;
}

// What these do on a GPU is undefined, or up to chance.
KIND(mismatch__cpu_reads_before_waiting) {
    *pinned_floats(1) = 0;
    set_two<<<1, 1>>>(pinned_floats(1));
    scale<<<GRID>>>(n, *pinned_floats(1), x, y);
    return cudaDeviceSynchronize();
}

KIND(mismatch__cpu_reuses_a_staging_buffer) {
    *pinned_floats(1) = 2;
    cudaMemcpyToSymbolAsync(stored_factor, pinned_floats(1), sizeof(float));
    *pinned_floats(1) = 3;
    by_stored_factor<<<GRID>>>(n, x, y);
    DONE;
}

KIND(out_of_bounds__cpu_keeps_an_address) { static const float* first = x; return passed__plain(n, first, y, stream); }
KIND(out_of_bounds__cpu_pinned_memory) { pinned_floats(n)[n] = 0; return passed__plain(n, x, y, stream); }
KIND(crash__cpu_destroyed_stream) { cudaStreamCreate(&stream), cudaStreamDestroy(stream); return passed__plain(n, x, y, stream); }
KIND(crash__cpu_event_never_created) { cudaEventRecord(nullptr); return passed__plain(n, x, y, stream); }
KIND(crash__cpu_reads_freed_memory) { cudaFreeHost(pinned_floats(1)); scale<<<GRID>>>(n, 2 + *pinned_floats(1), x, y); DONE; }
KIND(unsupported__cpu_large_pool) { void* pool; return cudaMalloc(&pool, size_t(5) << 30); }

KIND(passed__mentions_another_file) { if (n < 0) of_another_file(n); return passed__plain(n, x, y, stream); }
KIND(compile_error__calls_another_file) { of_another_file(n); DONE; }

KIND(mismatch__wrong_argument) { scale<<<GRID>>>(n, 3, x, y); DONE; }
KIND(unwritten__launches_nothing) { DONE; }
KIND(unwritten__grid_rounded_down) { through_shared<<<n / 64 + (n < 64), 64, 256>>>(n - (n < 64), x, y, 0, true); DONE; }
KIND(out_of_bounds__one_too_many) { scale<<<GRID>>>(n + 1, 2, x, y); DONE; }
KIND(race__no_barrier) { through_shared<<<GRID, 256>>>(n, x, y, 0, false); DONE; }
KIND(input_modified__clears_the_input) { scale<<<GRID>>>(n, 2, x, y); return cudaMemset((void*)x, 0, BYTES); }
KIND(out_of_bounds__clears_too_much) { cudaMemset(y, 0, BYTES + 4); return passed__plain(n, x, y, stream); }

KIND(mismatch__trusts_new_memory) {
    float* sum;
    cudaMalloc(&sum, BYTES);
    add<<<GRID>>>(n, x, sum);
    scale<<<GRID>>>(n, 2, sum, y);
    return cudaFree(sum);
}

KIND(out_of_bounds__allocates_too_little) {
    float* own;
    cudaMalloc(&own, BYTES - 1);
    scale<<<GRID>>>(n, 2, x, own);
    scale<<<GRID>>>(n, 1, own, y);
    return cudaFree(own);
}

KIND(unstable__right_only_once) { static int calls; scale<<<GRID>>>(n, calls++ ? 3 : 2, x, y); DONE; }

KIND(crash__block_too_large) { scale<<<GRID>>>(n, 2, x, y); scale<<<1, 2048>>>(n, 2, x, y); DONE; }
KIND(crash__empty_grid) { scale<<<GRID>>>(n, 2, x, y); scale<<<0, 64>>>(n, 2, x, y); DONE; }
KIND(crash__no_opt_in) { through_shared<<<GRID, 60000>>>(n, x, y, 0, true); DONE; }
KIND(crash__too_much_for_the_symbol) { float many[3] = {}; cudaMemcpyToSymbol(factors, many, sizeof many); return passed__plain(n, x, y, stream); }
KIND(crash__frees_twice) { float* own; cudaMalloc(&own, 8); cudaFree(own); cudaFree(own); return passed__plain(n, x, y, stream); }
KIND(crash__too_many_cooperative_blocks) { void* arguments[] = {&n, &x, &y}; return cudaLaunchCooperativeKernel((void*)in_two_phases, 100000, 32, arguments); }
KIND(crash__host_memory_as_the_gpus) { float local[4]; cudaMemset(local, 0, sizeof local); return passed__plain(n, x, y, stream); }
KIND(crash__returns_an_error) { passed__plain(n, x, y, stream); return cudaErrorNotSupported; }
KIND(crash__reads_an_array_on_the_host) { scale<<<GRID>>>(n, 2 + 0 * *(volatile float*)x, x, y); DONE; }
KIND(crash__null_pointer) { *(volatile int*)(size_t)n = 0; DONE; }
KIND(crash__exits) { passed__plain(n, x, y, stream); puts("no such size"); exit(0); }
KIND(crash__asserts) { assert(n % 7 == 5); DONE; }
KIND(crash__divides_by_zero) { volatile int zero = 0; scale<<<n / zero, 64>>>(n, 2, x, y); DONE; }
KIND(crash__terminates) { std::thread never_joined([] {}); DONE; }
KIND(crash__writes_a_variable_on_the_host) { float* at; cudaGetSymbolAddress((void**)&at, stored_factor); *at = 2; DONE; }
KIND(crash__throws) { throw std::runtime_error("no such layout"); }
