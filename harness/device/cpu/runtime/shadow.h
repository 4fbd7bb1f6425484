// For each element of memory that may be written, who has touched it last.
//
// A page of shadow is made when it is first needed, with cells as wide as that access. A narrower access splits them.
#pragma once

#include <stdlib.h>

#include "regions.h"

constexpr u32 PAGE_SHIFT = 8, PAGE = 1 << PAGE_SHIFT, WIDEST_SHIFT = 4;

// In the time of an asynchronous access that has not landed. Such a touch precedes nothing, even in its own thread.
constexpr u32 IN_FLIGHT = 1u << 31;

struct Touch {
    u32 block;  // 0 if there is none
    u32 time;
    u32 rank : 10, strength : 2, block_scope : 1, writes : 1, site : 18;
};

struct Cell {
    Touch write;    // the last that changed the value
    Touch witness;  // the last that has stored this value again, or has read it with a strong load
    Touch read, earlier_read;
};

static std::vector<Cell*> spare_cells[WIDEST_SHIFT + 1];

static Cell* take_cells(u32 shift) {
    if (spare_cells[shift].empty()) return new Cell[PAGE >> shift];
    Cell* cells = spare_cells[shift].back();
    spare_cells[shift].pop_back();
    return cells;
}

__attribute__((noinline)) static void refine(Region& region, u64 number, u32 shift) {
    Page& page = region.pages[number];
    Cell* cells = take_cells(shift);
    u32 count = ((std::min<u64>(PAGE, region.size - number * PAGE) - 1) >> shift) + 1;
    if (page.cells) {
        for (u32 i = 0; i < count; ++i) cells[i] = page.cells[i >> (page.shift - shift)];
        spare_cells[page.shift].push_back(page.cells);
    } else {
        memset(cells, 0, count * sizeof(Cell));
        region.pages_in_use.push_back(number);
    }
    page = {cells, shift};
}

// Calls `visit` with each cell of these bytes, its offset in the region, and its width.
template <class Visit> static inline void for_each_cell(Region& region, u64 offset, u32 size, Visit visit) {
    u32 shift = __builtin_ctzll(offset | size | 1 << WIDEST_SHIFT);
    for (u64 end = offset + size; offset < end;) {
        Page& page = region.pages[offset >> PAGE_SHIFT];
        if (!page.cells || page.shift > shift) refine(region, offset >> PAGE_SHIFT, shift);
        visit(page.cells[offset % PAGE >> page.shift], offset, 1u << page.shift);
        offset += 1 << page.shift;
    }
}

static Region open_region(const Span& span, int index) {
    Region region = {span.address, span.size, span.kind, index, (char*)span.address};
    if (span.kind == PER_BLOCK) region.memory = new char[span.size + 1];
    if (span.kind != READ_ONLY && !(region.pages = (Page*)calloc(span.size / PAGE + 1, sizeof(Page)))) throw std::bad_alloc();
    return region;
}

static void forget_touches(Region& region) {
    for (u64 number : region.pages_in_use) {
        spare_cells[region.pages[number].shift].push_back(region.pages[number].cells);
        region.pages[number] = {};
    }
    region.pages_in_use.clear();
    if (!region.releases.empty()) region.releases = {};
}

static void close_region(Region& region) {
    forget_touches(region);
    free(region.pages);
    if (region.kind == PER_BLOCK) delete[] region.memory;
}

// Some are kept for the next launch, as fresh memory costs a page fault.
static void free_most_spare_cells() {
    for (u32 shift = 0; shift <= WIDEST_SHIFT; ++shift)
        for (auto& spare = spare_cells[shift]; spare.size() > 4096u << shift; spare.pop_back()) delete[] spare.back();
}
