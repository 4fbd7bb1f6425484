// The 16 soft logic gates. Gate g, as four bits from the highest down, is its output for (A, B) = 00, 01, 10, 11.
#pragma once

// The polynomial c0 + cA A + cB B + cAB A B.
struct alignas(16) Coefficients {
    float c0, cA, cB, cAB;
};

__device__ __forceinline__ Coefficients from_truth_table(float t00, float t01, float t10, float t11) {
    return {t00, t10 - t00, t01 - t00, t11 - t10 - t01 + t00};
}

__device__ __forceinline__ Coefficients gate(int g) { return from_truth_table(g >> 3 & 1, g >> 2 & 1, g >> 1 & 1, g & 1); }

// A gate's coefficients are known at compile time, but the compiler may not drop 0 * x by itself.
__device__ __forceinline__ float plus_term(float sum, float coefficient, float x) { return coefficient == 0.f ? sum : sum + coefficient * x; }

// The mixture of all 16 gates, evaluated term by term.
__device__ __forceinline__ float mixture(const float* w, float A, float B) {
    float y = 0.f;
#pragma unroll
    for (int g = 1; g < 16; ++g) {
        Coefficients c = gate(g);
        y += w[g] * plus_term(plus_term(plus_term(c.c0, c.cA, A), c.cB, B), c.cAB, A * B);
    }
    return y;
}

// Its derivative by A (or else by B), term by term. `other` is the input that is held fixed.
__device__ __forceinline__ float mixture_slope(const float* w, bool by_A, float other) {
    float slope = 0.f;
#pragma unroll
    for (int g = 1; g < 15; ++g) {
        Coefficients c = gate(g);
        slope += w[g] * plus_term(by_A ? c.cA : c.cB, c.cAB, other);
    }
    return slope;
}

// The mixture as one polynomial: w M.
__device__ __forceinline__ Coefficients fold(const float* __restrict__ w) {
    Coefficients sum = {};
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
        float4 loaded = reinterpret_cast<const float4*>(w)[quarter];
        float four[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            Coefficients c = gate(4 * quarter + k);
            sum = {plus_term(sum.c0, c.c0, four[k]), plus_term(sum.cA, c.cA, four[k]),
                   plus_term(sum.cB, c.cB, four[k]), plus_term(sum.cAB, c.cAB, four[k])};
        }
    }
    return sum;
}

// A gate that reads one feature twice stands twice in a row in that feature's list: once for A, then once for B.
__device__ __forceinline__ bool is_repeat(const int* fan_gate, int first, int p) {
    return p > first && fan_gate[p - 1] == fan_gate[p];
}

// grad_x[i, s], with everything fetched from global memory.
__device__ __forceinline__ float grad_x_at(int i, int s, int S, const float* x, const int* a, const int* b, const float* w,
                                           const int* fan_start, const int* fan_gate, const float* grad_y) {
    float sum = 0.f;
    for (int p = fan_start[i]; p < fan_start[i + 1]; ++p) {
        int n = fan_gate[p];
        bool by_A = a[n] == i && !is_repeat(fan_gate, fan_start[i], p);
        float other = x[(size_t)(by_A ? b[n] : a[n]) * S + s];
        sum += grad_y[(size_t)n * S + s] * mixture_slope(w + 16 * (size_t)n, by_A, other);
    }
    return sum;
}
