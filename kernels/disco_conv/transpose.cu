// An all-to-all exchange of a [B, C, H, W] tensor between P ranks, emulated as P buffers laid end to end. A chunk is
// the part that has the channels of one rank and the longitudes of another.
#include "shards.cuh"

enum Layout {
    BY_CHANNEL,     // rank p holds [B, its channels, H, W]
    BY_LONGITUDE,   // rank q holds [B, C, H, its longitudes]
    PACKED,         // every chunk row-major by itself
    MISREAD_PACKED  // the planted fault: a rank with one channel takes its peers' chunks to be channels-last
};

// Where the elements (b, c, h, the longitudes of rank q) start, and the step from one to the next.
template <Layout LAYOUT>
__device__ int2 place(int B, int H, Split channels, Split longitudes, int b, int c, int h, int q) {
    int p = channels.owner(c), own_c = c - channels.start(p), Cp = channels.size(p), Wq = longitudes.size(q);
    int shard = B * channels.start(p) * H * longitudes.n, row = (b * Cp + own_c) * H + h;
    if (LAYOUT == BY_CHANNEL) return make_int2(shard + row * longitudes.n + longitudes.start(q), 1);
    if (LAYOUT == BY_LONGITUDE) return make_int2(B * channels.n * H * longitudes.start(q) + ((b * channels.n + c) * H + h) * Wq, 1);
    int chunk = shard + B * Cp * H * longitudes.start(q);
    if (LAYOUT == MISREAD_PACKED && channels.size(q) == 1) return make_int2(chunk + (b * H + h) * Wq * Cp + own_c, Cp);
    return make_int2(chunk + row * Wq, 1);
}

// A warp copies one row of one chunk, V elements at a time.
template <int V, Layout FROM, Layout TO>
__global__ void move(int P, int B, int C, int H, int W, const float* __restrict__ source, float* __restrict__ target) {
    int piece = blockIdx.x * blockDim.y + threadIdx.y, row = piece / P, q = piece % P;
    if (row >= B * C * H) return;
    Split channels(C, P), longitudes(W, P);
    int2 from = place<FROM>(B, H, channels, longitudes, row / H / C, row / H % C, row % H, q);
    int2 to = place<TO>(B, H, channels, longitudes, row / H / C, row / H % C, row % H, q);
#pragma unroll 4
    for (int w = V * threadIdx.x; w < longitudes.size(q); w += 32 * V)
        *(Pack<V>*)(target + to.x + w * to.y) = *(const Pack<V>*)(source + from.x + w * from.y);
}
