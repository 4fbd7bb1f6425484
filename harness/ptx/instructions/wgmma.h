// A wgmma computes at once. Until it is waited for, its operands in shared memory stay in flight, and a use of its
// results is a fault: see wgmma_results.py.
//
// PTX does not promise it, but the GPUs that have wgmma start one only when all four warps have issued it. CUTLASS relies on that.
#pragma once

#include "tensor_core.h"

struct GroupOptions {
    u32 is_a_shared, transposes_a, transposes_b, negates;
};

// Where a matrix lies in shared memory, in pieces of 16 bytes. A line is a row of A, or a column of B.
struct Descriptor {
    u32 start, leading, stride, base, width;

    explicit Descriptor(u64 bits)
        : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4), stride((bits >> 32 & 0x3fff) << 4), base(bits >> 49 & 7),
          width(bits >> 62 ? 256 >> (bits >> 62) : 16) {}

    // For a matrix whose pieces lie along k.
    u32 along_k(u32 line, u32 byte) const {
        return swizzled(line / 8 * stride + line % 8 * width + byte / width * leading + byte % width);
    }

    // For a transposed one, whose pieces hold 8 lines of 16-bit elements.
    u32 across_k(u32 line, u32 k) const {
        u32 next_lines = width == 16 ? stride : leading, next_k = width == 16 ? leading : stride;
        return swizzled(2 * line / width * next_lines + 2 * line % width + k / 8 * next_k + k % 8 * width);
    }

    u32 swizzled(u32 offset) const {
        u32 address = (start + offset) & 0x3ffff;
        return address ^ (((address >> 7) - base) << 4 & (width - 16));
    }
};

// Reads the lines of a fragment's matrix, from `first` on.
static void read_shared(Thread* thread, Site site, Descriptor place, bool transposes, u32 first, const Fragment fragment, u64* matrix) {
    const u32 next_line = fragment.is_transposed ? 1 : fragment.columns, next_k = fragment.is_transposed ? fragment.rows : 1;
    const u32 size = fragment.size, count = 16 / size, block = thread->block->cluster_ctarank << RANK_SHIFT;
    for (u32 line = 0; line < fragment.rows; line += transposes ? count : 1) {
        for (u32 k = 0; k < fragment.columns; k += transposes ? 1 : count) {
            u32 address = transposes ? place.across_k(first + line, k) : place.along_k(first + line, k * size);
            const char* piece = ptx_begin_read(thread, site, SHARED | 16, block | address, 16, MATRIX_OPERANDS);
            u64* to = matrix + line * next_line + k * next_k;
            for (u32 i = 0; i < count; ++i) to[i * (transposes ? next_line : next_k)] = element_at(piece + i * size, size);
        }
    }
}

__attribute__((noinline)) static void wgmma(Thread* thread, Site site, const Product& form, const GroupOptions& options, u32* registers,
                                            u64 a, u64 b, bool adds, u32 metadata = 0, u32 selector = 0) {
    struct Operands : Factors { const GroupOptions& options; u64 a, b; bool adds; };
    Operands own = {{{site, (char*)registers}, form, metadata, selector}, options, a, b, adds};
    ptx_warpgroup_barrier(thread, site, true);
    ptx_converge(thread, site, ~0u, [](const Lanes& lanes) {
        require_whole_warp(lanes);
        const Operands& first = lanes.of<Operands>(0);
        const Product& form = first.form;
        Thread* leader = lanes.threads[0];
        Matrices all;
        if (first.options.is_a_shared) read_shared(leader, first.site, Descriptor(first.a), first.options.transposes_a, leader->rank / 32 % 4 * 16, form.a, all.a);
        else gather(lanes, first.start_of_a(), form.a, all.a);
        read_shared(leader, first.site, Descriptor(first.b), first.options.transposes_b, 0, form.b, all.b);
        if (first.options.negates)
            for (u32 i = 0; i < form.m * form.a.columns; ++i) all.a[i] ^= 1u << (8 * form.a.size - 1);
        if (first.adds) gather(lanes, 0, form.c, all.c);
        else __builtin_memset(all.c, 0, form.m * form.n * sizeof(u64));
        multiply(lanes, form, all);
    }, &own);
}

static void wgmma_commit(Thread* thread) {
    ++thread->committed_products;
    if (thread->lane == 0) ptx_commit_group(thread, MATRIX_OPERANDS);
}

// Any one thread that has waited may hand the operands' memory on.
__attribute__((noinline)) static void wgmma_wait(Thread* thread, Site site, u32 newest) {
    if (thread->committed_products - thread->finished_products <= newest) return;
    thread->finished_products = thread->committed_products - newest;
    if (thread->lane == 0) ptx_wait_groups(thread, MATRIX_OPERANDS, newest);
    ptx_warpgroup_barrier(thread, site, false);
}

// `group` is the number of the group whose result a register holds, from 1, or else 0.
__attribute__((noinline)) static void require_finished(Thread* thread, Site site, u32 group) {
    if (group > thread->finished_products)
        ptx_fail(thread, site, RACE, "uses the result of a wgmma that may not have finished. Put wgmma.commit_group and wgmma.wait_group before it");
}

static inline u32 later_group(u32 one, u32 other) { return one > other ? one : other; }
