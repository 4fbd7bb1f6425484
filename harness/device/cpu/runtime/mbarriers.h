// mbarriers. A phase is complete when no arrival and no byte is pending.
//
// What is in flight towards an mbarrier lands only when a thread needs the phase complete, and nothing else is missing.
// It lands as the work of an agent, which has a block's number of its own. So it is ordered before exactly those
// threads that have seen the phase complete, and not before the thread that began it.
#pragma once

#include <deque>

#include "in_flight.h"

constexpr u32 MOST_PENDING = (1 << 20) - 1;
constexpr u32 MBARRIER_TAG = 0x6d626172;

struct Transfer {
    const Fiber* issuer;
    u32 bytes;
    std::vector<Piece> pieces;
};

// An arrival that follows the COPIES of a thread, up to a batch.
struct LateArrival {
    const Fiber* issuer;
    u32 last_batch;
};

struct Mbarrier {
    const char* memory;
    u32 parity, expected, pending;
    s64 pending_bytes;
    std::vector<LateArrival> late_arrivals;  // which `pending` includes
    std::vector<Transfer> transfers;         // from old to new
    u32 agents[16];                          // by the rank of the issuer's block, or 0
    Facts arrived;                           // unsorted: what those who have arrived have done themselves
    Knowledge arriving, completed;
};

// An mbarrier's 8 bytes hold its place in the cluster's list.
struct Handle {
    u32 tag, index;
};

struct FailedWait {
    Mbarrier* barrier;  // null if the thread's last wait has not failed
    Site site;
};

struct Mbarriers {
    std::deque<Mbarrier> all;
    std::vector<FailedWait> failed_waits;  // one for each thread of the cluster
    u32 idle_rounds;                       // since one of them has changed
};

static Mbarriers& mbarriers_of(const Fiber& me) { return *me.home->cluster->mbarriers; }
static FailedWait& failed_wait_of(const Fiber& me) { return mbarriers_of(me).failed_waits[rank_in_cluster(me)]; }

static Mbarrier& find_mbarrier(Fiber& me, Site site, MbarrierAt at) {
    // As a load, it must be ordered after the initialisation, and before any other use of the memory.
    const char* memory = (const char*)ptx_load(&me, site, at.space | sizeof(Handle), at.address);
    auto [tag, index] = *(const Handle*)memory;
    Mbarriers* known = me.home->cluster->mbarriers.get();
    if (tag == MBARRIER_TAG && known && index < known->all.size() && known->all[index].memory == memory) return known->all[index];
    fail(me, site, RACE, "uses an mbarrier that is not initialised, or no longer. Put a barrier after its initialisation, and one before its memory is used again");
}

static void note_change(const Fiber& me) { mbarriers_of(me).idle_rounds = 0, progressed = true; }

void ptx_mbarrier_init(Thread* thread, Site site, MbarrierAt at, u32 count) {
    Fiber& me = fiber(thread);
    Cluster& cluster = *me.home->cluster;
    Location found = locate(me, site, at.space | sizeof(Handle), at.address, true);
    if (!found.region || found.region->kind != PER_BLOCK) fail(me, site, CRASH, "initialises an mbarrier outside shared memory");
    if (count > MOST_PENDING) fail(me, site, CRASH, "initialises an mbarrier with a count above 1048575");
    if (!cluster.mbarriers) {
        cluster.mbarriers = std::make_shared<Mbarriers>();
        cluster.mbarriers->failed_waits.resize(cluster.blocks.size() * threads_per_block);
    }
    std::deque<Mbarrier>& all = cluster.mbarriers->all;
    Handle handle = *(const Handle*)found.memory;
    // Several threads may initialise one mbarrier alike. They store the same handle, which is no race.
    Mbarrier* old = handle.tag == MBARRIER_TAG && handle.index < all.size() ? &all[handle.index] : nullptr;
    bool is_fresh = old && old->memory == found.memory && !old->parity && old->expected == count && old->pending == count &&
                    !old->pending_bytes && old->late_arrivals.empty() && old->transfers.empty() && !old->completed.seen;
    if (!is_fresh) {
        handle = {MBARRIER_TAG, u32(all.size())};
        all.push_back({found.memory, 0, count, count});
    }
    ptx_store(thread, site, at.space | sizeof handle, at.address, &handle);
    note_change(me);
}

void ptx_mbarrier_invalidate(Thread* thread, Site site, MbarrierAt at) {
    ptx_store_bits(thread, site, at.space | sizeof(Handle), at.address, undefined(thread));
}

// Whoever sees the phase complete has seen all that the thread has seen and done.
static void release_to(Mbarrier& barrier, const Fiber& me) {
    u32 block = me.home->number;
    barrier.arrived.insert(barrier.arrived.end(), {{of_thread(block, me.rank), ++now}, {of_warp(block, me.rank), warp_of(me).synced}, {of_block(block), me.home->synced}});
    barrier.arriving.add({me.knows.seen, me.knows.fenced, nullptr});
}

static void complete_if_due(Mbarrier& barrier) {
    if (barrier.pending || barrier.pending_bytes) return;
    Facts& facts = barrier.arrived;
    std::sort(facts.begin(), facts.end(), [](Fact a, Fact b) { return a.who != b.who ? a.who < b.who : a.before > b.before; });
    facts.erase(std::unique(facts.begin(), facts.end(), [](Fact a, Fact b) { return a.who == b.who; }), facts.end());
    join(barrier.arriving.seen, clock_of(facts));
    facts.clear();
    barrier.completed = barrier.arriving;
    barrier.parity ^= 1, barrier.pending = barrier.expected;
}

