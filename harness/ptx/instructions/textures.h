// What a texture unit does. The widths and roundings here are those that give an H200's bits in tests/ptx_probes.
#pragma once

#include "narrow.h"
#include "texels.h"

struct Texel { u32 channels[4]; };
struct Offsets { s32 along[3]; };

constexpr s32 ONE = 256;     // positions and weights have eight bits after the point
constexpr s64 BORDER = -1;   // in place of a texel's index

// Where a coordinate falls: between two texels, with the weight of the second.
struct Between {
    s64 indices[2];
    s32 weight;
};

static inline s64 index_in(s64 length, AddressMode mode, s64 index) {
    if (index >= 0 && index < length) return index;
    if (mode == AddressMode::BORDER) return BORDER;
    if (mode == AddressMode::CLAMP) return within(index, 0, length - 1);
    s64 period = mode == AddressMode::WRAP ? length : 2 * length;
    index = (index % period + period) % period;
    return index < length ? index : period - 1 - index;
}

enum class Sampling { NEAREST, FILTERED, GATHERED };

static Between between(const Texture& texture, u32 dimension, f32 coordinate, s32 offset, Sampling sampling) {
    s64 length = texture.length(dimension);
    AddressMode mode = texture.modes[dimension];
    f64 x = coordinate != coordinate ? 0 : coordinate < -0x1p30f ? -0x1p30f : coordinate > 0x1p30f ? 0x1p30f : flushed(coordinate);
    if (texture.has_normalized_coordinates) {
        f64 steps = length <= 1 << 13 ? 0x1p21 : length <= 1 << 16 ? 0x1p22 : 0x1p23;
        x = __builtin_floor(x * steps) / steps * length;
    } else if (mode != AddressMode::BORDER) {
        mode = AddressMode::CLAMP;
    }
    s64 fixed = sampling == Sampling::NEAREST ? s64(__builtin_floor(x)) * ONE : s64(__builtin_floor(x * ONE + 0.5)) - ONE / 2;
    fixed += s64(offset) * ONE;
    if (mode == AddressMode::CLAMP && sampling == Sampling::FILTERED) fixed = within(fixed, 0, (length - 1) * ONE);
    return {{index_in(length, mode, fixed >> 8), index_in(length, mode, (fixed >> 8) + 1)}, s32(fixed & (ONE - 1))};
}

// The texels round a position. A 1D array is a 2D one with one row, which is sampled at y = 0.
struct Footprint {
    Between x, y, z;

    Footprint(const Texture& texture, const Position<f32>& at, Offsets offsets, Sampling sampling) : y{}, z{} {
        x = between(texture, 0, at.coordinates[0], offsets.along[0], sampling);
        if (at.rank > 1 || !at.has_layer) y = between(texture, 1, at.coordinates[1], offsets.along[1], sampling);
        if (at.rank > 2) z = between(texture, 2, at.coordinates[2], offsets.along[2], sampling);
        if (at.has_layer) z.indices[0] = within(at.layer, 0, texture.length(2) - 1);
    }

    // The weights are split along z, x and y in turn, so they always add up to ONE.
    s32 weight(u32 i, u32 j, u32 k) const {
        auto part = [](s32 whole, s32 share, bool is_rounded_one) {
            s32 rounded = (whole * share + ONE / 2) / ONE;
            return is_rounded_one ? rounded : whole - rounded;
        };
        s32 column = part(part(ONE, z.weight, k), x.weight, i);
        return part(column, i ? y.weight : ONE - y.weight, i == j);
    }
};

static inline f32 largest_of(ChannelKind kind, u32 bytes) { return (1 << (8 * bytes - (kind == ChannelKind::SIGNED))) - 1; }

// A channel's lowest bytes, extended to 32 bits.
static inline u32 extended(const Texture& texture, u32 bits) {
    u32 unused = 32 - 8 * texture.channel_bytes;
    return texture.kind == ChannelKind::SIGNED ? u32(s32(bits << unused) >> unused) : bits << unused >> unused;
}

