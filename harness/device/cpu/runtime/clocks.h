// Vector clocks, which say what has happened before what.
//
// There is one time for the whole launch, and it advances whenever threads synchronise. A clock holds facts of the form
// "all that this thread, warp or block did before that time". Clocks never change, so that threads can share one.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "machine.h"

static u32 now;

// A block is numbered from 1, in the order in which the blocks start.
static u64 of_thread(u32 block, u32 rank) { return u64(block) << 11 | rank; }
static u64 of_warp(u32 block, u32 rank) { return of_thread(block, 1024 + rank / 32); }
static u64 of_block(u32 block) { return of_thread(block, 2047); }

struct Fact {
    u64 who;
    u32 before;
};
using Facts = std::vector<Fact>;  // sorted by `who`
using Clock = std::shared_ptr<const Facts>;

static Clock clock_of(Facts facts) { return facts.empty() ? nullptr : std::make_shared<const Facts>(std::move(facts)); }

static u32 known_before(const Facts& facts, u64 who) {
    auto found = std::lower_bound(facts.begin(), facts.end(), who, [](const Fact& fact, u64 who) { return fact.who < who; });
    return found != facts.end() && found->who == who ? found->before : 0;
}

static bool covers(const Facts& facts, u32 block, u32 rank, u32 time) {
    return time < known_before(facts, of_block(block)) || time < known_before(facts, of_warp(block, rank)) ||
           time < known_before(facts, of_thread(block, rank));
}

static Clock merged(const Clock& a, const Clock& b) {
    Facts all;
    all.reserve(a->size() + b->size());
    bool a_adds = false, b_adds = false;
    for (auto x = a->begin(), y = b->begin(); x != a->end() || y != b->end();) {
        if (y == b->end() || (x != a->end() && x->who < y->who)) {
            a_adds = true, all.push_back(*x++);
        } else if (x == a->end() || y->who < x->who) {
            b_adds = true, all.push_back(*y++);
        } else {
            a_adds |= x->before > y->before, b_adds |= y->before > x->before;
            all.push_back({x->who, std::max(x->before, y->before)});
            ++x, ++y;
        }
    }
    return !a_adds ? b : !b_adds ? a : clock_of(std::move(all));
}

// Adds the facts of `other`. The threads of a block tend to ask for the same, so the last answer is kept.
static void join(Clock& clock, const Clock& other) {
    if (!other || clock == other) return;
    static Clock last_clock, last_other, answer;
    if (!clock) {
        clock = other;
        return;
    }
    if (clock != last_clock || other != last_other) answer = merged(last_clock = clock, last_other = other);
    clock = answer;
}

template <class Test> static Clock without(const Clock& clock, Test is_implied) {
    if (!clock) return nullptr;
    Facts kept;
    for (const Fact& fact : *clock)
        if (!is_implied(fact.who)) kept.push_back(fact);
    return kept.size() == clock->size() ? clock : clock_of(std::move(kept));
}

// What a thread knows to have happened, and how much of that it may pass on through a strong store.
struct Knowledge {
    Clock seen;
    Clock fenced;           // for any thread
    Clock fenced_in_block;  // for the threads of its block

    bool is_empty() const { return !seen && !fenced && !fenced_in_block; }
    void add(const Knowledge& other) {
        join(seen, other.seen), join(fenced, other.fenced), join(fenced_in_block, other.fenced_in_block);
    }
};
