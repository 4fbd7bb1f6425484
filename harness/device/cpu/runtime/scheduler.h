// Runs a block. Each warp goes as far as it can before the next starts, which is the order that a missing barrier
// survives least well. The launch chooses the order of the blocks, of the warps, and of the lanes of a warp.
#pragma once

#include <stdio.h>

#include "memory.h"

static unsigned thread_count;
static uint64_t random_state;

static void arrange(unsigned* items, unsigned count) {
    for (unsigned i = 0; i < count; ++i) items[i] = launch->order == BACKWARD ? count - 1 - i : i;
    for (unsigned i = 1; launch->order == SHUFFLED && i < count; ++i) {
        random_state = random_state * 6364136223846793005u + 1442695040888963407u;
        unsigned j = (random_state >> 33) % (i + 1), item = items[i];
        items[i] = items[j], items[j] = item;
    }
}

static unsigned lanes_in(unsigned warp) { return thread_count - 32 * warp < 32 ? thread_count - 32 * warp : 32; }

// Completes the warp operations that every lane of their mask has reached. A lane that has exited is not waited for.
static bool release_exchanges(Thread* lanes, unsigned count) {
    bool released = false;
    for (unsigned first = 0; first < count; ++first) {
        if (lanes[first].status != AT_EXCHANGE) continue;
        unsigned mask = lanes[first].mask, present = 0, awaited = 0;
        unsigned long long values[32];
        for (unsigned lane = 0; lane < count; ++lane) {
            if (!(mask >> lane & 1) || lanes[lane].status == DONE) continue;
            (lanes[lane].status == AT_EXCHANGE && lanes[lane].mask == mask ? present : awaited) |= 1u << lane;
            values[lane] = lanes[lane].value;
        }
        if (awaited) continue;
        released = true, ++now;
        for (unsigned lane = 0; lane < count; ++lane) {
            if (!(present >> lane & 1)) continue;
            Thread& thread = lanes[lane];
            if (thread.lanes) memcpy(thread.lanes, values, sizeof values);
            thread.status = READY, thread.mask = present, thread.warp_synced = now;
        }
    }
    return released;
}

// The lanes that wait at the earliest __activemask() count as converged there.
static bool release_active_mask(Thread* lanes, unsigned count) {
    int line = INT32_MAX;
    unsigned mask = 0;
    for (unsigned lane = 0; lane < count; ++lane) {
        if (lanes[lane].status != AT_ACTIVE_MASK || lanes[lane].line > line) continue;
        mask = (lanes[lane].line == line ? mask : 0) | 1u << lane;
        line = lanes[lane].line;
    }
    for (unsigned lane = 0; lane < count; ++lane)
        if (mask >> lane & 1) lanes[lane].status = READY, lanes[lane].mask = mask;
    return mask;
}

// Returns whether a lane was preempted, and so has more to do.
static bool run_warp(unsigned warp) {
    Thread* lanes = threads + 32 * warp;
    unsigned count = lanes_in(warp), order[32];
    arrange(order, count);
    bool preempted, waiting;
    do {
        preempted = waiting = false;
        for (unsigned i = 0; i < count; ++i) {
            Thread& thread = lanes[order[i]];
            if (thread.status == READY || thread.status == PREEMPTED) {
                accesses_this_turn = 0;
                switch_to(thread);
                settle_suspect();
            }
            preempted |= thread.status == PREEMPTED;
            waiting |= thread.status == AT_EXCHANGE || thread.status == AT_ACTIVE_MASK;
        }
        waiting = waiting && (release_exchanges(lanes, count) || (!preempted && release_active_mask(lanes, count)));
    } while (waiting && !preempted);
    return preempted || waiting;
}

static void describe_barrier(Report& report, Finding finding, const Thread& waiting, const char* format, const Thread& other) {
    threadIdx = waiting.index;
    describe(report, finding, waiting.code);
    snprintf(report.text, sizeof report.text, format, other.index.x, other.index.y, other.index.z);
    report.other_code = other.status == DONE ? nullptr : other.code;
}

[[noreturn]] static void fail_barrier(const Thread& waiting, const char* format, const Thread& other) {
    describe_barrier(launch->fault, BARRIER, waiting, format, other);
    _longjmp(abandon, 1);
}

// Called when no thread can run. Returns false if the block has finished.
static bool release_barrier() {
    Thread* first = nullptr;
    unsigned long long votes = 0;
    for (Thread* thread = threads; thread != threads + thread_count; ++thread) {
        if (thread->status == AT_EXCHANGE) {
            Thread* lanes = threads + thread->rank / 32 * 32;
            for (unsigned lane = 0; lane < lanes_in(thread->rank / 32); ++lane)
                if (thread->mask >> lane & 1 && lanes[lane].status != DONE && (lanes[lane].status != AT_EXCHANGE || lanes[lane].mask != thread->mask))
                    fail_barrier(*thread, "waits at a warp operation whose mask names thread (%u, %u, %u), which never reaches it", lanes[lane]);
        }
        if (thread->status != AT_BARRIER) continue;
        if (!first) first = thread;
        if (thread->line != first->line) fail_barrier(*first, "waits at a barrier while thread (%u, %u, %u) waits at another", *thread);
        votes += thread->value;
    }
    if (!first) return false;
    for (Thread* thread = threads; thread != threads + thread_count; ++thread) {
        if (thread->status != DONE) continue;
        if (!thread->returning) fail_barrier(*first, "waits at a barrier that thread (%u, %u, %u) never reaches", *thread);
        if (!launch->early_exit.finding)
            describe_barrier(launch->early_exit, EARLY_EXIT, *first, "waits at a barrier after thread (%u, %u, %u) has returned", *thread);
    }
    for (Thread* thread = threads; thread != threads + thread_count; ++thread)
        if (thread->status == AT_BARRIER) thread->status = READY, thread->value = votes, thread->returning = false;
    block_synced = ++now;
    return true;
}

constexpr unsigned STALL = 200000;  // polls of an unchanged address, with no store in between

// Returns false if the block stalled: it polls global memory that none of its own threads will change.
static bool run_block(unsigned number) {
    first_id_in_block = number % ((1 << 29) / MAX_THREADS - 1) * MAX_THREADS + 1;
    block_synced = ++now;
    idle_polls = 0;
    for (unsigned rank = 0; rank < thread_count; ++rank) {
        Thread& thread = threads[rank];
        thread.started = thread.returning = thread.used_atomics = false;
        thread.status = READY, thread.id = first_id_in_block + rank, thread.warp_synced = 0, thread.polled = nullptr;
    }
    unsigned warps = (thread_count + 31) / 32, order[MAX_THREADS / 32];
    for (bool busy = true; busy || release_barrier();) {
        if (idle_polls > STALL) return false;
        busy = false;
        arrange(order, warps);
        for (unsigned i = 0; i < warps; ++i) busy |= run_warp(order[i]);
    }
    return true;
}
