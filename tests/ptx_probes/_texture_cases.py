"""Textures and surfaces, each with an instruction and its operands. _textures.py records what a GPU makes of them."""

import hashlib
import itertools
import zlib
from dataclasses import dataclass, replace

import numpy as np

from harness.device.cpu.textures import Texture

ARRAY, LINEAR, PITCH_2D = 0, 2, 3
WRAP, CLAMP, MIRROR, BORDER = range(4)
EXTENTS = {"1d": (5, 0, 0), "2d": (5, 3, 0), "3d": (5, 3, 6), "a1d": (5, 0, 3), "a2d": (5, 3, 4)}
RESULTS = "{%d0, %d1, %d2, %d3}"
_VECTORS = {1: "{%R0}", 2: "{%R0, %R1}", 3: "{%R0, %R1, %R2, %R2}"}
_ODD = [np.nan, np.inf, -np.inf, -0.0, -1e-40, -1e-9, 1.0, -1.0, 3e38, -70000.3, 2.0**24 + 2]


@dataclass(frozen=True)
class Case:
    name: str
    code: str  # it has the handle in %t, coordinates in %c0 to %c3 and values in %v0 to %v3, and sets %d0 to %d3
    texture: Texture
    texels: np.ndarray
    operands: np.ndarray  # those eight words for each thread

    @property
    def key(self):
        shape = self.code, self.texture, self.texels.tobytes(), self.operands.tobytes()
        return hashlib.sha256(repr(shape).encode()).hexdigest()[:8]

    @property
    def kernel(self):
        return f"kernel_{zlib.crc32(self.code.encode())}"


def module_of(cases):
    kernels = {
        case.kernel: f""".visible .entry {case.kernel}(.param .u64 handle, .param .u64 in, .param .u64 out) {{
        .reg .b64 %t, %in, %out, %q<2>; .reg .b32 %c<4>, %v<4>, %d<4>, %i; .reg .b16 %h<4>; .reg .pred %p;
        ld.param.u64 %t, [handle]; ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
        mov.u32 %i, %tid.x; mad.wide.u32 %in, %i, 32, %in; mad.wide.u32 %out, %i, 16, %out;
        ld.global.v4.b32 {{%c0, %c1, %c2, %c3}}, [%in]; ld.global.v4.b32 {{%v0, %v1, %v2, %v3}}, [%in+16];
        mov.b32 %d0, 0; mov.b32 %d1, 0; mov.b32 %d2, 0; mov.b32 %d3, 0;
        {case.code}
        st.global.v4.b32 [%out], {RESULTS}; ret; }}\n"""
        for case in cases
    }
    return ".version 8.7\n.target sm_90\n.address_size 64\n" + "".join(kernels.values())


def operands(*columns):
    """Floats become float32, and integers 32 bits."""
    words = np.zeros((len(columns[0]), 8), np.uint32)
    for at, column in enumerate(map(np.asarray, columns)):
        words[:, at] = column.astype("f4").view("u4") if column.dtype.kind == "f" else column.astype("u4")
    return words


def texture_of(texels, extent, resource=ARRAY, **sampling):
    channels = texels.shape[-1]
    bits = tuple(8 * texels.itemsize * (at < channels) for at in range(4))
    pitch = texels.shape[-2] * channels * texels.itemsize
    return Texture(0, extent, pitch, bits, "iuf".index(texels.dtype.kind), resource, **sampling)


def place(geometry):
    return f"[%t, {_VECTORS[int(geometry[-2]) + geometry.startswith('a')].replace('R', 'c')}]"


def fetch(geometry, result="f32", coordinate="f32"):
    return f"tex.{geometry}.v4.{result}.{coordinate} {RESULTS}, {place(geometry)};"


def _texels(random, extent, dtype, channels):
    shape = (*(max(each, 1) for each in reversed(extent)), channels)
    if dtype == "ramp":  # each holds its own position
        return np.stack([*np.indices(shape[:3])[::-1] + 1, np.ones(shape[:3])], -1).astype("f4")
    if dtype.startswith("odd "):
        limits = np.finfo(dtype[4:])
        values = [np.nan, np.inf, -np.inf, 0, -0.0, -0.0, 1.5, -3, limits.max, limits.tiny, -limits.tiny / 4]
        return random.choice(values, shape).astype(dtype[4:])
    if dtype.startswith("f"):
        return (random.uniform(-2, 2, shape) * 2.0 ** random.randint(-6, 7, shape)).astype(dtype)
    return random.randint(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, np.int64).astype(dtype)


