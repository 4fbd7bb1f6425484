// What textures and surfaces share. A handle is the address of a `Texture`, which device/cpu/textures.py writes.
#pragma once

#include "../machine.h"

// These have the numbers of the CUDA runtime's enumerations.
enum class ChannelKind : u8 { SIGNED, UNSIGNED, FLOAT };
enum class Resource : u8 { ARRAY, MIPMAPPED, LINEAR, PITCH_2D };
enum class AddressMode : u8 { WRAP, CLAMP, MIRROR, BORDER };

struct Texture {
    char mark[8];
    u64 address, pitch;
    u32 extents[3];  // the last counts the layers, if it has any
    u8 channels, channel_bytes;
    ChannelKind kind;
    Resource resource;
    bool is_layered;
    AddressMode modes[3];
    bool is_filtered, reads_normalized, has_normalized_coordinates;
    u32 border[4];

    u32 texel_bytes() const { return channels * channel_bytes; }
    s64 length(u32 dimension) const { return extents[dimension] ? extents[dimension] : 1; }
    u64 row(u64 y, u64 z) const { return address + (z * length(1) + y) * pitch; }
};

template <class T> struct Position {
    u64 handle;
    u32 rank;
    bool has_layer;
    u32 layer;
    T coordinates[3];
};

static inline s64 within(s64 value, s64 least, s64 most) { return value < least ? least : value > most ? most : value; }

static Texture texture_at(Thread* thread, Site site, u64 handle) {
    Texture texture = {};
    if (const char* found = ptx_find(handle, sizeof texture)) __builtin_memcpy(&texture, found, sizeof texture);
    if (BITS(u64, texture.mark) != BITS(u64, "texture"))
        ptx_fail(thread, site, CRASH, "uses a handle that is no texture or surface object. It was never created, or it has been destroyed");
    return texture;
}

// For an access to its texels. What a GPU makes of coordinates of another kind than the texture's is not known.
template <class T> static Texture texture_for(Thread* thread, Site site, const Position<T>& at) {
    Texture texture = texture_at(thread, site, at.handle);
    if (texture.extents[0] && !ptx_find(texture.address, 1))
        ptx_fail(thread, site, OUT_OF_BOUNDS, "uses a texture or a surface whose memory has been freed, or is not the GPU's");
    bool fits = texture.is_layered ? at.has_layer && (at.rank == 2) == (texture.extents[1] > 0)
                                   : !at.has_layer && (at.rank == 3) == (texture.extents[2] > 0);
    if (!fits) ptx_fail(thread, site, UNSUPPORTED, "an access with other dimensions or layers than its texture or surface has");
    return texture;
}
