// Takes a known time: it returns once the GPU's global timer has advanced by that many nanoseconds.
__device__ unsigned long long now() {
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

extern "C" __global__ void spin(int nanoseconds, int* spun) {
    unsigned long long start = now();
    *spun = nanoseconds;
    while (now() - start < nanoseconds) continue;
}
