// Atomics, and loads and stores with cache hints. One thread runs at a time, so an atomic is a plain update.
#pragma once

template <class T, class Update> HARNESS_UNWATCHED T harness_update(T* address, Update update) {
    T old = *address, updated = update(old);
    *address = updated;
    harness_atomic_done(address, __builtin_memcmp(&old, &updated, sizeof(T)) != 0);
    return old;
}
template <class T, class Update> inline T harness_atomically(T* address, Update update) {
    harness_atomic(address, sizeof(T));
    return harness_update(address, update);
}

#define HARNESS_ATOMIC_IN(name, updated)                                                     \
    template <class T> inline T name(T* address, typename harness_same<T>::type value) {     \
        return harness_atomically(address, [=](T old) { return T(updated); });               \
    }
#define HARNESS_ATOMIC(name, updated) \
    HARNESS_ATOMIC_IN(name, updated) HARNESS_ATOMIC_IN(name##_block, updated) HARNESS_ATOMIC_IN(name##_system, updated)
HARNESS_ATOMIC(atomicAdd, old + value)
HARNESS_ATOMIC(atomicSub, old - value)
HARNESS_ATOMIC(atomicExch, value)
HARNESS_ATOMIC(atomicMin, value < old ? value : old)
HARNESS_ATOMIC(atomicMax, value > old ? value : old)
HARNESS_ATOMIC(atomicAnd, old & value)
HARNESS_ATOMIC(atomicOr, old | value)
HARNESS_ATOMIC(atomicXor, old ^ value)
HARNESS_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
HARNESS_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <class T> inline T atomicCAS(T* address, typename harness_same<T>::type expected, typename harness_same<T>::type value) {
    return harness_atomically(address, [=](T old) { return old == expected ? value : old; });
}
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS
inline float2 atomicAdd(float2* address, float2 v) {
    return harness_atomically(address, [=](float2 old) { return float2{old.x + v.x, old.y + v.y}; });
}
inline float4 atomicAdd(float4* address, float4 v) {
    return harness_atomically(address, [=](float4 old) { return float4{old.x + v.x, old.y + v.y, old.z + v.z, old.w + v.w}; });
}

#define HARNESS_LOAD(name) template <class T> inline T name(const T* address) { return *address; }
#define HARNESS_STORE(name) template <class T> inline void name(T* address, typename harness_same<T>::type value) { *address = value; }
HARNESS_LOAD(__ldg) HARNESS_LOAD(__ldca) HARNESS_LOAD(__ldcg) HARNESS_LOAD(__ldcs) HARNESS_LOAD(__ldlu) HARNESS_LOAD(__ldcv)
HARNESS_STORE(__stwb) HARNESS_STORE(__stcg) HARNESS_STORE(__stcs) HARNESS_STORE(__stwt)

inline void* harness_memcpy(void* to, const void* from, size_t size) {
    harness_access(from, size, false);
    harness_access(to, size, true);
    return __builtin_memcpy(to, from, size);
}
inline void* harness_memset(void* to, int byte, size_t size) {
    harness_access(to, size, true);
    return __builtin_memset(to, byte, size);
}
#define memcpy harness_memcpy
#define memset harness_memset
