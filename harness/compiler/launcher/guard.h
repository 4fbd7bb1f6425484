// Running the user's host code so that, however it ends, the harness gets control back and learns why.
// The linker sends the user's calls of exit, abort and assert to the __wrap_ functions.
#pragma once

#include <cuda_runtime_api.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <exception>

#define EXPORT extern "C" __attribute__((visibility("default")))

// These are mirrored in device/launcher.py.
enum How : int64_t { RETURNED, RETURNED_ERROR, LEFT_ERROR, THREW, EXITED, ABORTED, SEGFAULT, MISSING, OVERRAN, STOPPED, DIVIDED };

struct Ending {
    How how;
    int64_t number;  // an error, an exit status, an address or a size
    char text[1000];
};

// Of the thread that has called the launcher.
static thread_local Ending* ending;
static thread_local sigjmp_buf way_out;
static thread_local volatile bool in_users_code;

static void describe(How how, int64_t number, const char* text) {
    ending->how = how, ending->number = number;
    snprintf(ending->text, sizeof ending->text, "%s", text);
}

// No destructor runs, so the library is good for nothing afterwards but to be finished.
[[noreturn]] static void leave(How how, int64_t number, const char* text = "") {
    if (!in_users_code) fprintf(stderr, "A thread of the launcher has ended the process. %s\n", text), _exit(1);
    describe(how, number, text);
    siglongjmp(way_out, 1);
}

static const int SIGNALS[] = {SIGSEGV, SIGFPE, SIGABRT};
static thread_local struct sigaction usual_actions[NSIG];

static void on_signal(int number, siginfo_t* info, void*) {
    if (in_users_code) leave(number == SIGSEGV ? SEGFAULT : number == SIGFPE ? DIVIDED : ABORTED, int64_t(info->si_addr));
    sigaction(number, &usual_actions[number], nullptr);  // the signal comes again, and is handled as usual
}

extern "C" {
[[noreturn]] void __wrap_exit(int status) { leave(EXITED, status); }
[[noreturn]] void __wrap_abort() { leave(ABORTED, 0); }
[[noreturn]] void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
    char text[sizeof ending->text];
    snprintf(text, sizeof text, "%s at %s:%u", condition, file, line);
    leave(ABORTED, 0, text);
}
// In place of each function that neither the source nor the library's runtime defines.
[[noreturn]] void harness_missing(const char* name) { leave(MISSING, 0, name); }

// build.py has moved the constructors of the user's variables here, so that they run under the guard too.
extern void (*__start_harness_constructors[])() __attribute__((weak));
extern void (*__stop_harness_constructors[])() __attribute__((weak));
extern void* __dso_handle;
void __cxa_finalize(void*);
}

// Each runtime has its own.
static void after_call();
static void after_destructors();

EXPORT int harness_start(void**) {
    for (auto next = __start_harness_constructors; next != __stop_harness_constructors; ++next) (*next)();
    return 0;
}

EXPORT int harness_finish(void**) {
    __cxa_finalize(__dso_handle);
    after_destructors();
    return 0;
}

static void call(int (*entry)(void**), void** values) {
    try {
        cudaGetLastError();
        cudaError_t returned = cudaError_t(entry(values)), left = cudaGetLastError();
        if (cudaError_t error = returned ? returned : left) describe(returned ? RETURNED_ERROR : LEFT_ERROR, error, cudaGetErrorString(error));
        else after_call();
    } catch (const std::exception& error) {
        describe(THREW, 0, error.what());
    } catch (...) {
        describe(THREW, 0, "");
    }
}

EXPORT void harness_guarded(int (*entry)(void**), void** values, Ending* result) {
    ending = result, result->how = RETURNED;
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO;
    for (int number : SIGNALS) sigaction(number, &action, &usual_actions[number]);
    if (!sigsetjmp(way_out, 1)) in_users_code = true, call(entry, values);
    in_users_code = false;
    for (int number : SIGNALS) sigaction(number, &usual_actions[number], nullptr);
}
