// Ends a launch in which the threads of a cluster do nothing but wait for its mbarriers, and says what is missing.
#pragma once

#include "mbarriers.h"

// A thread may test a phase a few times and then go on, so one round in which all wait is not yet a deadlock.
constexpr u32 MOST_IDLE_ROUNDS = 1024;

static bool lacks_only_bytes(const Mbarrier& barrier) { return barrier.pending == barrier.late_arrivals.size(); }

[[noreturn]] static void fail_at_mbarrier(const Fiber& me) {
    auto [barrier, site] = failed_wait_of(me);
    char text[sizeof(Report::text)];
    s64 in_flight = 0;
    for (const Transfer& transfer : barrier->transfers) in_flight += transfer.bytes;
    if (lacks_only_bytes(*barrier))
        snprintf(text, sizeof text, "waits for ever at an mbarrier that expects %lld bytes, while the copies bring %lld. Make the two agree",
                 barrier->pending_bytes, in_flight);
    else
        snprintf(text, sizeof text, "waits for ever at an mbarrier that lacks %u of its %u arrivals. Check its count, and the phase that is waited for",
                 barrier->pending - u32(barrier->late_arrivals.size()), barrier->expected);
    fail(me, site, RACE, text);
}

// Called after each round, when the threads that are READY are those that poll.
static void watch_for_deadlock(Cluster& cluster) {
    u32& idle_rounds = cluster.mbarriers->idle_rounds;
    if (++idle_rounds < MOST_IDLE_ROUNDS) return;
    idle_rounds = 0;
    const Fiber* waiting = nullptr;
    for (RunningBlock& block : cluster.blocks) {
        for (const Fiber* thread : block.threads) {
            if (thread->status != READY) continue;
            auto [barrier, site] = failed_wait_of(*thread);
            if (barrier && thread->last_access == site) {
                // Wrong bytes stall other mbarriers in turn, so they are the likelier cause.
                if (!waiting || (lacks_only_bytes(*barrier) && !lacks_only_bytes(*failed_wait_of(*waiting).barrier))) waiting = thread;
            } else if (thread->cluster_phase != cluster.phase) {
                return;  // it waits for something else, which another cluster may do
            }
        }
    }
    if (waiting) fail_at_mbarrier(*waiting);
}
