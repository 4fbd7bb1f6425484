// The way to device/cpu/cudart/, and the last error.
#pragma once

#include "../guard.h"

typedef int64_t i64;

// It calls the method of that name. The answer is a value, or an error with a minus sign, or STOP.
EXPORT i64 (*harness_python)(const char* method, const i64* values, int count);
i64 (*harness_python)(const char*, const i64*, int);

constexpr i64 STOP = INT64_MIN;

template <class... Values> static i64 ask(const char* method, Values... values) {
    const i64 all[] = {i64(values)..., 0};
    bool is_caller = in_users_code;
    in_users_code = false;
    i64 answer = harness_python(method, all, sizeof...(values));
    in_users_code = is_caller;
    if (answer == STOP && is_caller) leave(STOPPED, 0);
    return answer == STOP ? 0 : answer;  // another thread runs on, and the call fails when it ends
}

static thread_local cudaError_t last_error;

static cudaError_t refuse(cudaError_t error) { return last_error = error; }
static cudaError_t status(i64 answer) { return answer < 0 ? refuse(cudaError_t(-answer)) : cudaSuccess; }

template <class T> static cudaError_t give(T* target, i64 answer) {
    if (answer >= 0) *target = T(answer);
    return status(answer);
}

// For a call that changes nothing here, though it may change the time on a GPU.
struct Note {
    const char* function;
    template <class... Values> cudaError_t operator()(Values... values) const { return status(ask("note", function, values...)); }
};
#define NOTE Note{__func__}

#define TRY(...) if (cudaError_t refused = status(ask(__VA_ARGS__))) return refused
#define ON(stream) TRY("use_stream", stream); NOTE(stream)

// For an answer that a real GPU may give otherwise.
static i64 guess(i64 answer = 0) { return ask("guess"), answer; }

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

#define ERRORS(X)                                                                      \
    X(cudaSuccess, "no error")                                                         \
    X(cudaErrorInvalidValue, "invalid argument")                                       \
    X(cudaErrorMemoryAllocation, "out of memory")                                      \
    X(cudaErrorInvalidConfiguration, "invalid configuration argument")                 \
    X(cudaErrorInvalidPitchValue, "invalid pitch argument")                            \
    X(cudaErrorInvalidSymbol, "invalid device symbol")                                 \
    X(cudaErrorInvalidChannelDescriptor, "invalid channel descriptor")                 \
    X(cudaErrorInvalidFilterSetting, "linear filtering not supported for non-float type") \
    X(cudaErrorInvalidNormSetting, "read as normalized float not supported for data type") \
    X(cudaErrorInvalidDeviceFunction, "invalid device function")                       \
    X(cudaErrorInvalidDevice, "invalid device ordinal")                                \
    X(cudaErrorInvalidResourceHandle, "invalid resource handle")                       \
    X(cudaErrorLaunchOutOfResources, "too many resources requested for launch")        \
    X(cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch")     \
    X(cudaErrorNotSupported, "operation not supported")                                \
    X(cudaErrorInvalidClusterSize, "invalid cluster size")

const char* cudaGetErrorName(cudaError_t error) {
#define X(name, text) if (error == name) return #name;
    ERRORS(X)
#undef X
    return "cudaErrorUnknown";
}

const char* cudaGetErrorString(cudaError_t error) {
#define X(name, text) if (error == name) return text;
    ERRORS(X)
#undef X
    return "unknown error";
}
