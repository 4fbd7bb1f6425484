// Loads, stores and fences.
#pragma once

#include "stale_values.h"

constexpr u32 POLLS_PER_TURN = 4;

// The same strong load again and again is a thread that waits for another.
static void on_poll(Fiber& me, Site site, const char* memory) {
    const char*& last = me.polled[site % 4];
    if (last != memory) last = memory;
    else if (++me.repeated_polls % POLLS_PER_TURN == 0) ptx_yield(&me, site);
}

// A strong load acquires with no fence after it, as the CUDA guide's own examples assume.
static void acquire(Fiber& me, const Location& at) {
    if (at.region->releases.empty()) return;
    auto found = at.region->releases.find(at.offset);
    if (found == at.region->releases.end()) return;
    const Release& release = found->second;
    me.knows.add({release.to_all, release.to_all, nullptr});
    if (release.block == me.home->number) me.knows.add({release.to_block, nullptr, release.to_block});
    me.has_synchronised = true;
}

static void release(const Fiber& me, const Location& at, u32 how) {
    if (!me.knows.fenced && !me.knows.fenced_in_block) return;
    Release& release = at.region->releases[at.offset];
    if (release.block != me.home->number) release.block = me.home->number, release.to_block = nullptr;
    join(how & BLOCK_SCOPE ? release.to_block : release.to_all, me.knows.fenced);
    join(release.to_block, me.knows.fenced_in_block);
}

static inline void keep_in_step(Fiber& me, Site site, const Location& at) {
    if (launch->known.in_step && at.region && at.region->kind != READ_ONLY && launch->known.sites[site].is_plain) wait_as(me, AT_ACCESS, site);
}

const void* ptx_load(Thread* thread, Site site, u32 how, u64 address) {
    Fiber& me = fiber(thread);
    Location at = locate(me, site, how, address, false, true);
    if (!at.region) return at.memory;
    keep_in_step(me, site, at);
    me.last_access = site;
    if ((how & STRENGTH) >= VOLATILE) on_poll(me, site, at.memory), acquire(me, at);
    if (at.region->kind == READ_ONLY) return at.memory;
    Access access = {me, *at.region, touch_of(me, site, how, false), how & SIZE};
    const char* value = (how & STRENGTH) >= VOLATILE && !launch->known.in_step ? value_seen(access, at) : at.memory;
    for_each_cell(*at.region, at.offset, access.size, [&](Cell& cell, u64 offset, u32) { on_read(cell, access, offset); });
    return value;
}

const void* ptx_fetch(Thread* thread, Site site, u32 size, u64 address) {
    Fiber& me = fiber(thread);
    Location at = locate(me, site, GLOBAL | size, address, false);
    me.last_access = site;
    if (at.region->kind == READ_ONLY) return at.memory;
    Access access = {me, *at.region, touch_of(me, site, WEAK, false), size};
    for_each_cell(*at.region, at.offset, size, [&](Cell& cell, u64 offset, u32) {
        if (cell.write.block && !launch->race.finding) describe_pair(launch->race, DATA_RACE, access, offset, cell.write);
        note_read(cell, access);
    });
    return at.memory;
}

static inline bool is_same(const char* a, const char* b, u32 size) {
    return size == 4 ? !memcmp(a, b, 4) : size == 2 ? !memcmp(a, b, 2) : size == 16 ? !memcmp(a, b, 16) : !memcmp(a, b, size);
}

void ptx_store(Thread* thread, Site site, u32 how, u64 address, const void* value) {
    Fiber& me = fiber(thread);
    Location at = locate(me, site, how, address, true, true);
    keep_in_step(me, site, at);
    u32 size = how & SIZE;
    bool changes = !at.region || at.region->kind == READ_ONLY;
    if (!changes) {
        // Much code sets a flag, or opens a lock, with a plain store right after a fence.
        if (me.just_fenced && (how & STRENGTH) == WEAK) how |= VOLATILE;
        if (how & UPDATE) acquire(me, at), me.has_synchronised = true;
        Access access = {me, *at.region, touch_of(me, site, how, true), size};
        for_each_cell(*at.region, at.offset, size, [&](Cell& cell, u64 offset, u32 width) {
            bool is_poison = !cell.write.block && at.region->kind == PER_BLOCK;
            bool differs = is_poison || !is_same(at.region->memory + offset, (const char*)value + (offset - at.offset), width);
            if (how & UPDATE && (is_poison || !differs)) on_read(cell, access, offset);
            if (differs) on_change(cell, access, offset), changes = true;
            else if (!(how & UPDATE)) on_same_value(cell, access);
        });
        if ((how & STRENGTH) >= VOLATILE) release(me, at, how);
        if ((how & STRENGTH) >= VOLATILE && at.region->kind == WRITABLE) keep_stale_value(access, at.memory, changes && !(how & UPDATE));
        if (at.region->kind == WRITABLE) me.has_unfenced_store = true;
        me.just_fenced = false;
    }
    if (size == 4) memcpy(at.memory, value, 4);
    else memcpy(at.memory, value, size);
    if (at.memory == overrun.bytes && overrun.size) memcpy(overrun.within, value, overrun.size);
    if (!at.region) return;
    me.last_access = site;
    if (changes) progressed = true;
    else if (how & UPDATE) on_poll(me, site, at.memory);
}

void ptx_store_bits(Thread* thread, Site site, u32 how, u64 address, u64 low, u64 high) {
    u64 value[] = {low, high};
    ptx_store(thread, site, how, address, value);
}

void ptx_fence(Thread* thread, bool block_scope) {
    Fiber& me = fiber(thread);
    join(block_scope ? me.knows.fenced_in_block : me.knows.fenced, snapshot(me));
    me.just_fenced = me.has_synchronised = true;
    if (!block_scope) me.has_unfenced_store = false, stale.writers[me.home->number].last_fence = now;
}
