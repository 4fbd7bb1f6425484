// The state of the one launch in progress. The structs that Python fills or reads are mirrored in emulator.py.
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Index { unsigned x, y, z; };

enum Finding { NONE, OUT_OF_BOUNDS, MISALIGNED, BARRIER, LOST_UPDATE, TRAP, UNSUPPORTED, HANG, HAZARD, UNSET_SHARED, EARLY_EXIT };

struct Report {
    int finding, region, write, size;
    long long offset;
    const void* code;
    const void* other_code;
    Index thread, block;
    char text[240];
};

enum Space { READ_ONLY, GLOBAL, SHARED };

struct Span {
    char* start;
    size_t size;
    int space, itemsize;
};

enum Order { FORWARD, BACKWARD, SHUFFLED };

struct Launch {
    void (*entry)(void**);
    void** args;
    Index grid, block;
    int order, shared_poison, span_count;
    const Span* spans;
    // A fault ends the launch. The other three are observations, and the first of each is kept.
    Report fault, hazard, unset_shared, early_exit;
};

enum Status { READY, PREEMPTED, AT_BARRIER, AT_EXCHANGE, AT_ACTIVE_MASK, DONE };

struct Thread {
    jmp_buf start, resume;
    bool started, returning, used_atomics;
    Status status;
    Index index;
    unsigned rank, id;  // within the block; within the launch, from 1
    int line;           // of the barrier or __activemask that it waits at
    const void* code;
    unsigned mask;
    unsigned long long value;
    unsigned long long* lanes;
    unsigned warp_synced;  // the time of its last warp operation
    const void* polled;
};

extern "C" { __attribute__((visibility("default"))) Index threadIdx, blockIdx, blockDim, gridDim; }

static Launch* launch;
static Thread* current;
static jmp_buf scheduler, abandon;
// Time advances at every barrier and warp operation. Two accesses are ordered if one lies between them.
static unsigned now, block_synced, first_id_in_block;
static bool fenced;

static void describe(Report& report, Finding finding, const void* code) {
    report.finding = finding;
    report.region = -1;
    report.code = code;
    report.thread = threadIdx;
    report.block = blockIdx;
}

[[noreturn]] static void fail(Finding finding, const void* code) {
    describe(launch->fault, finding, code);
    _longjmp(abandon, 1);
}
