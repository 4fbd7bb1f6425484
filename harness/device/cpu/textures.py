"""Texture and surface objects. A handle is the address of a descriptor, which ptx/instructions/texels.h reads."""

import struct
from dataclasses import dataclass

_MARK = b"texture\0"
_SIGNED, _UNSIGNED, _FLOAT = range(3)  # cudaChannelFormatKind
_ARRAY, _MIPMAPPED, _LINEAR, _PITCH_2D = range(4)  # cudaResourceType
_INVALID_VALUE, _INVALID_CHANNEL_DESCRIPTOR, _INVALID_FILTER_SETTING, _INVALID_NORM_SETTING = 1, 20, 26, 27
_ALIGNMENT, _PITCH_ALIGNMENT = 512, 32
_MOST_WIDTH, _MOST_HEIGHT, _MOST_PITCH = 2**17, 65000, 2**21 - 32  # of pitched memory


@dataclass(frozen=True)
class Texture:
    """Also a surface. The numbers are those of the CUDA runtime's enumerations."""

    address: int  # of the first texel; a cudaArray is plain row-major memory
    extent: tuple[int, int, int]  # width, height, and depth or layers, in texels; 0 for a dimension that it lacks
    pitch: int  # bytes from row to row; a slice is pitch * max(height, 1)
    bits: tuple[int, int, int, int]  # cudaChannelFormatDesc's x, y, z, w
    kind: int  # cudaChannelFormatKind
    resource: int  # cudaResourceType
    is_layered: bool = False
    address_modes: tuple[int, int, int] = (0, 0, 0)  # cudaTextureAddressMode
    filter_mode: int = 0  # cudaTextureFilterMode
    read_mode: int = 0  # cudaTextureReadMode
    normalized: bool = False
    border: tuple[float, float, float, float] = (0, 0, 0, 0)

    @property
    def channels(self) -> int:
        return sum(each != 0 for each in self.bits)

    def refusal(self) -> int:
        """The cudaError_t with which cudaCreateTextureObject refuses it on a GPU, or 0."""
        size = self.bits[0]
        sizes = (16, 32) if self.kind == _FLOAT else (8, 16, 32) if self.kind in (_SIGNED, _UNSIGNED) else ()
        if size not in sizes or self.bits not in ((size, 0, 0, 0), (size, size, 0, 0), (size,) * 4):
            return _INVALID_CHANNEL_DESCRIPTOR
        can_normalize = self.kind != _FLOAT and size < 32
        if self.filter_mode and self.kind != _FLOAT and not (self.read_mode and can_normalize):
            return _INVALID_FILTER_SETTING
        if self.read_mode and not can_normalize:
            return _INVALID_NORM_SETTING
        if self.resource != _ARRAY and self.address % _ALIGNMENT:
            return _INVALID_VALUE
        if self.resource == _PITCH_2D:
            is_too_large = self.extent[0] > _MOST_WIDTH or self.extent[1] > _MOST_HEIGHT or self.pitch > _MOST_PITCH
            return _INVALID_VALUE if is_too_large or self.pitch % _PITCH_ALIGNMENT else 0
        return 0

    def descriptor(self) -> bytes:
        place = self.address, self.pitch, *self.extent
        texel = self.channels, self.bits[0] // 8, self.kind, self.resource, self.is_layered
        sampling = *self.address_modes, self.filter_mode, self.read_mode, self.normalized
        return struct.pack("<8s2Q3I5B6Bx4f", _MARK, *place, *texel, *sampling, *self.border)
