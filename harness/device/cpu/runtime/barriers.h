// The barriers of a block and of a cluster. As on a GPU, a block's barrier counts warps, and not those that have exited.
#pragma once

#include "warps.h"

struct Arrival {
    u32 number, threads, line, votes;
    bool waits, vote, orders_only_operands;
};

static Arrival& arrival_of(const Fiber& me) { return *static_cast<Arrival*>(me.operands); }

// The source decides whether a thread that has exited has returned early, or has run past the barrier.
static void note_early_exits(RunningBlock& block, const Fiber& waiting) {
    for (Fiber* thread : block.threads) {
        if (thread->status != EXITED || thread->exit_noted) continue;
        thread->exit_noted = true;
        for (Report& report : launch->early_exits) {
            if (!report.finding) describe(report, EARLY_EXIT, waiting, waiting.site).other = {thread->last_access, thread->tid, block.ctaid};
            if (report.party.site == waiting.site && report.other.site == thread->last_access) break;
        }
    }
}

static void unite_block(RunningBlock& block) {
    Knowledge all;
    bool has_fenced = false, all_is_fenced = true;
    for (Fiber* thread : block.threads) {
        has_fenced |= thread->just_fenced, all_is_fenced &= !thread->has_unfenced_store;
        if (thread->knows.seen) join(all.seen, thread->knows.seen);
    }
    block.synced = ++now;
    all.seen = without(all.seen, [&](u64 who) { return who - of_thread(block.number, 0) < 2048; });
    if (has_fenced && all_is_fenced) {
        // One fact then says what would take one for each thread.
        all.fenced = clock_of({{of_block(block.number), now}});
        join(all.fenced, all.seen);
    } else {
        for (Fiber* thread : block.threads)
            if (thread->knows.fenced) join(all.fenced, thread->knows.fenced);
    }
    for (Fiber* thread : block.threads) {
        if (!all.is_empty() || !thread->knows.is_empty()) thread->knows = all;
        if (thread->status != EXITED) thread->last_access = NO_SITE;
    }
}

static void complete_if_full(RunningBlock& block, Barrier& barrier) {
    if (!barrier.arrived || barrier.arrived < (barrier.expected ? barrier.expected : 32 * block.live_warps)) return;
    if (!barrier.expected && block.live_threads < threads_per_block) note_early_exits(block, *barrier.first);
    bool orders = !barrier.orders_only_operands;
    if (!orders) block.before_operands[barrier.first->rank / WARPGROUP] = barrier.knows.seen;
    bool is_whole = u32(__builtin_popcount(barrier.waiting)) == block.live_warps;
    if (orders && is_whole) unite_block(block);
    for (u32 waiting = barrier.waiting; waiting; waiting &= waiting - 1) {
        Warp& warp = block.warps[__builtin_ctz(waiting)];
        warp.has_arrived = false;
        for_each_lane(warp, warp.live, [&](Fiber& lane) {
            if (orders && !is_whole) lane.knows.add(barrier.knows);
            lane.status = READY, arrival_of(lane).votes = barrier.votes;
        });
    }
    barrier = {};
}

// Adds what the lanes of a warp have seen and done.
static void add_warp(Knowledge& knowledge, Warp& warp) {
    unite_lanes(warp, warp.live);
    const Fiber& lane = *warp.lanes[__builtin_ctz(warp.live)];
    knowledge.add(lane.knows);
    join(knowledge.seen, clock_of({{of_warp(lane.home->number, lane.rank), now}, {of_block(lane.home->number), lane.home->synced}}));
}

// Called when all the warp's lanes are at a barrier.
static void arrive(RunningBlock& block, Warp& warp) {
    Fiber& leader = *warp.lanes[__builtin_ctz(warp.live)];
    Arrival own = arrival_of(leader);
    Barrier& barrier = block.barriers[own.number];
    if (!barrier.arrived) barrier.first = &leader, barrier.expected = own.threads;
    for_each_lane(warp, warp.live, [&](Fiber& lane) {
        const Arrival& each = arrival_of(lane);
        bool is_elsewhere = each.number != own.number || (each.line && own.line && each.line != own.line);
        if (is_elsewhere) fail(lane, lane.site, RACE, "waits at a barrier while {other} waits at another. Make all of them pass through one", &leader);
        barrier.votes += 1 << 16 | each.vote;
        if (!own.waits) lane.status = READY;
    });
    barrier.orders_only_operands = own.orders_only_operands;
    if (own.threads) add_warp(barrier.knows, warp);
    barrier.arrived += 32;
    if ((warp.has_arrived = own.waits)) barrier.waiting |= 1u << leader.rank / 32;
    complete_if_full(block, barrier);
}

u32 ptx_barrier(Thread* thread, Site site, u32 number, u32 threads, u32 line, bool waits, bool vote) {
    Fiber& me = fiber(thread);
    if (number >= BARRIERS || threads % 32) fail(me, site, CRASH, "names a barrier above 15, or a number of threads that is no multiple of 32");
    Arrival own = {number, threads, line, 0, waits, vote};
    me.operands = &own;
    wait_as(me, AT_BARRIER, site);
    return own.votes;
}

void ptx_warpgroup_barrier(Thread* thread, Site site, bool orders_only_operands) {
    Arrival own = {BARRIERS + thread->rank / WARPGROUP, WARPGROUP, 0, 0, true, false, orders_only_operands};
    fiber(thread).operands = &own;
    wait_as(fiber(thread), AT_BARRIER, site);
}

static void leave_cluster_barrier(Cluster& cluster, u32 threads) {
    if ((cluster.awaited -= threads)) return;
    cluster.completed = cluster.arriving, cluster.arriving = {};
    ++cluster.phase, cluster.awaited = cluster.live_threads;
    progressed = true;
}

void ptx_cluster_arrive(Thread* thread, Site site, bool releases) {
    ptx_converge(thread, site, ~0u, [](const Lanes& lanes) {
        u32 first = __builtin_ctz(lanes.present);
        Fiber& leader = fiber(lanes.threads[first]);
        Cluster& cluster = *leader.home->cluster;
        if (leader.cluster_phase == cluster.phase) fail(leader, leader.site, RACE, "arrives at the cluster's barrier twice without waiting");
        if (lanes.of<bool>(first)) add_warp(cluster.arriving, warp_of(leader));
        else cluster.arriving.add({leader.knows.fenced, leader.knows.fenced, nullptr});
        for_each_lane(warp_of(leader), lanes.present, [&](Fiber& lane) { lane.cluster_phase = cluster.phase; });
        leave_cluster_barrier(cluster, __builtin_popcount(lanes.present));
    }, &releases);
}

void ptx_cluster_wait(Thread* thread, Site site) {
    Fiber& me = fiber(thread);
    Cluster& cluster = *me.home->cluster;
    while (me.cluster_phase == cluster.phase) ptx_yield(thread, site);
    me.knows.add({cluster.completed.seen, cluster.completed.fenced, nullptr});
}
