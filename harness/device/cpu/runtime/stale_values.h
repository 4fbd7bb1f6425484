// A volatile store to global memory reaches other blocks as late as it may.
//
// Two volatile accesses do not race, so a missing fence between volatile data and its flag would go unseen. If the
// store's block has gone on to a strong store elsewhere with no fence, the first load of another block therefore gets the
// value from before. A thread that polls just asks again, and one that takes the value for data computes a wrong result.
#pragma once

#include <array>

#include "races.h"

struct Overwritten {
    Touch store;
    u32 size;
    alignas(16) std::array<char, 32> bytes;
};

// Of one block.
struct Writer {
    u32 last_fence;  // its time
    const char* last_store;
};

static struct {
    std::unordered_map<const char*, Overwritten> values;
    std::unordered_map<u32, Writer> writers;  // by the block's number
    const char* suspect;                      // the address that the launch's hazard is about, if it is a stale value
} stale;

// Called before a strong store to global memory takes effect.
static void keep_stale_value(const Access& access, const char* memory, bool may_be_late) {
    if (may_be_late || !stale.values.empty()) stale.writers[access.touch.block].last_store = memory;
    if (!may_be_late) return;
    Overwritten& kept = stale.values[memory] = {access.touch, access.size};
    memcpy(kept.bytes.data(), memory, access.size);
}

// What a strong load gets. Called before the load is noted.
static const char* value_seen(const Access& access, const Location& at) {
    if (stale.suspect == at.memory && launch->hazard.party.site == access.touch.site) launch->hazard = {}, stale.suspect = nullptr;
    auto found = stale.values.find(at.memory);
    if (found == stale.values.end() || found->second.size != access.size) return at.memory;
    Touch store = found->second.store;
    const Writer& writer = stale.writers[store.block];
    if (writer.last_fence > store.time || writer.last_store == at.memory) return at.memory;
    if (store.block == access.touch.block || precedes(store, access.me)) return at.memory;
    bool is_unseen = true;
    for_each_cell(*at.region, at.offset, access.size, [&](Cell& cell, u64, u32) {
        is_unseen &= !memcmp(&cell.write, &store, sizeof store) && !cell.witness.block;
    });
    if (!is_unseen) return at.memory;
    if (!launch->hazard.finding) describe_pair(launch->hazard, NOT_FENCED, access, at.offset, store), stale.suspect = at.memory;
    return found->second.bytes.data();
}