// The border's colour is first converted to the texture's format.
static u32 border_channel(const Texture& texture, u32 channel) {
    f32 colour = BITS(f32, texture.border[channel]), least = texture.kind == ChannelKind::SIGNED ? -1 : 0;
    if (texture.kind == ChannelKind::FLOAT && texture.channel_bytes == 2) return narrowed<F16, modifier::rz>(colour);
    if (!texture.reads_normalized) return texture.border[channel];
    colour = colour != colour ? 0 : colour < least ? least : colour > 1 ? 1 : colour;
    return s32(__builtin_rintf(colour * largest_of(texture.kind, texture.channel_bytes)));
}

// As it is stored.
static Texel stored_texel(Thread* thread, Site site, const Texture& texture, s64 x, s64 y, s64 z) {
    bool is_border = x == BORDER || y == BORDER || z == BORDER;
    u32 size = texture.texel_bytes();
    auto bytes = is_border ? nullptr : (const char*)ptx_fetch(thread, site, size, texture.row(y, z) + x * size);
    Texel texel = {};
    for (u32 i = 0; i < texture.channels; ++i) {
        u32 bits = is_border ? border_channel(texture, i) : 0;
        if (!is_border) __builtin_memcpy(&bits, bytes + i * texture.channel_bytes, texture.channel_bytes);
        texel.channels[i] = extended(texture, bits);
    }
    return texel;
}

static inline u32 normalized(s64 value, f32 largest) { return BITS(u32, value < -largest ? -1.0f : value / largest); }

// As the kernel gets it.
static Texel converted(const Texture& texture, Texel texel) {
    for (u32& bits : texel.channels) {
        if (texture.reads_normalized) bits = normalized(s32(bits), largest_of(texture.kind, texture.channel_bytes));
        else if (texture.kind == ChannelKind::FLOAT && texture.channel_bytes == 2) bits = BITS(u32, widened<F16>(bits));
    }
    return texel;
}

// One channel of the eight texels, slice by slice.
struct Blend {
    s32 weights[8];
    u32 values[8];
};

// The result has 16 bits, also for channels of 8.
static u32 blended_integers(const Texture& texture, const Blend& blend) {
    s64 sum = 0;
    for (u32 i = 0; i < 8; ++i) sum += blend.weights[i] * s32(blend.values[i]);
    if (texture.channel_bytes == 2) sum = (sum + ONE / 2) >> 8;
    else if (texture.kind == ChannelKind::UNSIGNED) sum = (sum * 257 + ONE / 2) >> 8;
    else sum += ((sum >> 4) * 257 + 1024) >> 11;
    return normalized(sum, largest_of(texture.kind, 2));
}

// The value of a format's last bit at this magnitude.
template <const Format& F> static inline f64 last_bit(f64 value) {
    s64 exponent = within(BITS(u64, value) >> 52 & 0x7ff, 1024 - F.bias(), 1023 + F.bias());
    return BITS(f64, (exponent - F.fraction_bits) << 52);
}

// A slice's texels are cut off four bits below the last bit of its largest. The sum is rounded with ties away from zero.
template <const Format& F> static u32 blended_floats(const Blend& blend) {
    constexpr bool is_half = F.fraction_bits == F16.fraction_bits;
    f64 sum = -0.0;
    for (u32 first = 0; first < 8; first += 4) {
        f64 values[4], largest = 0;
        for (u32 i = 0; i < 4; ++i) {
            values[i] = is_half ? widened<F16>(blend.values[first + i]) : flushed(BITS(f32, blend.values[first + i]));
            if (blend.weights[first + i] && __builtin_fabs(values[i]) > largest) largest = __builtin_fabs(values[i]);
        }
        f64 step = last_bit<F>(largest) / 16;
        for (u32 i = 0; i < 4; ++i) {
            if (!__builtin_isfinite(values[i])) sum += values[i];  // also if its weight was rounded to 0
            else if (s32 weight = blend.weights[first + i]) sum += __builtin_trunc(values[i] / step) * step * weight / ONE;
        }
    }
    if (sum != sum) return CANONICAL_NAN;
    return BITS(u32, flushed(__builtin_round(sum / last_bit<F>(sum)) * last_bit<F>(sum)));
}

