// CUDA C++ for a host compiler. Included before the user's file; runtime/ implements the harness_* functions.
#pragma once

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define HARNESS_CPU 1
// Calls are flattened because the instrumentation does not see a vector that is passed or returned by value.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __inline_hint__
#define __noinline__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(...)
#define __builtin_assume(...) ((void)0)
#define __align__(n) alignas(n)
#define HARNESS_UNWATCHED __attribute__((no_sanitize("thread", "alignment"), noinline))
#define HARNESS_EXPORT extern "C" __attribute__((visibility("default")))
#ifndef NULL
#define NULL __null
#endif

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef long clock_t;

#pragma GCC visibility push(default)
extern "C" {
[[noreturn]] void harness_unsupported(const char* construct);
[[noreturn]] void harness_trap(const char* message);
void harness_returning();
void harness_yield();
void harness_fence();
void harness_access(const volatile void* address, size_t size, bool write);
void harness_atomic(const volatile void* address, size_t size);
void harness_atomic_done(const volatile void* address, bool changed);
int harness_barrier(int line, int predicate);
unsigned harness_exchange(unsigned mask, unsigned long long value, unsigned long long* lanes);
unsigned harness_active_mask(int line);
unsigned harness_lane();
long long harness_clock();
extern char harness_dynamic_memory[];
int printf(const char*, ...);
}
#pragma GCC visibility pop

struct harness_dynamic_shared {
    template <class T> operator T&() const { return *reinterpret_cast<T*>(harness_dynamic_memory); }
};

template <class To, class From> inline To harness_bits(From from) {
    To to{};
    __builtin_memcpy((void*)&to, (const void*)&from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}
template <class T> struct harness_same { using type = T; };

#include "harness_vectors.h"
#include "harness_math.h"
#include "harness_threads.h"
#include "harness_memory.h"

// Namespaces of headers that are left empty, so that a `using` of them outside any function still compiles.
namespace nvcuda { namespace wmma {} }
namespace cub {}

#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : harness_trap("the device assertion `" #condition "` failed"))
#endif
[[noreturn]] inline void __trap() { harness_trap("the kernel called __trap()"); }

// The __shared__ variables are thread-local too, and are found by their distance from this one.
extern "C" { thread_local char harness_anchor; }
HARNESS_EXPORT void* harness_anchor_address() { return &harness_anchor; }

template <int... I> struct harness_indices {};
template <int N, int... I> struct harness_count : harness_count<N - 1, N - 1, I...> {};
template <int... I> struct harness_count<0, I...> : harness_indices<I...> {};
template <class... P, int... I> HARNESS_UNWATCHED void harness_call(void (*kernel)(P...), void** args, harness_indices<I...>) {
    kernel(*static_cast<P*>(args[I])...);
}
template <class... P> void harness_call(void (*kernel)(P...), void** args) {
    harness_call(kernel, args, harness_count<sizeof...(P)>{});
}
#define HARNESS_VARIABLE(index, name) HARNESS_EXPORT const volatile void* harness_variable_##index() { return &name; }
#define HARNESS_ENTRY(index, ...) HARNESS_EXPORT void harness_entry_##index(void** harness_args) { harness_call(__VA_ARGS__, harness_args); }
