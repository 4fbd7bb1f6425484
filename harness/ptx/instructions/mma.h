// The m8n8k4 of f16 is four products. Each belongs to a quad pair: four adjacent lanes, and those 16 lanes further.
// An H100 computes it without its tensor cores. The other forms of mma are in tensor_core.h.
#pragma once

#include "tensor_core.h"

// A lane's registers are eight for C or D, two for A and two for B.
struct QuadPairs {
    u32 d_type, c_type, is_a_along_k, is_b_along_k;
};

// An element of the accumulator of the quad pair that begins at lane `quad`.
static inline char* quad_pair_element(const Lanes& lanes, u32 quad, u32 type, u32 row, u32 column) {
    u32 lane = type == element::f16 ? row % 4 : (row & 1) + (column & 2);
    u32 offset = type == element::f16 ? 2 * column : 4 * ((row & 2) + (column & 5));
    return lanes.of<Share>(quad + row / 4 * 16 + lane).registers + offset;
}

// An element of A or of B, whose registers begin at `start`. A line is a row of A, or a column of B.
static f32 quad_pair_factor(const Lanes& lanes, u32 quad, u32 start, bool is_along_k, u32 line, u32 k) {
    auto halves = (const u16*)lanes.of<Share>(quad + line / 4 * 16 + (is_along_k ? line % 4 : k)).registers;
    return widened<F16>(halves[2 * start + (is_along_k ? k : line % 4)]);
}

__attribute__((noinline)) static void mma_by_quad_pairs(Thread* thread, Site site, const QuadPairs& form, u32* registers) {
    struct Operands : Share { const QuadPairs& form; } own = {{site, (char*)registers}, form};
    ptx_converge(thread, site, ~0u, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        const QuadPairs form = lanes.of<Operands>(0).form;
        for (u32 quad = 0; quad < 16; quad += 4) {
            f32 sums[64];
            for (u32 at = 0; at < 64; ++at) {
                f32 terms[4];
                for (u32 k = 0; k < 4; ++k)
                    terms[k] = quad_pair_factor(lanes, quad, 8, form.is_a_along_k, at / 8, k) * quad_pair_factor(lanes, quad, 10, form.is_b_along_k, at % 8, k);
                const char* c = quad_pair_element(lanes, quad, form.c_type, at / 8, at % 8);
                f32 before = accumulator_value(form.c_type, element_at(c, form.c_type == element::f16 ? 2 : 4));
                if (form.d_type == element::f16) sums[at] = before + (terms[0] + terms[1]) + (terms[2] + terms[3]);
                else sums[at] = 0.0f + terms[0] + terms[1] + terms[2] + terms[3] + before;
            }
            for (u32 at = 0; at < 64; ++at) {
                char* d = quad_pair_element(lanes, quad, form.d_type, at / 8, at % 8);
                set_element(d, form.d_type == element::f16 ? 2 : 4, accumulator_bits(form.d_type, sums[at]));
            }
        }
    }, &own);
}
