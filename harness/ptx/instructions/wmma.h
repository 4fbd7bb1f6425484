#pragma once

#include "tensor_core.h"

struct Transfer {
    Fragment fragment;
    u32 is_by_rows;  // the elements of a fragment's row are adjacent in memory
    u32 stores, space;
};

// Each lane accesses the elements that it holds.
__attribute__((noinline)) static void wmma_transfer(Thread* thread, Site site, const Transfer& form, u64 address, s64 stride_in_bits, void* registers) {
    struct Place : Share { const Transfer& form; u64 address; s64 stride_in_bits; } own = {{site, (char*)registers}, form, address, stride_in_bits};
    access_together(thread, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        const Place& first = lanes.of<Place>(0);
        for (u32 lane = 1; lane < 32; ++lane)
            if (lanes.of<Place>(lane).address != first.address || lanes.of<Place>(lane).stride_in_bits != first.stride_in_bits)
                ptx_fail(lanes.threads[lane], first.site, CRASH, "gives a wmma load or store another address or stride than lane 0 does. Give all lanes the same");

        // The CUDA guide asks for 32 bytes at the start, but NVIDIA's own samples keep to 16. Some rows have only 8.
        const Transfer form = first.form;
        const u32 size = form.fragment.size, line = size * (form.is_by_rows ? form.fragment.columns : form.fragment.rows);
        const u32 alignment = line < 16 ? line : 16, piece = form.is_by_rows ? form.fragment.run * size : size;
        const s64 stride = first.stride_in_bits / 8;
        if (first.address % alignment || first.stride_in_bits % (8 * alignment))
            ptx_fail(lanes.threads[0], first.site, CRASH, "gives a wmma load or store an address or a stride that is no multiple of 16 bytes. Align or pad the matrix");

        for_each_run(form.fragment, [&](u32 lane, u32 offset, u32 row, u32 column) {
            u64 address = first.address + (form.is_by_rows ? row * stride + column * size : column * stride + row * size);
            char* held = lanes.of<Share>(lane).registers + offset;
            for (u32 done = 0; done < form.fragment.run * size; done += piece, address += stride) {
                if (form.stores) ptx_store(lanes.threads[lane], first.site, form.space | piece, address, held + done);
                else __builtin_memcpy(held + done, ptx_load(lanes.threads[lane], first.site, form.space | piece, address), piece);
            }
        });
    }, own);
}
