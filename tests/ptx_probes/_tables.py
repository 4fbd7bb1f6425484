"""Probes that apply many forms of instructions to one table of operands, a row for each thread.

A form is PTX such as `add.s32 d32, a32, b32`. It reads a16, a32, a64, the like for b, c and e, and the predicate `p`.
Its result is d16, d32 or d64, or else the predicates `dp` and `dq`. `result` is the address where that is stored.
"""

import hashlib
import itertools
import re
from typing import NamedTuple

import numpy as np

from ptx_probes import Probe

RANDOM_ROWS = 96
_OPERANDS = "abce"


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def bias(self):
        return 2 ** (self.exponent_bits - 1) - 1

    def power(self, exponent):
        return exponent + self.bias << self.fraction_bits

    def values(self, bits):
        with np.errstate(invalid="ignore"):
            if self == BF16:
                return F32.values(bits.astype("u4") << 16)
            return bits.view(f"f{self.bits // 8}").astype("f8")


F16, BF16, F32, F64 = Format(5, 10), Format(8, 7), Format(8, 23), Format(11, 52)


def noise(seed, count):
    """Numbers of 64 bits that are the same everywhere."""
    return np.frombuffer(hashlib.shake_256(seed.encode()).digest(8 * count), "<u8").tolist()


def spelt(*patterns):
    """`mul.{lo|hi}.s32` stands for two forms. All braces of a pattern that hold the same choices choose alike."""
    forms = []
    for pattern in patterns:
        groups = list(dict.fromkeys(re.findall(r"\{[^{}]*\|[^{}]*\}", pattern)))
        for choices in itertools.product(*(group[1:-1].split("|") for group in groups)):
            form = pattern
            for group, choice in zip(groups, choices, strict=True):
                form = form.replace(group, choice)
            forms.append(form)
    return forms


def rows_of(edges, randoms):
    """Every pair of the edge cases as a and b, and then the random numbers, four to a row."""
    picks = iter(noise("edges", 2 * len(edges) ** 2))
    pairs = itertools.product(edges, repeat=2)
    rows = [(a, b, edges[next(picks) % len(edges)], edges[next(picks) % len(edges)]) for a, b in pairs]
    return rows + list(zip(*[iter(randoms)] * 4, strict=True))


def singly(values):
    """Each value as a, with another as b and as c."""
    return [
        (a, values[(7 * at + 3) % len(values)], values[(5 * at + 1) % len(values)], 0) for at, a in enumerate(values)
    ]


def integers(bits, count):
    """Of all magnitudes and both signs."""
    pairs = zip(noise(f"integers {bits}", count), noise("shifts", count), strict=True)
    return [(x % 2**bits >> (how >> 8) % bits * (how & 1) ^ -(how >> 1 & 1)) % 2**bits for x, how in pairs]


def integer_rows(bits):
    top = 2 ** (bits - 1)
    return rows_of([0, 1, top - 1, top, top + 1, 2 * top - 1], integers(bits, 4 * RANDOM_ROWS))


def float_edges(kind):
    one, infinity, normal, sign = (
        kind.power(0),
        kind.power(kind.bias + 1),
        kind.power(1 - kind.bias),
        1 << kind.bits - 1,
    )
    positive = [0, normal - 1, normal, one - 1, one, infinity - 1, infinity, infinity | normal >> 1 | 5]
    return [*positive, sign, sign | 1, sign | one, sign | infinity]


