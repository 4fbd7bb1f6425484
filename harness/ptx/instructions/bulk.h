#pragma once

#include "halves.h"

enum Reduction : u32 { REDUCE_NONE, REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_INC, REDUCE_DEC, REDUCE_AND, REDUCE_OR, REDUCE_XOR };

// In the order of a tensor map's field.
enum Element : u32 {
    ELEMENT_U8, ELEMENT_U16, ELEMENT_U32, ELEMENT_S32, ELEMENT_U64, ELEMENT_S64,
    ELEMENT_F16, ELEMENT_F32, ELEMENT_F32_FTZ, ELEMENT_F64, ELEMENT_BF16, ELEMENTS,
};
constexpr u8 ELEMENT_SIZES[ELEMENTS] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2};

struct Writing {
    Reduction reduction;
    Element element;
};

template <class T> static T reduce_integers(Reduction reduction, T old, T value) {
    switch (reduction) {
        case REDUCE_ADD: return old + value;
        case REDUCE_MIN: return old < value ? old : value;
        case REDUCE_MAX: return old > value ? old : value;
        case REDUCE_INC: return old >= value ? 0 : old + 1;
        case REDUCE_DEC: return old == 0 || old > value ? value : old - 1;
        case REDUCE_AND: return old & value;
        case REDUCE_OR: return old | value;
        default: return old ^ value;
    }
}

template <const Format& F> static u16 reduce_halves(Reduction reduction, u16 old, u16 value) {
    if (reduction == REDUCE_ADD) return half_arithmetic<F, Arithmetic::add, modifier::rn>(old, value);
    if (reduction == REDUCE_MIN) return half_arithmetic<F, Arithmetic::min, modifier::rn>(old, value);
    return half_arithmetic<F, Arithmetic::max, modifier::rn>(old, value);
}

// A NaN passes through unchanged.
static u64 sum_of_doubles(f64 old, f64 value) {
    f64 sum = old + value;
    return value != value ? BITS(u64, value) : old != old ? BITS(u64, old) : sum != sum ? 0xfff8ull << 48 : BITS(u64, sum);
}

static u64 reduce_element(Thread* thread, Site site, Writing writing, u64 old, u64 value) {
    auto [reduction, element] = writing;
    if (element == ELEMENT_U32 || element == ELEMENT_U64) return reduce_integers<u64>(reduction, old, value);
    if (element == ELEMENT_S32) return reduce_integers<s32>(reduction, old, value);
    if (element == ELEMENT_S64 && reduction != REDUCE_ADD) return reduce_integers<s64>(reduction, old, value);
    if (reduction <= REDUCE_MAX) {
        if (element == ELEMENT_F16) return reduce_halves<F16>(reduction, old, value);
        if (element == ELEMENT_BF16) return reduce_halves<BF16>(reduction, old, value);
    }
    if (reduction == REDUCE_ADD) {
        f32 a = BITS(f32, u32(old)), b = BITS(f32, u32(value));
        if (element == ELEMENT_F32) return narrowed<F32>(a + b);
        if (element == ELEMENT_F32_FTZ) return narrowed<F32>(flushed(flushed(a) + flushed(b)));
        if (element == ELEMENT_F64) return sum_of_doubles(BITS(f64, old), BITS(f64, value));
    }
    ptx_fail(thread, site, CRASH, "asks for a reduction that a GPU lacks for this type of element");
}

// As ptx_begin_write. A reduction updates each element atomically.
__attribute__((noinline)) static void write_async(Thread* thread, Site site, u32 how, u64 address, u32 size, Queue queue, const char* bytes, Writing writing) {
    if (!writing.reduction) return ptx_begin_write(thread, site, how, address, size, queue, bytes);
    for (u32 width = ELEMENT_SIZES[writing.element], at = 0; at < size; at += width) {
        u32 each = (how & SPACE) | ATOMIC | UPDATE | width;
        u64 old = 0, value = 0;
        __builtin_memcpy(&old, ptx_locate(thread, site, each, address + at), width);
        __builtin_memcpy(&value, bytes + at, width);
        value = reduce_element(thread, site, writing, old, value);
        ptx_begin_write(thread, site, at ? each : how | ATOMIC | UPDATE, address + at, width, queue, &value);
    }
}

constexpr u32 NO_MULTICAST = ~0u;

struct Recipients {
    u64 mbarrier;
    u32 blocks;  // a mask of ranks in the cluster
};

// Calls `copy` with the destination in each block. It returns the number of bytes that the block's mbarrier counts.
template <class Copy> static void copy_to_each(Thread* thread, Site site, Recipients to, u64 destination, Copy copy) {
    if (to.blocks == NO_MULTICAST) return ptx_mbarrier_transfer(thread, site, {SHARED, to.mbarrier}, copy(destination));
    for (u32 blocks = to.blocks; blocks; blocks &= blocks - 1) {
        auto moved = [&](u64 address) { return address % (1 << RANK_SHIFT) | __builtin_ctz(blocks) << RANK_SHIFT; };
        ptx_mbarrier_transfer(thread, site, {SHARED, moved(to.mbarrier)}, copy(moved(destination)));
    }
}

static void require_bulk_size(Thread* thread, Site site, u32 size) {
    if (size % 16) ptx_fail(thread, site, CRASH, "gives a bulk copy a size that is no multiple of 16 bytes");
}

__attribute__((noinline)) static void bulk_to_shared(Thread* thread, Site site, u64 destination, u64 source, u32 size, Writing writing, u32 source_space, Recipients to) {
    require_bulk_size(thread, site, size);
    copy_to_each(thread, site, to, destination, [&](u64 address) {
        if (size) write_async(thread, site, SHARED | 16, address, size, FOR_MBARRIER, ptx_begin_read(thread, site, source_space | 16, source, size, FOR_MBARRIER), writing);
        return size;
    });
}

__attribute__((noinline)) static void bulk_to_global(Thread* thread, Site site, u64 destination, u64 source, u32 size, Writing writing) {
    require_bulk_size(thread, site, size);
    if (size) write_async(thread, site, GLOBAL | 16, destination, size, BULK_DESTINATIONS, ptx_begin_read(thread, site, SHARED | 16, source, size, BULK_SOURCES), writing);
}
