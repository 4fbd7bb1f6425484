// Both directions as one gather, with no atomics. Call a row of y, or every s-th element of a row of x, a line: all
// have Wo elements, and each entry of the table adds a rotated source line to a target line.
//
// Reading shared memory is what limits `staged`, at one load for each multiply-add. Here a block takes a group of four
// target lines in four channels, so one 16-byte load feeds 16 multiply-adds. table.py regroups the table for that:
//   tasks        (group, first longitude, longitudes a thread), the longest first
//   targets      where a group's lines start, or -1
//   stage_start  a group's stages. A stage is up to LINES source lines, in shared memory together
//   stage_lines  where those start, or -1
//   entry_start  a stage's entries: (offset of the line in shared memory, rotation), and a value for each target
#include "../common.cuh"

constexpr int LINES = 4, THREADS = 256;

struct Side {
    int plane, stride;  // elements from one channel to the next, and from one longitude of a line to the next
};

#define LINE_TABLE const Pack<4>* __restrict__ values, const int2* __restrict__ entries, const int* __restrict__ entry_start, \
                   const int* __restrict__ stage_lines, const int* __restrict__ stage_start, const int* __restrict__ targets

template <int PER>
__device__ void gather(int group, int first, int Wo, int channels, Side from, Side to, LINE_TABLE,
                       const float* __restrict__ source, float* __restrict__ target) {
    extern __shared__ Pack<4> staged[];
    __shared__ Pack<4> staged_values[THREADS];
    __shared__ int2 staged_entries[THREADS];
    float sums[PER][4][4] = {};
    unsigned wo[PER];
#pragma unroll
    for (int i = 0; i < PER; ++i) wo[i] = min(first + i * THREADS + (int)threadIdx.x, Wo - 1);
    for (int stage = stage_start[group]; stage < stage_start[group + 1]; ++stage) {
        int starts[LINES];
#pragma unroll
        for (int line = 0; line < LINES; ++line) starts[line] = stage_lines[LINES * stage + line];
        // The entries go through shared memory too, THREADS at a time, and each batch is fetched while the last is used.
        int z = entry_start[stage], end = entry_start[stage + 1];
        int2 next_entry = entries[min(z + (int)threadIdx.x, end - 1)];
        Pack<4> next_value = values[min(z + (int)threadIdx.x, end - 1)];
        for (int w = threadIdx.x; w < Wo; w += THREADS) {
            Pack<4> loaded[LINES];
#pragma unroll
            for (int k = 0; k < 4 * LINES; ++k)
                loaded[k / 4].at[k % 4] = starts[k / 4] >= 0 && k % 4 < channels ? source[k % 4 * from.plane + starts[k / 4] + w * from.stride] : 0.f;
#pragma unroll
            for (int line = 0; line < LINES; ++line) staged[line * Wo + w] = loaded[line];
        }
        for (; z < end; z += THREADS) {
            staged_entries[threadIdx.x] = next_entry, staged_values[threadIdx.x] = next_value;
            __syncthreads();
            int ahead = z + THREADS + threadIdx.x, count = min(THREADS, end - z);
            if (ahead < end) next_entry = entries[ahead], next_value = values[ahead];
#pragma unroll(PER == 1 ? 4 : 1)
            for (int e = 0; e < count; ++e) {
                int2 entry = staged_entries[e];
                Pack<4> value = staged_values[e];
#pragma unroll
                for (int i = 0; i < PER; ++i) {
                    unsigned w = wo[i] + entry.y;  // if it is below Wo, then w - Wo wraps round to a huge number
                    Pack<4> element = staged[entry.x + min(w, w - Wo)];
#pragma unroll
                    for (int k = 0; k < 16; ++k) sums[i][k / 4][k % 4] += value.at[k / 4] * element.at[k % 4];
                }
            }
            __syncthreads();
        }
    }
#pragma unroll
    for (int line = 0; line < 4; ++line) {
        int start = targets[4 * group + line];
#pragma unroll
        for (int k = 0; k < 4 * PER; ++k) {
            int i = k / 4, channel = k % 4, w = first + i * THREADS + threadIdx.x;
            if (start >= 0 && channel < channels && w < Wo) target[channel * to.plane + start + w * to.stride] = sums[i][line][channel];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    lines(int channels, int Wo, int source_plane, int source_stride, int target_plane, int target_stride,
          const int4* __restrict__ tasks, LINE_TABLE, const float* __restrict__ source, float* __restrict__ target) {
    int4 task = tasks[blockIdx.y];
    size_t channel = 4 * blockIdx.x;
    Side from = {source_plane, source_stride}, to = {target_plane, target_stride};
    source += channel * from.plane, target += channel * to.plane, channels -= channel;
    if (task.z == 1) gather<1>(task.x, task.y, Wo, channels, from, to, values, entries, entry_start, stage_lines, stage_start, targets, source, target);
    else gather<3>(task.x, task.y, Wo, channels, from, to, values, entries, entry_start, stage_lines, stage_start, targets, source, target);
}