def floats(kind, count, around=None):
    """Their exponents lie near these, or else near the middle and both ends. Many have few bits, which makes ties."""
    around, found = around or (0, 0, 0, -kind.fraction_bits, -kind.bias, kind.bias, -kind.bias // 2), []
    for x, how in zip(noise(f"floats {kind}", count), noise("exponents", count), strict=True):
        field = min(max(0, around[(how >> 8) % len(around)] + (how >> 24) % 5 - 2 + kind.bias), 2 * kind.bias)
        cut = (how >> 40) % kind.fraction_bits * (how & 1)
        found.append(
            (how >> 1 & 1) << kind.bits - 1 | field << kind.fraction_bits | x % 2**kind.fraction_bits >> cut << cut
        )
    return found


def float_rows(kind):
    one, normal, last = kind.power(0), kind.power(1 - kind.bias), kind.fraction_bits
    delicate = [
        (one - 2, normal + 1, 0, 0),  # a product that is rounded up to the smallest normal number
        (2 * normal - 1, kind.power(1), 0, 0),  # a quotient that `.ftz` flushes, though it is rounded up to that
        (one + 1, one + 1, one + 2 | 1 << kind.bits - 1, 0),  # all but the last bit of the product cancels
        (one | 1 << last - 1, one + 3, 1, 0),  # the product is a tie, which the smallest number breaks
        (one, kind.power(-last - 1), 0, 0),  # the sum is a tie
    ]
    return delicate + rows_of(float_edges(kind), floats(kind, 4 * RANDOM_ROWS))


def paired(rows, bits):
    """With the first half of the rows in the lower lane, and the second in the upper."""
    half = len(rows) // 2
    return [
        tuple(x | y << bits for x, y in zip(*two, strict=True)) for two in zip(rows[:half], rows[half:], strict=False)
    ]


def same_bits(form, cpu, gpu):
    return cpu == gpu


def same_or_nan(kind):
    return lambda form, cpu, gpu: (cpu == gpu) | np.isnan(kind.values(cpu)) & np.isnan(kind.values(gpu))


def near(kind, ulps, absolute=0.0):
    """Zeros, infinities and NaN must agree too, unless `absolute` covers them."""

    def agree(form, cpu, gpu):
        cpu, gpu = (each.view(f"u{kind.bits // 8}") for each in (cpu, gpu))
        x, y = kind.values(cpu), kind.values(gpu)
        with np.errstate(invalid="ignore", over="ignore"):
            close = (np.maximum(cpu, gpu) - np.minimum(cpu, gpu) <= ulps) & np.isfinite(x) & np.isfinite(y)
            return close | (abs(x - y) < absolute) | same_or_nan(kind)(form, cpu, gpu)

    return agree


def _result_bits(form):
    return max(map(int, re.findall(r"\bd(\d+)\b", form)), default=16)


def table(name, forms, rows, agree=same_bits):
    """`agree` takes a form and its results on both devices, and tells for each row whether they agree."""
    rows = rows + rows[: -len(rows) % 32]
    lines = [".reg .pred p, dp, dq; .reg .b64 row, at, result, to16, to32, to64; .reg .b32 index, block;"]
    lines += (f".reg .b{bits} {', '.join(f'{each}{bits}' for each in _OPERANDS + 'd')};" for bits in (16, 32, 64))
    lines.append("mov.u32 index, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 index, block, 32, index;")
    lines.append("mad.wide.u32 row, index, 32, %in; and.b32 block, index, 1; setp.ne.u32 p, block, 0;")
    for at, each in enumerate(_OPERANDS):
        lines += (f"ld.global.b{bits} {each}{bits}, [row+{8 * at}];" for bits in (16, 32, 64))
    lines += (f"mad.wide.u32 to{bits}, index, {bits // 8}, %out;" for bits in (16, 32, 64))
    starts = [0, *itertools.accumulate(len(rows) * _result_bits(form) // 8 for form in forms)]
    for form, start in zip(forms, starts, strict=False):
        lines.append(f"add.u64 result, to{_result_bits(form)}, {start}; {{ {form}; }}")
        if re.search(r"\bdp\b", form) and not re.search(r"\bd\d+\b", form):
            lines.append("selp.b16 d16, 1, 0, dp;" + (" @dq or.b16 d16, d16, 2;" if "dq" in form else ""))
        lines.append("st.global.b{0} [result], d{0};".format(_result_bits(form)))

    def compare(on_cpu, on_gpu):
        faults = []
        for form, (start, end) in zip(forms, itertools.pairwise(starts), strict=True):
            cpu, gpu = (each[start:end].view(f"u{_result_bits(form) // 8}") for each in (on_cpu, on_gpu))
            wrong = np.flatnonzero(~agree(form, cpu, gpu).reshape(len(rows), -1).all(axis=1))
            examples = (f"{' '.join(map(hex, rows[at][:3]))} gives {cpu[at]:#x}, not {gpu[at]:#x}" for at in wrong[:3])
            if wrong.size:
                faults.append(f"\n  {form}, in {wrong.size} rows: {'; '.join(examples)}")
        assert not faults, "".join(faults)

    given = np.array(rows, "<u8").tobytes()
    return Probe(name, "\n".join(lines), given, starts[-1], grid=len(rows) // 32, compare=compare)
