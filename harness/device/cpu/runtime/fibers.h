// A block's threads as fibers. ucontext only creates them: it makes a system call at every switch, and _longjmp does not.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include "state.h"

constexpr unsigned MAX_THREADS = 1024;
// A GPU allows a thread 512 KiB of local memory. The odd size spreads the stack tops over the cache's sets.
constexpr size_t STACK_SIZE = 640 * 1024 + 1088;

static Thread threads[MAX_THREADS];
static char* stacks;
static unsigned fibers_made;

static bool on_a_stack(const void* address) { return size_t((const char*)address - stacks) < MAX_THREADS * STACK_SIZE; }

static void fiber_main() {
    if (!_setjmp(current->start)) _longjmp(scheduler, 1);
    launch->entry(launch->args);
    current->status = DONE;
    _longjmp(scheduler, 1);
}

static void make_fibers(unsigned count) {
    if (!stacks) stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (; fibers_made < count; ++fibers_made) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = stacks + fibers_made * STACK_SIZE;
        context.uc_stack.ss_size = STACK_SIZE;
        makecontext(&context, fiber_main, 0);
        current = &threads[fibers_made];
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

__attribute__((noinline)) static void switch_to(Thread& thread) {
    current = &thread;
    threadIdx = thread.index;
    if (_setjmp(scheduler)) return;
    if (thread.started) _longjmp(thread.resume, 1);
    thread.started = true;
    _longjmp(thread.start, 1);
}

__attribute__((noinline)) static void wait_as(Status status) {
    current->status = status;
    if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}
