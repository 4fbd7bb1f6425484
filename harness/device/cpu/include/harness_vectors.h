// The built-in vector types, aligned as on a GPU.
#pragma once

#define HARNESS_VECTORS(T, name)                                                      \
    struct name##1 { T x; };                                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                \
    struct name##3 { T x, y, z; };                                                    \
    struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };     \
    constexpr name##1 make_##name##1(T x) { return {x}; }                             \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }             \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

HARNESS_VECTORS(signed char, char)
HARNESS_VECTORS(unsigned char, uchar)
HARNESS_VECTORS(short, short)
HARNESS_VECTORS(unsigned short, ushort)
HARNESS_VECTORS(int, int)
HARNESS_VECTORS(unsigned, uint)
HARNESS_VECTORS(long, long)
HARNESS_VECTORS(unsigned long, ulong)
HARNESS_VECTORS(long long, longlong)
HARNESS_VECTORS(unsigned long long, ulonglong)
HARNESS_VECTORS(float, float)
HARNESS_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