def _case(code, geometry, dtype="ramp", channels=1, count=16, reach=0.3, extent=None, odd=False, **sampling):
    """Its coordinates lie at random, up to `reach` times the extent beyond the edges."""
    name, extent = f"{code} on {dtype} x {channels}, {extent}, {sampling}", extent or EXTENTS[geometry]
    random = np.random.RandomState(zlib.crc32(name.encode()))
    texels, has_layers = _texels(random, extent, dtype, channels), geometry.startswith("a")
    texture = texture_of(texels, extent, is_layered=has_layers, **sampling)
    has_integers = code.startswith("su") or ".s32 {" in code
    scales = [1 if texture.normalized and not has_integers else each for each in extent[: int(geometry[-2])]]
    columns = [random.uniform(-reach, 1 + reach, count) * scale for scale in scales]
    for at, value in enumerate(_ODD if odd else ()):
        columns[at % len(columns)][at] = value
    if has_integers:
        columns = [np.floor(each).astype(int) for each in columns]
    words = operands(*([random.randint(-1, extent[2] + 1, count)] if has_layers else []), *columns)
    words[:, 4:] = random.randint(-8, 8, (count, 4)).astype("u4")
    return Case(name, code, texture, texels, words)


def _addressing():
    mixed = [(mode,) * 3 for mode in range(4)] + [(WRAP, BORDER, MIRROR)]
    for geometry, normalized, filtered, modes in itertools.product(EXTENTS, (False, True), (0, 1), mixed):
        sampling = {"normalized": normalized, "filter_mode": filtered, "address_modes": modes, "border": (-8, 4, 2, 9)}
        if geometry[0] != "a" or modes[0] == BORDER:
            yield _case(fetch(geometry), geometry, count=20, reach=1.2, odd=True, **sampling)
        if geometry == "2d":
            yield _case(fetch("2d", coordinate="s32"), "2d", count=8, **sampling)
            yield _case(f"tld4.g.2d.v4.f32.f32 {RESULTS}, {place('2d')};", "2d", count=8, **sampling)
            yield _case(f"{fetch('2d')[:-1]}, {{%v0, %v1}};", "2d", count=8, **sampling)
            yield _case(fetch("2d"), "2d", count=8, extent=(6, 3, 0), resource=PITCH_2D, **sampling)
    for width, mode in itertools.product((1000, 20011, 100003), (WRAP, CLAMP, MIRROR)):
        sampling = {"normalized": True, "filter_mode": 1, "address_modes": (mode,) * 3}
        yield _case(fetch("1d"), "1d", count=32, extent=(width, 0, 0), **sampling)


def _formats():
    readable = [*itertools.product(("u1", "i1", "u2", "i2"), (0, 1)), ("u4", 0), ("i4", 0), ("f2", 0), ("f4", 0)]
    for (dtype, read_mode), channels in itertools.product(readable, (1, 2, 4)):
        result = "f32" if read_mode or dtype[0] == "f" else "u32" if dtype[0] == "u" else "s32"
        common = {"dtype": dtype, "channels": channels, "read_mode": read_mode, "count": 8}
        yield _case(fetch("1d", result, "s32"), "1d", resource=LINEAR, **common)
        border = {"address_modes": (BORDER,) * 3, "border": (0.3, -0.7, 1.7, 300.0)}
        yield _case(fetch("2d", result), "2d", filter_mode=int(result == "f32"), **common, **border)
    for geometry, dtype in itertools.product(("1d", "2d", "3d"), ("u1", "i1", "u2", "i2", "f2", "f4")):
        yield _case(fetch(geometry), geometry, dtype, count=48, reach=0, filter_mode=1, read_mode=int(dtype[0] != "f"))
    for geometry, dtype, filtered in itertools.product(("1d", "2d", "3d"), ("odd f2", "odd f4"), (0, 1)):
        yield _case(fetch(geometry), geometry, dtype, 4, reach=0, filter_mode=filtered)


