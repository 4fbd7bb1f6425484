// A surface is addressed by its row, and by a byte in that row.
#pragma once

#include "texels.h"

enum class Boundary { TRAP, CLAMP, ZERO };

static const char* const OUTSIDE[] = {
    "accesses a surface outside its width. Its x counts bytes, not elements",
    "accesses a surface outside its height",
    "accesses a surface outside its depth or its layers",
};

// The address, or 0 if the access is dropped.
static u64 surface_address(Thread* thread, Site site, const Position<s32>& at, Boundary boundary, u32 size) {
    Texture surface = texture_for(thread, site, at);
    s64 given[] = {at.coordinates[0], at.coordinates[1], at.has_layer ? at.layer : s64(at.coordinates[2])};
    s64 last[] = {(surface.length(0) * surface.texel_bytes() / size - 1) * size, surface.length(1) - 1, surface.length(2) - 1};
    s64 inside[3];
    for (u32 i = 0; i < 3; ++i) {
        inside[i] = within(given[i], 0, last[i]);
        if (inside[i] != given[i] && boundary == Boundary::ZERO) return 0;
        if (inside[i] != given[i] && boundary == Boundary::TRAP) ptx_fail(thread, site, OUT_OF_BOUNDS, OUTSIDE[i]);
    }
    return surface.row(inside[1], inside[2]) + inside[0];
}

__attribute__((noinline)) static const void* load_surface(Thread* thread, Site site, const Position<s32>& at, Boundary boundary, u32 size) {
    static const u64 zeros[2] = {};
    u64 address = surface_address(thread, site, at, boundary, size);
    return address ? ptx_load(thread, site, GLOBAL | size, address) : zeros;
}

__attribute__((noinline)) static void store_surface(Thread* thread, Site site, const Position<s32>& at, Boundary boundary, u32 size, const void* value) {
    if (u64 address = surface_address(thread, site, at, boundary, size)) ptx_store(thread, site, GLOBAL | size, address, value);
}
