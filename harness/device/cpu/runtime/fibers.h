// A thread as a fiber. ucontext only creates them: it makes a system call at every switch, and _longjmp does not.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <new>

#include "state.h"

// A GPU allows a thread 512 KiB of local memory. The odd size spreads the stack tops over the cache's sets.
constexpr size_t STACK_SIZE = 704 * 1024 + 1088, STACKS_AT_ONCE = 256;

static Fiber* current;
static jmp_buf scheduler;
static std::vector<Fiber*> all_fibers, idle_fibers;

static void fiber_main() {
    if (!_setjmp(current->start)) _longjmp(scheduler, 1);
    launch->entry(current, nullptr);
    ptx_exit(current);
}

__attribute__((noinline)) static void make_fiber(char* stack) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = STACK_SIZE;
    makecontext(&context, fiber_main, 0);
    current = new Fiber();
    current->stack = stack;
    if (!_setjmp(scheduler)) setcontext(&context);
    all_fibers.push_back(current), idle_fibers.push_back(current);
}

static Fiber* take_fiber() {
    if (idle_fibers.empty()) {
        void* stacks = mmap(nullptr, STACKS_AT_ONCE * STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (stacks == MAP_FAILED) throw std::bad_alloc();
        madvise(stacks, STACKS_AT_ONCE * STACK_SIZE, MADV_NOHUGEPAGE);
        for (size_t i = 0; i < STACKS_AT_ONCE; ++i) make_fiber((char*)stacks + i * STACK_SIZE);
    }
    Fiber* taken = idle_fibers.back();
    idle_fibers.pop_back();
    return taken;
}

__attribute__((noinline)) static void switch_to(Fiber& thread) {
    current = &thread;
    if (_setjmp(scheduler)) return;
    if (thread.started) _longjmp(thread.resume, 1);
    thread.started = true;
    _longjmp(thread.start, 1);
}

__attribute__((noinline)) static void wait_as(Fiber& me, Status status, Site site) {
    me.status = status, me.site = site;
    if (!_setjmp(me.resume)) _longjmp(scheduler, 1);
}

static void require_stack(Fiber& me, Site site, const void* lowest) {
    if ((const char*)lowest < me.stack + 64 * 1024) fail(me, site, CRASH, "overflows its stack");
}

void ptx_check_stack(Thread* thread, Site site) { require_stack(fiber(thread), site, __builtin_frame_address(0)); }
void ptx_yield(Thread* thread, Site site) { wait_as(fiber(thread), POLLING, site); }
void ptx_sleep(Thread* thread, Site site, u32) { ptx_yield(thread, site); }
void ptx_fail(Thread* thread, Site site, Fault fault, const char* text) { fail(fiber(thread), site, fault, text); }
