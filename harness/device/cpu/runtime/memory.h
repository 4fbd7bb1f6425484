// Every load and store of a kernel comes here first: bounds, alignment, and who touched the element last.
#pragma once

#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "fibers.h"

// The last write and the last read of one element. `part` tells apart the bytes of an element that threads share out.
struct Touch { unsigned thread : 29, part : 2, atomic : 1, time; };
struct Shadow { Touch write, read; const void* code; };

struct Region : Span {
    Shadow* shadow;
    unsigned poisoned_for;  // the block, by its first thread's id
    int shift;
};

static Region* regions;
static int region_count;
static const char *module_start, *module_end;
static unsigned accesses_this_turn;
constexpr unsigned TURN = 1 << 16;  // a thread that spins on another must let it run

// A store that overwrites another thread's update. Whether it changed the value is known only once it has happened.
static struct { const char* address; char before[16]; Report report; } suspect;

static void settle_suspect() {
    const char* address = suspect.address;
    suspect.address = nullptr;
    if (address && memcmp(address, suspect.before, suspect.report.size)) {
        launch->fault = suspect.report;
        _longjmp(abandon, 1);
    }
}

static void describe_access(Report& report, Finding finding, const char* address, size_t size, bool write, const void* code) {
    describe(report, finding, code);
    size_t nearest = size_t(1) << 28;
    for (int i = 0; i < region_count; ++i) {
        const Region& region = regions[i];
        size_t distance = address < region.start ? region.start - address : address < region.start + region.size ? 0 : address - region.start - region.size + 1;
        if (distance < nearest) nearest = distance, report.region = i;
    }
    report.offset = report.region < 0 ? (long long)address : address - regions[report.region].start;
    report.size = size;
    report.write = write;
}

[[noreturn]] static void fail_access(Finding finding, const char* address, size_t size, bool write, const void* code) {
    describe_access(launch->fault, finding, address, size, write, code);
    _longjmp(abandon, 1);
}

static bool unordered(Touch earlier, unsigned part) {
    if (!earlier.thread || earlier.thread == current->id || earlier.part != part) return false;
    unsigned rank = earlier.thread - first_id_in_block;
    if (rank >= MAX_THREADS) return !fenced;  // another block's
    return earlier.time >= block_synced && (rank / 32 != current->rank / 32 || earlier.time >= current->warp_synced);
}

static void note_hazard(const Shadow& shadow, const char* address, size_t size, bool write, const void* code) {
    if (launch->hazard.finding) return;
    describe_access(launch->hazard, HAZARD, address, size, write, code);
    launch->hazard.other_code = shadow.code;
}

static void track(Region& region, const char* address, size_t size, bool write, bool atomic, const void* code) {
    if (region.space == SHARED && region.poisoned_for != first_id_in_block) {
        region.poisoned_for = first_id_in_block;
        memset(region.start, launch->shared_poison, region.size);
        memset(region.shadow, 0, sizeof(Shadow) * ((region.size >> region.shift) + 1));
    }
    size_t first = address - region.start;
    unsigned part = first & ((1 << region.shift) - 1);
    Touch touch = {current->id, part, atomic, now};
    for (size_t offset = first; offset < first + size; offset += 1 << region.shift) {
        Shadow& shadow = region.shadow[offset >> region.shift];
        bool after_write = unordered(shadow.write, part) && !(atomic && shadow.write.atomic);
        if (after_write || (write && !atomic && unordered(shadow.read, part))) note_hazard(shadow, address, size, write, code);
        if ((!write || atomic) && region.space == SHARED && !shadow.write.thread && !launch->unset_shared.finding)
            describe_access(launch->unset_shared, UNSET_SHARED, address, size, false, code);
        bool updates = write && !atomic && shadow.read.thread == current->id && shadow.read.part == part;
        if (after_write && updates && !current->used_atomics && size <= sizeof suspect.before && suspect.address != address) {
            settle_suspect();
            describe_access(suspect.report, LOST_UPDATE, address, size, true, code);
            memcpy(suspect.before, suspect.address = address, size);
        }
        (write ? shadow.write : shadow.read) = touch;
        shadow.code = code;
    }
}

static unsigned idle_polls;

static inline void on_access(const volatile void* pointer, size_t size, bool write, bool atomic, const void* code) {
    const char* address = (const char*)pointer;
    if (!launch || on_a_stack(address) || !size) return;
    if (++accesses_this_turn > TURN && !write) wait_as(PREEMPTED);
    for (Region* region = regions; region != regions + region_count; ++region) {
        if (size_t(address - region->start) >= region->size) continue;
        if (address + size > region->start + region->size) break;
        if (write && !atomic && region->space != SHARED) idle_polls = 0;
        if (region->space != READ_ONLY) track(*region, address, size, write, atomic, code);
        return;
    }
    bool own_variable = address >= module_start && address + size <= module_end;
    bool index = false;
    for (const Index* variable : {&threadIdx, &blockIdx, &blockDim, &gridDim}) index |= size_t(address - (const char*)variable) < sizeof(Index);
    if (!own_variable && !index) fail_access(OUT_OF_BOUNDS, address, size, write, code);
}

static int find_module(dl_phdr_info* info, size_t, void* entry) {
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (int i = 0; i < info->dlpi_phnum; ++i) {
        const auto& segment = info->dlpi_phdr[i];
        if (segment.p_type != PT_LOAD) continue;
        if (info->dlpi_addr + segment.p_vaddr < start) start = info->dlpi_addr + segment.p_vaddr;
        end = info->dlpi_addr + segment.p_vaddr + segment.p_memsz;
    }
    module_start = (const char*)start, module_end = (const char*)end;
    return start <= uintptr_t(entry) && uintptr_t(entry) < end;
}

static void open_regions() {
    dl_iterate_phdr(find_module, (void*)launch->entry);
    region_count = launch->span_count;
    regions = (Region*)calloc(region_count + 1, sizeof(Region));
    for (int i = 0; i < region_count; ++i) {
        Region& region = regions[i];
        static_cast<Span&>(region) = launch->spans[i];
        region.shift = region.itemsize >= 4 ? 2 : region.itemsize / 2;
        if (region.space != READ_ONLY) region.shadow = (Shadow*)calloc((region.size >> region.shift) + 1, sizeof(Shadow));
    }
    suspect.address = nullptr;
}

static void close_regions() {
    for (int i = 0; i < region_count; ++i) free(regions[i].shadow);
    free(regions);
}
