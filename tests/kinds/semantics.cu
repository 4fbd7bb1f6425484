// Right kernels that lean on CUDA's semantics. Each computes y = 2 x in a roundabout way, unless it says otherwise.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name) extern "C" __global__ void name(int n, const float* x, float* y)
__device__ int position() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(vector_with_tail) {
    int i = 4 * position();
    if (i + 3 < n) {
        float4 v = *(const float4*)(x + i);
        *(float4*)(y + i) = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
    } else {
        for (; i < n; ++i) y[i] = 2 * __ldg(x + i);
    }
}

KERNEL(shuffles) {
    int i = position(), lane = threadIdx.x % 32;
    float v = i < n ? x[i] : 0.f;
    float crossed = __shfl_xor_sync(~0u, __shfl_xor_sync(~0u, v, 5), 5);
    float back = __shfl_up_sync(~0u, __shfl_down_sync(~0u, v, 3, 8), 3, 8);
    float mirrored = __shfl_sync(~0u, __shfl_sync(~0u, v, 15 - lane % 16, 16), 15 - lane % 16, 16);
    if (i < n) y[i] = crossed + (lane % 8 >= 3 ? back : mirrored);
}

KERNEL(votes) {
    int i = position(), lane = threadIdx.x % 32;
    unsigned live = __ballot_sync(~0u, i < n);
    int in_block = __syncthreads_count(i < n), anywhere = __syncthreads_or(threadIdx.x == 7), all = __syncthreads_and(threadIdx.x != 7);
    if (i >= n) return;
    bool right = __popc(live) == min(32, n - (i - lane)) && in_block == min((int)blockDim.x, n - i + (int)threadIdx.x) && anywhere && !all;
    right &= __all_sync(live, i < n) && __any_sync(live, lane == 0) && !__any_sync(live, i < 0);
    right &= __match_any_sync(live, lane / 4) == (15u << lane / 4 * 4 & live);
    right &= __activemask() >> lane & 1;
    y[i] = right ? 2 * x[i] : 0;
}

__constant__ float factors[2] = {0.5f, 4.f};
KERNEL(constant_memory) {
    if (position() < n) y[position()] = x[position()] * factors[n % 2] * factors[1 - n % 2];
}

template <typename T> __device__ T* dynamic() {
    extern __shared__ __align__(16) unsigned char raw[];
    return reinterpret_cast<T*>(raw);
}
KERNEL(both_shared_memories) {
    __shared__ float first[64], second[64];
    float* third = dynamic<float>() + 14000;  // past the 48 KiB that a launch gets without asking
    int i = position(), t = threadIdx.x;
    first[63 - t] = i < n ? x[i] : 0.f;
    __syncthreads();
    second[t ^ 33] = 2 * first[t];
    __syncthreads();
    third[t] = second[t ^ 33];
    __syncthreads();
    if (i < n) y[i] = third[63 - t];
}

KERNEL(atomics) {
    __shared__ int count, highest;
    __shared__ unsigned bits, ticket;
    __shared__ unsigned long long wide;
    if (threadIdx.x == 0) count = highest = bits = ticket = wide = 0;
    __syncthreads();
    atomicAdd(&count, 3), atomicSub(&count, 1), atomicMax(&highest, threadIdx.x), atomicOr(&bits, 1u << threadIdx.x % 32);
    atomicInc(&ticket, 9);
    for (unsigned long long old = 0, seen; (seen = atomicCAS(&wide, old, old + (1ull << 40))) != old;) old = seen;
    __syncthreads();
    bool right = count == 128 && highest == 63 && bits == ~0u && ticket == 4 && wide == 64ull << 40;
    if (position() < n) y[position()] = right ? 2 * x[position()] : 0;
}

KERNEL(lock) {
    __shared__ int mutex;
    __shared__ volatile int count;
    if (threadIdx.x == 0) mutex = count = 0;
    __syncthreads();
    while (atomicCAS(&mutex, 0, 1)) continue;
    __threadfence_block();
    count = count + 1;
    __threadfence_block();
    atomicExch(&mutex, 0);
    __syncthreads();
    if (position() < n) y[position()] = x[position()] * count / 32;
}