// At a texel's centre, its neighbour is not read.
static Texel filtered(Thread* thread, Site site, const Texture& texture, const Footprint& near) {
    Blend blends[4] = {};
    for (u32 corner = 0; corner < 8; ++corner) {
        u32 i = corner & 1, j = corner >> 1 & 1, k = corner >> 2;
        if ((i && !near.x.weight) || (j && !near.y.weight) || (k && !near.z.weight)) continue;
        s32 weight = near.weight(i, j, k);
        Texel texel = stored_texel(thread, site, texture, near.x.indices[i], near.y.indices[j], near.z.indices[k]);
        for (u32 c = 0; c < 4; ++c) blends[c].weights[corner] = weight, blends[c].values[corner] = texel.channels[c];
    }
    Texel result = {};
    for (u32 c = 0; c < texture.channels; ++c)
        result.channels[c] = texture.kind != ChannelKind::FLOAT ? blended_integers(texture, blends[c])
                           : texture.channel_bytes == 2 ? blended_floats<F16>(blends[c]) : blended_floats<F32>(blends[c]);
    return result;
}

static Texture sampled_texture(Thread* thread, Site site, const Position<f32>& at) {
    Texture texture = texture_for(thread, site, at);
    if (texture.resource == Resource::LINEAR) ptx_fail(thread, site, UNSUPPORTED, "a fetch from linear memory other than tex1Dfetch");
    if (!texture.extents[0]) ptx_fail(thread, site, UNSUPPORTED, "a fetch from a texture of width 0");
    return texture;
}

__attribute__((noinline)) static Texel fetch_texture(Thread* thread, Site site, const Position<f32>& at, Offsets offsets) {
    Texture texture = sampled_texture(thread, site, at);
    Footprint near(texture, at, offsets, texture.is_filtered ? Sampling::FILTERED : Sampling::NEAREST);
    if (texture.is_filtered) return filtered(thread, site, texture, near);
    return converted(texture, stored_texel(thread, site, texture, near.x.indices[0], near.y.indices[0], near.z.indices[0]));
}

// Integer coordinates take no notice of filtering and address modes. All that lies outside is zero.
__attribute__((noinline)) static Texel fetch_texture(Thread* thread, Site site, const Position<s32>& at, Offsets offsets) {
    Texture texture = texture_for(thread, site, at);
    if ((texture.resource == Resource::LINEAR) != (at.rank == 1 && !at.has_layer))
        ptx_fail(thread, site, UNSUPPORTED, "tex1Dfetch on anything but linear memory, or another fetch on that");
    s64 indices[3] = {0, 0, at.has_layer ? within(at.layer, 0, texture.length(2) - 1) : 0};
    for (u32 i = 0; i < at.rank; ++i) {
        indices[i] = s64(at.coordinates[i]) + offsets.along[i];
        if (indices[i] < 0 || indices[i] >= (i ? texture.length(i) : texture.extents[0])) return {};
    }
    return converted(texture, stored_texel(thread, site, texture, indices[0], indices[1], indices[2]));
}

// One channel of the four texels that filtering would blend, anticlockwise from the lower left.
__attribute__((noinline)) static Texel gather_texels(Thread* thread, Site site, const Position<f32>& at, Offsets offsets, u32 channel) {
    Texture texture = sampled_texture(thread, site, at);
    Footprint near(texture, at, offsets, Sampling::GATHERED);
    Texel result;
    for (u32 corner = 0; corner < 4; ++corner) {
        s64 x = near.x.indices[corner == 1 || corner == 2], y = near.y.indices[corner < 2];
        result.channels[corner] = converted(texture, stored_texel(thread, site, texture, x, y, near.z.indices[0])).channels[channel];
    }
    return result;
}

// Layers count as the dimension after the last. A 1D texture has one row, and a 1D surface has none.
static u32 extent_of(const Texture& texture, u32 dimension, bool is_surface) {
    if (texture.is_layered && !texture.extents[1]) return dimension < 2 ? texture.extents[2 * dimension] : 0;
    return dimension == 1 && !is_surface ? texture.length(1) : texture.extents[dimension];
}

static inline u32 half_of(u32 bits) { return narrowed<F16>(BITS(f32, bits)); }
