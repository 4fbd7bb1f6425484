#pragma once

#include "fragments.h"

// The register number `matrix` of the lanes holds that matrix.
static inline u16& half_of(const Lanes& lanes, u32 matrix, u32 row, u32 column) {
    return ((u16*)lanes.of<Share>(4 * row + column / 2).registers)[2 * matrix + column % 2];
}

struct Move {
    u32 stores, space, count, transposes;
};

// Each of the first lanes gives the address of one row, and it is that lane which accesses the row.
__attribute__((noinline)) static void move_matrices(Thread* thread, Site site, const Move& form, u64 address, u32* registers) {
    struct Row : Share { const Move& form; u64 address; } own = {{site, (char*)registers}, form, address};
    access_together(thread, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        const Move form = lanes.of<Row>(0).form;
        for (u32 lane = 0; lane < 8 * form.count; ++lane) {
            const Row& row = lanes.of<Row>(lane);
            if (form.space == GENERIC && (row.address + (1ull << 40)) >> 56 != SHARED_WINDOW >> 56)
                ptx_fail(lanes.threads[lane], row.site, CRASH, "gives ldmatrix or stmatrix an address outside shared memory");
            auto held = [&](u32 i) -> u16& { return form.transposes ? half_of(lanes, lane / 8, i, lane % 8) : half_of(lanes, lane / 8, lane % 8, i); };
            if (form.stores) {
                u16 halves[8];
                for (u32 i = 0; i < 8; ++i) halves[i] = held(i);
                ptx_store(lanes.threads[lane], row.site, form.space | 16, row.address, halves);
            } else {
                auto halves = (const u16*)ptx_load(lanes.threads[lane], row.site, form.space | 16, row.address);
                for (u32 i = 0; i < 8; ++i) held(i) = halves[i];
            }
        }
    }, own);
}

__attribute__((noinline)) static u32 transposed(Thread* thread, Site site, u32 pair) {
    Share own = {site, (char*)&pair};
    ptx_converge(thread, site, ~0u, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        for (u32 row = 0; row < 8; ++row) {
            for (u32 column = 0; column < row; ++column) {
                u16 below = half_of(lanes, 0, row, column);
                half_of(lanes, 0, row, column) = half_of(lanes, 0, column, row), half_of(lanes, 0, column, row) = below;
            }
        }
    }, &own);
    return pair;
}
