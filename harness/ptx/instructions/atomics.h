#pragma once

#include "halves.h"

// Only the adder in front of global memory flushes subnormal numbers.
__attribute__((noinline)) static f32 atomic_sum(f32 old, f32 b, u32 space, u64 address) {
    bool is_global = space == GLOBAL || (space == GENERIC && address < SHARED_WINDOW);
    return is_global ? flushed(flushed(old) + flushed(b)) : old + b;
}
