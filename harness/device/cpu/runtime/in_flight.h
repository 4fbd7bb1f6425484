// Asynchronous accesses, which land as late as they may.
//
// One takes effect when it begins, and marks its cells as in flight. Whatever could tell that from a later effect
// conflicts with the mark, and is a race. To land is to replace the mark by an ordinary touch.
#pragma once

#include "races.h"

// Adjacent bytes that are in flight. The time of the mark is the number of its batch.
struct Piece {
    Region* region;
    u64 offset;
    u32 size;
    Touch mark;
};

// A batch is what a thread has begun between two points that it can wait for.
struct Batches {
    std::vector<Piece> pieces;  // from old to new
    std::vector<u32> groups;    // the last batch of each group that was committed and not waited for
    u32 open = IN_FLIGHT;
};

struct Issuer {
    Batches queues[QUEUES];
    u32 waited;              // all that it has waited for itself has landed before this time
    Clock landed_elsewhere;  // who knows this has seen those of its COPIES that an mbarrier has landed
};

struct InFlight {
    std::vector<Issuer> issuers;  // one for each thread of the cluster
};

static u32 rank_in_cluster(const Fiber& me) { return me.home->cluster_ctarank * threads_per_block + me.rank; }

static Issuer& issuer_of(const Fiber& me) {
    Cluster& cluster = *me.home->cluster;
    if (!cluster.in_flight) {
        cluster.in_flight = std::make_shared<InFlight>();
        cluster.in_flight->issuers.resize(cluster.blocks.size() * threads_per_block);
    }
    return cluster.in_flight->issuers[rank_in_cluster(me)];
}

static Location locate_range(const Fiber& me, Site site, u32 how, u64 address, u32 size, bool writes) {
    Location at = locate(me, site, (how & SPACE) | 1, address, writes);
    if (!at.region) fail(me, site, CRASH, "gives an asynchronous instruction an address in local memory");
    const Region& region = *at.region;
    if (at.offset + size > region.size) {
        describe_access(launch->fault, OUT_OF_BOUNDS, me, site, size, writes, region.span, at.offset);
        end_launch();
    }
    if (u32 alignment = how & SIZE; address & (alignment - 1)) {
        describe_access(launch->fault, MISALIGNED, me, site, alignment, writes, region.span, at.offset).extent = address % alignment;
        end_launch();
    }
    return at;
}

static Access begin_access(Fiber& me, Site site, u32 how, const Location& at, u32 size, Queue queue, bool writes) {
    Batches& batches = issuer_of(me).queues[queue];
    Touch mark = touch_of(me, site, how, writes);
    mark.time = batches.open, me.last_access = site;
    Piece* last = batches.pieces.empty() ? nullptr : &batches.pieces.back();
    if (last && last->region == at.region && last->offset + last->size == at.offset && !memcmp(&last->mark, &mark, sizeof mark)) last->size += size;
    else batches.pieces.push_back({at.region, at.offset, size, mark});
    return {me, *at.region, mark, size};
}

const char* ptx_begin_read(Thread* thread, Site site, u32 how, u64 address, u32 size, Queue queue) {
    Location at = locate_range(fiber(thread), site, how, address, size, false);
    if (at.region->kind == READ_ONLY) return at.memory;
    Access access = begin_access(fiber(thread), site, how, at, size, queue, false);
    // A wgmma reads with the knowledge of its whole warpgroup.
    Clock& seen = access.me.knows.seen;
    Clock& used = queue == MATRIX_OPERANDS ? access.me.home->before_operands[thread->rank / WARPGROUP] : seen;
    seen.swap(used);
    for_each_cell(*at.region, at.offset, size, [&](Cell& cell, u64 offset, u32) { on_read(cell, access, offset); });
    seen.swap(used);
    return at.memory;
}

void ptx_begin_write(Thread* thread, Site site, u32 how, u64 address, u32 size, Queue queue, const void* bytes) {
    Location at = locate_range(fiber(thread), site, how, address, size, true);
    if (at.region->kind != READ_ONLY) {
        Access access = begin_access(fiber(thread), site, how, at, size, queue, true);
        for_each_cell(*at.region, at.offset, size, [&](Cell& cell, u64 offset, u32 width) {
            bool is_poison = !cell.write.block && at.region->kind == PER_BLOCK;
            bool differs = is_poison || memcmp(at.region->memory + offset, (const char*)bytes + (offset - at.offset), width);
            if (how & UPDATE && is_poison) on_read(cell, access, offset);
            if (differs || how & UPDATE) on_change(cell, access, offset);
            else on_same_value(cell, access);
        });
    }
    memmove(at.memory, bytes, size);
    progressed = true;
}

// It becomes a touch of this block, at the present time.
static void land(const Piece& piece, u32 block) {
    Touch landed = piece.mark;
    landed.block = block, landed.time = now;
    for_each_cell(*piece.region, piece.offset, piece.size, [&](Cell& cell, u64, u32) {
        bool was_same_value = landed.writes && !is_strong(landed) && memcmp(&cell.write, &piece.mark, sizeof(Touch));
        for (Touch* touch : {&cell.write, &cell.witness, &cell.read, &cell.earlier_read})
            if (!memcmp(touch, &piece.mark, sizeof(Touch))) *touch = landed;
        if (was_same_value) cell.witness = landed;
    });
}

static void land_up_to(Batches& batches, u32 last_batch, u32 block) {
    auto end = batches.pieces.begin();
    for (; end != batches.pieces.end() && end->mark.time <= last_batch; ++end) land(*end, block);
    batches.pieces.erase(batches.pieces.begin(), end);
}

void ptx_commit_group(Thread* thread, Queue queue) {
    Batches& batches = issuer_of(fiber(thread)).queues[queue];
    batches.groups.push_back(batches.open++);
}

void ptx_wait_groups(Thread* thread, Queue queue, u32 newest) {
    Fiber& me = fiber(thread);
    Issuer& issuer = issuer_of(me);
    std::vector<u32>& groups = issuer.queues[queue].groups;
    if (groups.size() <= newest) return;
    land_up_to(issuer.queues[queue], groups.end()[-1 - s64(newest)], me.home->number);
    groups.erase(groups.begin(), groups.end() - newest);
    if (queue == COPIES) issuer.waited = ++now, join(me.knows.seen, issuer.landed_elsewhere);
}

// Called when the thread exits.
static void land_all(Fiber& me) {
    for (u32 queue = 0; queue < QUEUES; ++queue) {
        Batches& batches = issuer_of(me).queues[queue];
        if (!batches.pieces.empty()) ptx_commit_group(&me, Queue(queue)), ptx_wait_groups(&me, Queue(queue), 0);
    }
}
