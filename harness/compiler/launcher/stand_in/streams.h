// Streams and events. Work is done in the order in which it is issued, so they are only numbers.
#pragma once

#include "ask.h"

static i64 new_handle() {
    static i64 last = 2;  // which names the per-thread stream
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

static cudaError_t wait() { return status(ask("wait")); }

cudaError_t cudaDeviceSynchronize() { return NOTE(), wait(); }
cudaError_t cudaDeviceReset() { return cudaDeviceSynchronize(); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) { return give(stream, new_handle()), NOTE(flags, priority); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) { return cudaStreamCreateWithPriority(stream, flags, 0); }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return NOTE(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return NOTE(stream), wait(); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return NOTE(stream), wait(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) { return NOTE(stream, event, flags); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* capture) { return give(capture, cudaStreamCaptureStatusNone); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) { return give(event, new_handle()), NOTE(flags); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return NOTE(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return NOTE(event, stream); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return NOTE(event), wait(); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return NOTE(event), wait(); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return *milliseconds = 1, status(ask("read_clock")); }
