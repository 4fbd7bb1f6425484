// Two accesses to one element race if one changes it, neither happens before the other, and they are not both strong.
#pragma once

#include "shadow.h"

constexpr u32 STRENGTH_SHIFT = 10;

struct Access {
    Fiber& me;
    Region& region;
    Touch touch;
    u32 size;
};

static inline Touch touch_of(const Fiber& me, Site site, u32 how, bool writes) {
    return {me.home->number, now, me.rank, (how & STRENGTH) >> STRENGTH_SHIFT, (how & BLOCK_SCOPE) != 0, writes, site};
}

static inline u32 strength_of(Touch touch) { return touch.strength << STRENGTH_SHIFT; }
static inline bool is_strong(Touch touch) { return strength_of(touch) >= VOLATILE; }

// Whether a touch happens before what the thread does now. That holds too if there is none.
__attribute__((always_inline)) static inline bool precedes(const Touch& touch, const Fiber& me) {
    if (!touch.block) return true;
    if (touch.block == me.home->number) {
        if (touch.time < me.home->synced || (touch.rank == me.rank && touch.time < IN_FLIGHT)) return true;
        if (touch.rank / 32 == me.rank / 32 && touch.time < warp_of(me).synced) return true;
    }
    return me.knows.seen && covers(*me.knows.seen, touch.block, touch.rank, touch.time);
}

static void describe_pair(Report& report, u32 finding, const Access& access, u64 offset, Touch other) {
    describe_access(report, finding, access.me, access.touch.site, access.size, access.touch.writes, access.region.span, offset);
    report.other = {other.site, unflattened(other.rank, launch->grid.ntid), block_indices[other.block], other.writes};
}

static void note_race(const Report& report) {
    if (launch->known.races) note_known(report);
    else if (!launch->race.finding) launch->race = report;
}

static void note_race(u32 finding, const Access& access, u64 offset, Touch other) {
    if (launch->race.finding) return;
    Report report;
    describe_pair(report, finding, access, offset, other);
    note_race(report);
}

static void report_conflict(const Access& access, u64 offset, Touch other) {
    Touch own = access.touch;
    auto [weaker, stronger] = std::minmax({strength_of(own), strength_of(other)});
    bool is_in_scope = own.block == other.block || !(own.block_scope || other.block_scope);
    if (weaker == PEEK && stronger == ATOMIC) return;
    if (launch->repeats_accesses && own.block == other.block && !(own.writes && other.writes) && other.time < IN_FLIGHT) {
        if (!launch->hazard.finding) describe_pair(launch->hazard, DATA_RACE, access, offset, other);
        return;
    }
    if (weaker < VOLATILE || !is_in_scope) {
        // The launch goes on: a wrong index often shows as a race first, and then as the overrun that it is.
        note_race(other.time & IN_FLIGHT ? NOT_WAITED_FOR : DATA_RACE, access, offset, other);
        return;
    }
    // Volatile accesses may be meant to meet. If the result is wrong, they are its likely cause.
    if (stronger != VOLATILE || access.me.has_synchronised || access.me.repeated_polls) return;
    if (!launch->hazard.finding) describe_pair(launch->hazard, DATA_RACE, access, offset, other);
    if (launch->known.races) note_race(VOLATILE_RACE, access, offset, other);
}

// Threads may store what they do not need to one element of shared memory. That is a race only once it is read.
// Until then the time of the element's write has this mark, with which it precedes nothing.
constexpr u32 CONTESTED = IN_FLIGHT | 1u << 30;
static std::unordered_map<Site, Report> contests;  // by the site of that write

static inline bool is_contested(Touch touch) { return touch.time >= CONTESTED; }

// Called for two touches that are in no order, and of which one changes the value. Returns whether they contest it.
__attribute__((noinline)) static bool conflict(const Access& access, u64 offset, Touch other) {
    Touch own = access.touch;
    bool overwrites = own.writes && strength_of(own) == WEAK && own.time < IN_FLIGHT;
    if (is_contested(other)) {
        bool replaces = own.writes && strength_of(own) != ATOMIC;
        other.time -= CONTESTED;
        if (replaces && own.block == other.block && other.time < access.me.home->synced) return false;
        if (overwrites) contests.try_emplace(own.site, contests[other.site]);
        else note_race(contests[other.site]);
        return overwrites;
    }
    if (overwrites && other.writes && strength_of(other) == WEAK && other.time < IN_FLIGHT && access.region.kind == PER_BLOCK) {
        describe_pair(contests[own.site], DATA_RACE, access, offset, other);
        return true;
    }
    report_conflict(access, offset, other);
    return false;
}

// How much must synchronise to order the thread after a touch: its warp, its block, or more.
static inline int distance(Touch touch, const Fiber& me) {
    return touch.block != me.home->number ? 2 : touch.rank / 32 != me.rank / 32;
}

// Of the reads that a later write must follow, a cell keeps the last, and one that is in flight or farthest from it.
static inline void note_read(Cell& cell, const Access& access) {
    const Fiber& me = access.me;
    if (!precedes(cell.read, me)) {
        auto weight = [&](Touch touch) { return 8 * (touch.time >= IN_FLIGHT) + 2 * distance(touch, me) + !is_strong(touch); };
        if (weight(cell.read) > weight(cell.earlier_read) || precedes(cell.earlier_read, me)) cell.earlier_read = cell.read;
    }
    cell.read = access.touch;
}

static inline void on_read(Cell& cell, const Access& access, u64 offset) {
    if (!cell.write.block) {
        if (access.region.kind == PER_BLOCK && !launch->unset_shared.finding)
            describe_access(launch->unset_shared, UNSET_SHARED, access.me, access.touch.site, access.size, false, access.region.span, offset);
    } else if (!precedes(cell.write, access.me) && !(cell.witness.block && precedes(cell.witness, access.me))) {
        conflict(access, offset, cell.write);
    }
    if (is_strong(access.touch)) cell.witness = access.touch, cell.witness.writes = false;
    note_read(cell, access);
}

// A store of the value that is there already does no harm, unless another thread changes it. So it counts as a read.
static inline void on_same_value(Cell& cell, const Access& access) {
    bool has_settled = cell.write.time - CONTESTED < access.me.home->synced;
    if (!is_contested(cell.write) || has_settled) cell.witness = access.touch;
    note_read(cell, access);
}

static inline void on_change(Cell& cell, const Access& access, u64 offset) {
    const Fiber& me = access.me;
    bool contests_it = false;
    if (!precedes(cell.write, me)) {
        bool has_seen_it = cell.witness.block && !cell.witness.writes && precedes(cell.witness, me);
        if (!has_seen_it) {
            contests_it = conflict(access, offset, cell.write);
        } else if (strength_of(access.touch) == VOLATILE && strength_of(cell.write) == VOLATILE && !me.has_synchronised && !me.repeated_polls) {
            if (!launch->known.races) describe_pair(launch->fault, LOST_UPDATE, access, offset, cell.write), end_launch();
            note_race(LOST_UPDATE, access, offset, cell.write);
        }
    }
    if (!precedes(cell.read, me)) contests_it |= conflict(access, offset, cell.read);
    if (!precedes(cell.earlier_read, me)) contests_it |= conflict(access, offset, cell.earlier_read);
    cell.write = access.touch, cell.witness.block = 0;
    if (contests_it) cell.write.time += CONTESTED;
    // A weak read that may race with this store may race with the next one too, so the reads stay unless it is weak.
    if (!is_strong(access.touch)) cell.read.block = cell.earlier_read.block = 0;
}