def _forms():
    widened = " ".join(f"cvt.u32.u16 %d{at}, %h{at};" for at in range(4))
    for code, dtype in itertools.product(
        (
            f"tex.2d.v4.f16.f32 {{%h0, %h1, %h2, %h3}}, {place('2d')}; {widened}",
            f"tex.2d.v2.f16x2.f32 {{%d0, %d1}}, {place('2d')};",
            f"tex.2d.v4.f32.f32 {RESULTS}|%p, {place('2d')}; selp.b32 %d3, 1, 0, %p;",
            f"tex.level.2d.v4.f32.f32 {RESULTS}, {place('2d')}, %c1;",
            f"tex.grad.2d.v4.f32.f32 {RESULTS}, {place('2d')}, {{%c0, %c1}}, {{%c1, %c0}};",
            *(f"tld4.{channel}.2d.v4.f32.f32 {RESULTS}, {place('2d')};" for channel in "rba"),
        ),
        ("f2", "f4"),
    ):
        yield _case(code, "2d", dtype, 2, count=8, filter_mode=1)
    for geometry, query in itertools.product(EXTENTS, ("txq", "suq")):
        code = " ".join(f"{query}.{what}.b32 %d{at}, [%t];" for at, what in enumerate(("width", "height", "depth")))
        yield _case(code, geometry, count=1)


def _surfaces():
    shapes = [(geometry, "b32", 1) for geometry in EXTENTS]
    shapes += [("2d", "b8", 1), ("2d", "b8", 4), ("2d", "b16", 2), ("2d", "b32", 4), ("2d", "b64", 1)]
    for (geometry, kind, count), boundary in itertools.product(shapes, ("zero", "clamp")):
        size = int(kind[1:]) // 8
        form = f"b.{geometry}{f'.v{count}' if count > 1 else ''}.{kind}.{boundary}"
        letter, texel = {1: "h", 2: "h", 4: "d", 8: "q"}[size], (f"u{size}", count) if size < 8 else ("u4", 2)
        registers = f"{{{', '.join(f'%{letter}{at}' for at in range(count))}}}"
        unpacked = {
            "h": " ".join(f"cvt.u32.u16 %d{at}, %h{at};" for at in range(count)),
            "q": "mov.b64 {%d0, %d1}, %q0;",
        }
        filled = " ".join(f"mov.b16 %h{at}, {0x171 + at}; mov.b32 %d{at}, {77 + at};" for at in range(4))
        for code in (
            f"suld.{form} {registers}, {place(geometry)}; {unpacked.get(letter, '')}",
            f"sust.{form} {place(geometry)}, {registers};",
        ):
            case = _case(code, geometry, *texel, count=12)
            case.operands[:, int(geometry[0] == "a")] *= size * count  # x counts bytes
            yield replace(case, code=f"{filled} mov.b64 %q0, -5; {code}") if code.startswith("sust") else case


def cases():
    return [*_addressing(), *_formats(), *_forms(), *_surfaces()]


def creations():
    """Textures that the runtime may refuse. Their addresses count from that of an allocation."""
    linear = Texture(0, (32, 0, 0), 128, (32, 0, 0, 0), 2, LINEAR)
    pitched = replace(linear, extent=(32, 4, 0), resource=PITCH_2D)
    for base in (linear, pitched, replace(pitched, resource=ARRAY)):
        for bits, kind, filtered, read in itertools.product((8, 16, 32), range(3), (0, 1), (0, 1)):
            if (bits, kind) != (8, 2) or base.resource != ARRAY:
                yield replace(base, bits=(bits, 0, 0, 0), kind=kind, filter_mode=filtered, read_mode=read)
    for base in (linear, pitched):
        yield from (replace(base, address=address) for address in (4, 16, 32, 256, 512))
        yield from (replace(base, bits=bits, kind=1) for bits in ((8, 8, 8, 0), (8, 16, 0, 0), (0,) * 4, (8, 0, 8, 0)))
        yield from (replace(base, kind=3), replace(base, normalized=True))
    yield from (replace(pitched, pitch=pitch) for pitch in (0, 64, 132, 144, 160, 2**21 - 32, 2**21))
    yield from (replace(pitched, extent=(32, height, 0)) for height in (0, 65000, 65001, 65536, 65537))
    yield from (replace(pitched, extent=(width, 2, 0), pitch=2**20) for width in (0, 2**17, 2**17 + 1))
    yield from (replace(linear, extent=(width, 0, 0), pitch=4 * width) for width in (0, 1, 2**28, 2**28 + 1))
