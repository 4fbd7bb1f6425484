// What the recipes of docs/launchers.md include.
#pragma once
#include <curand_kernel.h>

#define EACH_THREAD int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)

__global__ void widen(int n, float width, const float* x, float* y) { EACH_THREAD y[i] = width * x[i]; }

class Filter {
    float width;

public:
    explicit Filter(float width) : width(width) {}
    void apply(int n, const float* x, float* y) const { widen<<<(n + 63) / 64, 64>>>(n, width, x, y); }
};

__global__ void heat_step(int n, const float* now, float* next) { EACH_THREAD next[i] = 0.5f * (now[i] + now[(i + 1) % n]); }

__global__ void resample(int n, cudaTextureObject_t texture, float* y) { EACH_THREAD y[i] = tex2D<float>(texture, i + 1.0f, 0.5f); }

__global__ void add_noise(int n, curandState* states, const float* x, float* y) { EACH_THREAD y[i] = x[i] + curand_uniform(&states[i]); }

struct Particle { float x, y, vx, vy; };

__global__ void move(int n, float dt, Particle* all) { EACH_THREAD all[i].x += dt * all[i].vx, all[i].y += dt * all[i].vy; }

__global__ void sum_rows(int n, const float* const* rows, float* y) { EACH_THREAD y[i] = rows[0][i] + rows[1][i]; }