KERNEL(flag_between_warps) {
    __shared__ volatile int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 40) ready = 2;
    if (threadIdx.x < 32 || threadIdx.x == 40)
        while (!ready) continue;
    __syncthreads();
    if (position() < n) y[position()] = x[position()] * ready;
}

KERNEL(same_value_from_many_threads) {
    __shared__ int flags;
    if (threadIdx.x == 0) flags = 0;
    __syncthreads();
    flags |= 2;
    __syncthreads();
    if (position() < n) y[position()] = x[position()] * flags;
}

KERNEL(warp_barrier) {
    __shared__ float passed[64];
    int i = position();
    passed[threadIdx.x ^ 1] = i < n ? x[i] : 0.f;
    __syncwarp();
    passed[threadIdx.x] *= 2;
    __syncwarp();
    if (i < n) y[i] = passed[threadIdx.x ^ 1];
}

KERNEL(returns_before_barrier) {
    __shared__ float kept[64];
    if (position() >= n) return;
    kept[threadIdx.x] = x[position()];
    __syncthreads();
    y[position()] = 2 * kept[threadIdx.x];
}

// The last block to finish does all the work.
__device__ unsigned finished;
KERNEL(last_block) {
    __shared__ bool is_last;
    if (position() < n) y[position()] = x[position()];
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    for (int i = threadIdx.x; is_last && i < n; i += blockDim.x) y[i] = 2 * ((volatile float*)y)[i];
}

KERNEL(intrinsics) {
    int i = position();
    if (i >= n) return;
    float s, c;
    sincosf(x[i], &s, &c);
    bool right = __clz(1) == 31 && __ffs(8) == 4 && __brev(1) == 1u << 31 && __umulhi(1u << 31, 4) == 2;
    right &= __float2int_rn(2.5f + 0 * n) == 2 && __float2int_rz(1e30f * n) == 2147483647 && __float_as_int(1.f) == 0x3f800000;
    right &= __byte_perm(0x03020100, 0x07060504, 0x7531) == 0x07050301 && __funnelshift_l(1u << 31, 1, 1) == 3;
    right &= fabsf(s * s + c * c - 1) < 1e-6f && fabs(rsqrt(4.0) - cospi(1 / 3.0)) < 1e-15 && __saturatef(7.f) == 1;
    right &= __half2float(__float2half(1 + 0x1p-11f)) == 1 && __half2float(__float2half(1 + 0x3p-11f)) == 1 + 0x1p-9f;
    right &= __half_as_ushort(__float2half(0x1p-24f)) == 1 && __hisinf(__float2half(65520.f)) && !__hisinf(__float2half_rz(1e9f));
    right &= __bfloat162float(__float2bfloat16(1 + 0x3p-8f)) == 1 + 0x1p-6f;
    right &= __high2float(__hfma2(__floats2half2_rn(1, 2), __float2half2_rn(3), __floats2half2_rn(0, 1))) == 7;
    y[i] = right ? __fmaf_rn(x[i], 1.f, ldexpf(x[i], 0)) : 0;
}

namespace outer {
template <int FACTOR, bool USED> __global__ void in_namespace(size_t n, const float* __restrict__ x, float* y, float* unused) {
    for (size_t i = position(); USED && !unused && i < n; i += gridDim.x * blockDim.x) y[i] = FACTOR * x[i];
}
}  // namespace outer

KERNEL(three_dimensions) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, i = block * 64 + rank;
    bool right = __shfl_sync(~0u, rank, 0) == rank / 32 * 32;
    if (i < n) y[i] = right ? 2 * x[i] : 0;
}

KERNEL(inline_ptx) {
    if (position() < n) asm volatile("add.f32 %0, %1, %1;" : "=f"(y[position()]) : "f"(x[position()]));
}
