// Streams and events.
#pragma once

#include "ask.h"

static cudaError_t wait() { return status(ask("wait")); }

cudaError_t cudaDeviceSynchronize() { return NOTE(), wait(); }
cudaError_t cudaDeviceReset() { return cudaDeviceSynchronize(); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) { return give(stream, ask("create_stream")), NOTE(flags, priority); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) { return cudaStreamCreateWithPriority(stream, flags, 0); }
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { TRY("destroy_stream", stream); return NOTE(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { ON(stream); return wait(); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { ON(stream); return wait(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) { ON(stream); TRY("use_event", event); return NOTE(event, flags); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* capture) { return give(capture, cudaStreamCaptureStatusNone); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) { return give(event, ask("create_event", flags)), NOTE(flags); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { TRY("destroy_event", event); return NOTE(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { ON(stream); TRY("record_event", event); return NOTE(event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { TRY("use_event", event); return NOTE(event), wait(); }
cudaError_t cudaEventQuery(cudaEvent_t event) { TRY("use_event", event); return NOTE(event), wait(); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    TRY("time_event", start);
    TRY("time_event", end);
    return *milliseconds = guess(1), cudaSuccess;
}
