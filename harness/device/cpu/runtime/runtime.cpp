// The CPU device's runtime: what Python calls to launch a kernel, and what the kernel's code calls back.

#include <time.h>

#include <initializer_list>

#include "scheduler.h"

#define CALLER __builtin_return_address(0)

// Far larger than any launch may use, so that an overrun is still nearest to it.
extern "C" { alignas(4096) __attribute__((visibility("default"))) char harness_dynamic_memory[1 << 19]; }

static struct { const char* address; char value[4]; const void* code; } last_poll;

static void run_grid(unsigned* order, unsigned blocks) {
    arrange(order, blocks);
    decltype(last_poll) stalled = {};
    for (unsigned i = 0; i < blocks; ++i) {
        blockIdx = {order[i] % gridDim.x, order[i] / gridDim.x % gridDim.y, order[i] / gridDim.x / gridDim.y};
        bool finished = run_block(i);
        if (stalled.address && memcmp(stalled.address, stalled.value, sizeof stalled.value)) {
            strcpy(launch->fault.text, "a block that waits for another block");
            fail(UNSUPPORTED, stalled.code);
        }
        if (!finished && !stalled.address) stalled = last_poll;
    }
    if (stalled.address) fail(HANG, stalled.code);
}

EXPORT void harness_launch(Launch* requested) {
    gridDim = requested->grid, blockDim = requested->block;
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    make_fibers(thread_count);
    for (unsigned rank = 0; rank < thread_count; ++rank) {
        threads[rank].rank = rank;
        threads[rank].index = {rank % blockDim.x, rank / blockDim.x % blockDim.y, rank / blockDim.x / blockDim.y};
    }
    launch = requested;
    now = 0, fenced = false, random_state = 1;
    open_regions();
    unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    unsigned* volatile order = (unsigned*)malloc(sizeof(unsigned) * blocks);
    if (!_setjmp(abandon)) run_grid(order, blocks);
    free(order);
    close_regions();
    launch = nullptr;
}

EXPORT const void* harness_module_start() { return module_start; }

[[noreturn]] static void fail_with(Finding finding, const char* text, const void* code) {
    snprintf(launch->fault.text, sizeof launch->fault.text, "%s", text);
    fail(finding, code);
}
EXPORT void harness_unsupported(const char* construct) { fail_with(UNSUPPORTED, construct, CALLER); }
EXPORT void harness_trap(const char* message) { fail_with(TRAP, message, CALLER); }
EXPORT void harness_returning() { if (launch) current->returning = true; }
EXPORT void harness_yield() { wait_as(PREEMPTED); }
EXPORT void harness_fence() { fenced = current->used_atomics = true; }
EXPORT unsigned harness_lane() { return current->rank % 32; }
EXPORT long long harness_clock() {
    idle_polls = 0;  // a loop that watches the clock ends by itself
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

EXPORT int harness_barrier(int line, int predicate) {
    current->line = line, current->code = CALLER, current->value = predicate;
    wait_as(AT_BARRIER);
    return current->value;
}

EXPORT unsigned harness_exchange(unsigned mask, unsigned long long value, unsigned long long* lanes) {
    if (!(mask >> harness_lane() & 1)) fail_with(BARRIER, "calls a warp operation whose mask leaves out its own lane", CALLER);
    current->mask = mask, current->value = value, current->lanes = lanes, current->code = CALLER;
    wait_as(AT_EXCHANGE);
    return current->mask;
}

EXPORT unsigned harness_active_mask(int line) {
    current->line = line;
    wait_as(AT_ACTIVE_MASK);
    return current->mask;
}

// A volatile read, or an atomic that changed nothing. The same one again and again is a thread that waits.
static void on_poll(const volatile void* address, const void* code) {
    if (!launch || on_a_stack((const void*)address)) return;
    bool again = current->polled == address;
    current->polled = (const void*)address;
    if (!again) return;
    last_poll.address = (const char*)(uintptr_t(address) & ~uintptr_t(3)), last_poll.code = code;
    memcpy(last_poll.value, last_poll.address, sizeof last_poll.value);
    if (++idle_polls % 64 == 0) wait_as(PREEMPTED);
}

EXPORT void harness_atomic(const volatile void* address, size_t size) {
    if (uintptr_t(address) % size) fail_access(MISALIGNED, (const char*)address, size, true, CALLER);
    current->used_atomics = true, current->code = CALLER;
    on_access(address, size, true, true, CALLER);
}
EXPORT void harness_atomic_done(const volatile void* address, bool changed) {
    if (changed) idle_polls = 0;
    else on_poll(address, current->code);
}
EXPORT void harness_access(const volatile void* address, size_t size, bool write) { on_access(address, size, write, false, CALLER); }

// The calls that -fsanitize=thread and -fsanitize=alignment put into a kernel.
#define HOOK(name, size, write) EXPORT void __tsan_##name(void* address) { on_access(address, size, write, false, CALLER); }
#define POLL(name, size) EXPORT void __tsan_##name(void* address) { on_access(address, size, false, false, CALLER), on_poll(address, CALLER); }
#define HOOKS(size)                                                                            \
    HOOK(read##size, size, false) HOOK(unaligned_read##size, size, false)                      \
    HOOK(write##size, size, true) HOOK(unaligned_write##size, size, true)                      \
    POLL(volatile_read##size, size) POLL(unaligned_volatile_read##size, size)                  \
    HOOK(volatile_write##size, size, true) HOOK(unaligned_volatile_write##size, size, true)
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK(vptr_read, 8, false) HOOK(vptr_update, 8, true)
EXPORT void __tsan_read_range(void* address, size_t size) { on_access(address, size, false, false, CALLER); }
EXPORT void __tsan_write_range(void* address, size_t size) { on_access(address, size, true, false, CALLER); }
EXPORT void __tsan_init() {}
EXPORT void* __tsan_memcpy(void* to, const void* from, size_t size) {
    on_access(from, size, false, false, CALLER), on_access(to, size, true, false, CALLER);
    return memmove(to, from, size);
}
EXPORT void* __tsan_memmove(void* to, const void* from, size_t size) __attribute__((alias("__tsan_memcpy")));
EXPORT void* __tsan_memset(void* to, int byte, size_t size) {
    on_access(to, size, true, false, CALLER);
    return memset(to, byte, size);
}

struct TypeMismatch { const char* file; unsigned line, column; const void* type; unsigned char log_alignment, is_store; };
EXPORT void __ubsan_handle_type_mismatch_v1(const TypeMismatch* site, const char* address) {
    // A GPU keeps a local array in registers, where alignment has no meaning.
    if (launch && !on_a_stack(address)) fail_access(MISALIGNED, address, 1 << site->log_alignment, site->is_store == 1, CALLER);
}
