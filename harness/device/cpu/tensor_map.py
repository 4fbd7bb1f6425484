"""The descriptor of a tensor for TMA, as `cuTensorMapEncodeTiled` encodes it. ptx/instructions/tensors.h reads it."""

import math
from dataclasses import dataclass

SIZE = 128
# The hardware's number for each type, and its size. A tf32 is a float32 with a flag.
_ELEMENTS = {
    "uint8": (0, 1),
    "uint16": (1, 2),
    "uint32": (2, 4),
    "int32": (3, 4),
    "uint64": (4, 8),
    "int64": (5, 8),
    "float16": (6, 2),
    "float32": (7, 4),
    "float32_ftz": (8, 4),
    "float64": (9, 8),
    "bfloat16": (10, 2),
    "tfloat32": (7, 4),
    "tfloat32_ftz": (8, 4),
}
ELEMENTS = tuple(_ELEMENTS)  # in the order of PTX's `elemtype`, which Triton's compiler uses too
_SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class TensorMap:
    """Dimensions run from the innermost to the outermost."""

    address: int
    element: str
    extents: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes, from the second dimension
    box: tuple[int, ...]
    swizzle: int = 0  # in bytes
    fills_nan: bool = False
    steps: tuple[int, ...] = ()  # the driver's `elementStrides`, which are ones by default

    def encode(self) -> bytes:
        """Raises ValueError for a map that the driver refuses."""
        self._check()
        fields = [
            (0, self.address),
            (68, len(self.extents) - 1),
            (71, _ELEMENTS[self.element][0]),
            (77, _SWIZZLES.index(self.swizzle)),
            (79, self.fills_nan),
            (80, self.element.startswith("tfloat32")),
        ]
        for at, stride in enumerate(self.strides):
            fields += (96 + 32 * at, stride // 16 % 2**32), (224 + 4 * at, stride >> 36)
        fields += ((256 + 32 * at, extent - 1) for at, extent in enumerate(self.extents))
        fields += ((416 + 3 * at, step - 1) for at, step in enumerate(self.steps))
        fields += ((440 + 8 * at, length - 1) for at, length in enumerate(self.box))
        # The hardware needs neither of these two, and `tensormap.replace` leaves them as they are.
        elements = math.prod(length // step for length, step in zip(self.box, self.steps or (1,) * 5, strict=False))
        fields += (512, elements * _ELEMENTS[self.element][1] % 2**32), (576, 8 * self.swizzle or 16)
        return sum(value << first_bit for first_bit, value in fields).to_bytes(SIZE, "little")

    def _check(self) -> None:
        def require(holds: bool, rule: str, value: object) -> None:
            if not holds:
                raise ValueError(f"A tensor map needs {rule}, and this one has {value}.")

        rank = len(self.extents)
        require(1 <= rank <= 5, "1 to 5 dimensions", rank)
        lengths = len(self.strides) + 1, len(self.box), len(self.steps or self.box)
        require(lengths == (rank,) * 3, "one rank for its strides, its box and its steps", lengths)
        require(self.element in _ELEMENTS, f"one of the types {', '.join(_ELEMENTS)}", self.element)
        require(self.swizzle in _SWIZZLES, "a swizzle of 0, 32, 64 or 128 bytes", self.swizzle)
        require(self.address % 16 == 0, "an address that is a multiple of 16", hex(self.address))
        require(all(1 <= each <= 2**32 for each in self.extents), "extents from 1 to 2^32", self.extents)
        strides_fit = all(0 <= each < 2**40 and each % 16 == 0 for each in self.strides)
        require(strides_fit, "strides that are multiples of 16 bytes, below 2^40", self.strides)
        require(all(1 <= each <= 256 for each in self.box), "a box with sides from 1 to 256", self.box)
        require(all(1 <= each <= 8 for each in self.steps), "steps from 1 to 8", self.steps)
        row = self.box[0] * _ELEMENTS[self.element][1]
        row_fits = row % 16 == 0 and row <= (self.swizzle or row)
        require(row_fits, "a box whose rows are a multiple of 16 bytes, and no wider than a swizzle", f"{row} bytes")
        require(not self.fills_nan or "float" in self.element, "a floating-point type to fill with NaN", self.element)