static u32 agent_of(Mbarrier& barrier, const Fiber& issuer) {
    u32& agent = barrier.agents[issuer.home->cluster_ctarank];
    if (!agent) agent = block_indices.size(), block_indices.push_back(issuer.home->ctaid);
    return agent;
}

static void land_late_arrivals(Mbarrier& barrier) {
    Clock landed;
    for (auto [thread, last_batch] : barrier.late_arrivals) {
        Issuer& issuer = issuer_of(*thread);
        u32 agent = agent_of(barrier, *thread);
        land_up_to(issuer.queues[COPIES], last_batch, agent);
        if (!landed || landed->front().who != of_block(agent)) landed = clock_of({{of_block(agent), now + 1}});
        // Some of its copies may have landed before, by its own wait or by another mbarrier.
        join(issuer.landed_elsewhere, landed), join(barrier.arriving.seen, issuer.landed_elsewhere);
        barrier.arrived.push_back({of_thread(thread->home->number, thread->rank), issuer.waited});
    }
    barrier.late_arrivals.clear(), barrier.pending = 0;
}

// Completes the phase if what is in flight can. Transfers beyond the bytes that it expects stay in flight.
static void land_if_enough(Mbarrier& barrier, const Fiber& me) {
    if (barrier.pending != barrier.late_arrivals.size() || (!barrier.pending && !barrier.pending_bytes)) return;
    s64 bytes = barrier.pending_bytes;
    auto end = barrier.transfers.begin();
    while (bytes && end != barrier.transfers.end()) bytes -= end++->bytes;
    if (bytes) return;
    for (auto transfer = barrier.transfers.begin(); transfer != end; ++transfer) {
        u32 agent = agent_of(barrier, *transfer->issuer);
        for (const Piece& piece : transfer->pieces) land(piece, agent);
        barrier.arrived.push_back({of_block(agent), now + 1});
    }
    barrier.transfers.erase(barrier.transfers.begin(), end), barrier.pending_bytes = 0;
    land_late_arrivals(barrier);
    ++now;
    complete_if_due(barrier), note_change(me);
}

// An arrival that the phase has no room for belongs to the next.
static Mbarrier& find_for_arrival(Fiber& me, Site site, MbarrierAt at, u32 count) {
    Mbarrier& barrier = find_mbarrier(me, site, at);
    land_if_enough(barrier, me);
    if (count > barrier.pending - barrier.late_arrivals.size())
        fail(me, site, RACE, "arrives at an mbarrier whose phase has no such arrival left. Check the count that it was initialised with, and the bytes that it expects");
    note_change(me);
    return barrier;
}

u64 ptx_mbarrier_arrive(Thread* thread, Site site, MbarrierAt at, u32 count, u32 arriving) {
    Fiber& me = fiber(thread);
    Mbarrier& barrier = find_for_arrival(me, site, at, count);
    u64 state = u64(barrier.parity) << 63 | barrier.pending;
    if (arriving & RELAXED) barrier.arriving.add({me.knows.fenced, me.knows.fenced, nullptr}), join(barrier.arriving.seen, me.knows.fenced_in_block);
    else release_to(barrier, me);
    if (arriving & DROPS) barrier.expected -= std::min(count, barrier.expected);
    barrier.pending -= count;
    if (arriving & MUST_NOT_COMPLETE && !barrier.pending && !barrier.pending_bytes) fail(me, site, CRASH, "completes a phase of an mbarrier with a .noComplete arrival");
    complete_if_due(barrier);
    return state;
}

void ptx_mbarrier_arrive_after_copies(Thread* thread, Site site, MbarrierAt at, bool adds_arrival) {
    Fiber& me = fiber(thread);
    Mbarrier& barrier = find_for_arrival(me, site, at, !adds_arrival);
    barrier.pending += adds_arrival;
    barrier.late_arrivals.push_back({&me, issuer_of(me).queues[COPIES].open++});
    release_to(barrier, me);
}

void ptx_mbarrier_expect(Thread* thread, Site site, MbarrierAt at, s64 bytes) {
    Fiber& me = fiber(thread);
    Mbarrier& barrier = find_for_arrival(me, site, at, 0);
    if (std::abs(bytes) > MOST_PENDING) fail(me, site, CRASH, "gives an mbarrier a count of bytes above 1048575");
    barrier.pending_bytes += bytes;
    if (bytes < 0) complete_if_due(barrier);
}

void ptx_mbarrier_transfer(Thread* thread, Site site, MbarrierAt at, u32 bytes) {
    Fiber& me = fiber(thread);
    Mbarrier& barrier = find_mbarrier(me, site, at);
    Batches& batches = issuer_of(me).queues[FOR_MBARRIER];
    barrier.transfers.push_back({&me, bytes, std::move(batches.pieces)});
    batches.pieces.clear(), ++batches.open;
    release_to(barrier, me), note_change(me);
}

bool ptx_mbarrier_test(Thread* thread, Site site, MbarrierAt at, u32 parity) {
    Fiber& me = fiber(thread);
    Site last_access = me.last_access;
    Mbarrier& barrier = find_mbarrier(me, site, at);
    FailedWait& failed = failed_wait_of(me);
    if (barrier.parity == (parity & 1)) land_if_enough(barrier, me);
    if (barrier.parity != (parity & 1)) {
        me.knows.add(barrier.completed);
        failed.barrier = nullptr;
        return true;
    }
    if (!failed.barrier || last_access != failed.site) mbarriers_of(me).idle_rounds = 0;  // it does more than wait
    failed = {&barrier, site};
    ptx_yield(thread, site);
    return false;
}
