// How a matrix is spread over the registers of a warp, and how its lanes meet to work on it.
#pragma once

#include "../machine.h"

// A struct that an instruction's translation fills in. Instructions that are alike share it.
template <class T, u32... Fields> constexpr T FORM = {Fields...};

// A matrix is cut into tiles of 8 rows. Four lanes share a tile's row, and each has `run` adjacent elements of it.
// A lane's registers go through the bands of rows, in a band from left to right, and there from top to bottom.
struct Fragment {
    u32 rows, columns;
    u32 size;  // of an element, in bytes. Narrower ones count as one for each byte that they fill.
    u32 run, band;
    u32 is_transposed;  // the rows are the matrix's columns

    constexpr u32 bytes_per_lane() const { return rows * columns * size / 32; }
};

// Calls `visit` with the lane that holds each run, its offset in that lane's registers, its row and its first column.
template <class Visit> static inline void for_each_run(const Fragment fragment, Visit visit) {
    u32 offset = 0;
    for (u32 band = 0; band < fragment.rows; band += fragment.band)
        for (u32 left = 0; left < fragment.columns; left += 4 * fragment.run)
            for (u32 top = band; top < band + fragment.band; top += 8, offset += fragment.run * fragment.size)
                for (u32 lane = 0; lane < 32; ++lane) visit(lane, offset, top + lane / 4, left + lane % 4 * fragment.run);
}

static inline u64 element_at(const char* bytes, u32 size) {
    return size == 2 ? *(const u16*)bytes : size == 4 ? *(const u32*)bytes : size == 1 ? *(const u8*)bytes : *(const u64*)bytes;
}

static inline void set_element(char* bytes, u32 size, u64 bits) {
    if (size == 4) *(u32*)bytes = bits;
    else if (size == 2) *(u16*)bytes = bits;
    else if (size == 1) *(u8*)bytes = bits;
    else *(u64*)bytes = bits;
}

// What each lane brings to an instruction. One that needs more derives from it.
struct Share {
    Site site;
    char* registers;
};

// Puts the fragments that lie at `start` in the lanes' registers together, row by row.
__attribute__((noinline)) static void gather(const Lanes& lanes, u32 start, const Fragment& given, u64* matrix) {
    const Fragment fragment = given;
    u32 down = fragment.is_transposed ? 1 : fragment.columns, right = fragment.is_transposed ? fragment.rows : 1;
    for_each_run(fragment, [=, &lanes](u32 lane, u32 offset, u32 row, u32 column) {
        const char* run = lanes.of<Share>(lane).registers + start + offset;
        for (u32 i = 0; i < fragment.run; ++i) matrix[row * down + (column + i) * right] = element_at(run + i * fragment.size, fragment.size);
    });
}

// Its reverse, to the start of the lanes' registers.
__attribute__((noinline)) static void scatter(const Lanes& lanes, const Fragment& given, const u64* matrix) {
    const Fragment fragment = given;
    u32 down = fragment.is_transposed ? 1 : fragment.columns, right = fragment.is_transposed ? fragment.rows : 1;
    for_each_run(fragment, [=, &lanes](u32 lane, u32 offset, u32 row, u32 column) {
        char* run = lanes.of<Share>(lane).registers + offset;
        for (u32 i = 0; i < fragment.run; ++i) set_element(run + i * fragment.size, fragment.size, matrix[row * down + (column + i) * right]);
    });
}

// Each `Finish` of a matrix instruction begins with this.
static void require_whole_warp(const Lanes& lanes) {
    u32 first = __builtin_ctz(lanes.present);
    Site site = lanes.of<Share>(first).site;
    if (lanes.present != ~0u)
        ptx_fail(lanes.threads[first], site, RACE, "executes a matrix instruction without all 32 lanes of its warp. Make all of them pass through it");
    for (u32 lane = 1; lane < 32; ++lane)
        if (lanes.of<Share>(lane).site != site)
            ptx_fail(lanes.threads[0], site, RACE, "executes a matrix instruction while other lanes of its warp execute another. Make all of them pass through one");
}

// The warp accesses memory as one, so whatever any lane does afterwards follows the accesses of all.
static void access_together(Thread* thread, Finish access, Share& share) {
    ptx_converge(thread, share.site, ~0u, access, &share);
    ptx_converge(thread, share.site, ~0u, [](const Lanes&) {}, nullptr);
}
