"""Integer arithmetic, comparisons, and operations on bits."""

from ptx_probes._tables import integer_rows, noise, paired, spelt, table


def _of_width(n):
    """`#` stands for the width."""
    patterns = [
        "{add|sub|mul.lo}.s# d#, a#, b#",
        "{mul.hi|min|max}.{s|u}# d#, a#, b#",
        "{mad.lo|mad.hi|sad}.{s|u}# d#, a#, b#, c#",
        "setp.ne.b# dp, b#, 0; mov.b# d#, 0; @dp {div|rem}.{s|u}# d#, a#, b#",
        "{abs.s|neg.s|not.b|cnot.b}# d#, a#",
        "{and|or|xor}.b# d#, a#, b#",
        "add.s# d#, a#, -7",
        "setp.{eq|ne|lt|le|gt|ge}.{s|u}# dp, a#, b#",
        "set.lt.{u32|f32}.s# d32, a#, b#",
        "slct.b#.s32 d#, a#, b#, c32",
        "selp.b# d#, a#, b#, p",
    ]
    if n < 64:
        patterns += [f"mul.wide.{{s|u}}# d{2 * n}, a#, b#", f"mad.wide.{{s|u}}# d{2 * n}, a#, b#, c{2 * n}"]
    if n > 16:
        patterns += [
            "{popc.b|clz.b|bfind.u|bfind.s|bfind.shiftamt.u|bfind.shiftamt.s}# d32, a#",
            "brev.b# d#, a#",
            "{add|sub}.cc.u# d#, a#, b#; {add|sub}c.u# d#, c#, d#",
            "{add|sub}.cc.s# d#, a#, b#; {add|sub}c.cc.s# d#, c#, e#; {add|sub}c.s# d#, d#, 0",
            "mad.{lo|hi}.cc.{s|u}# d#, a#, b#, c#; addc.u# d#, d#, 0",
            "add.cc.u# d#, c#, e#; madc.{lo|hi}.cc.u# d#, a#, b#, c#; madc.hi.u# d#, a#, b#, d#",
            "sub.cc.u# d#, a#, b#; addc.u# d#, 0, 0",
            "add.cc.u# d#, a#, b#; subc.u# d#, 0, 0",
        ]
    return table(f"{n} bits", [form.replace("#", str(n)) for form in spelt(*patterns)], integer_rows(n))


def _fields(n):
    """Their operands b and c count bits."""
    patterns = ["{shl.b|shr.b|shr.u|shr.s}# d#, a#, b32", "shr.s# d#, a#, 70"]
    if n > 16:
        patterns += ["bfe.{u|s}# d#, a#, b32, c32", "bfi.b# d#, a#, e#, b32, c32", "bfe.{u|s}# d#, a#, 4, 9"]
    if n == 32:
        patterns += [
            "shf.{l|r}.{clamp|wrap}.b32 d32, a32, e32, b32",
            "szext.{clamp|wrap}.{u32|s32} d32, a32, b32",
            "bmsk.{clamp|wrap}.b32 d32, b32, c32",
            ".reg .b32 base, by; and.b32 base, b32, 31; sub.s32 by, c32, 8; fns.b32 d32, a32, base, by",
        ]
    counts = (0, 1, 7, 8, 9, n - 1, n, n + 1, 255, *([256 + 3] if n < 64 else []))
    words = iter(noise("fields", 2 * len(counts) ** 2))
    rows = [(next(words) % 2**n, b, c, next(words) % 2**n) for b in counts for c in counts]
    return table(f"fields of {n} bits", [form.replace("#", str(n)) for form in spelt(*patterns)], rows)


_WORDS = spelt(
    "{add|sub}.sat.s32 d32, a32, b32",
    "{min|max}.relu.s32 d32, a32, b32",
    "mul24.{lo|hi}.{u32|s32} d32, a32, b32",
    "mad24.{lo|hi}.{u32|s32} d32, a32, b32, c32",
    "{mad|mad24}.hi.sat.s32 d32, a32, b32, c32",
    "{dp4a|dp2a.lo|dp2a.hi}.{u32|s32}.{s32|u32} d32, a32, b32, c32",
    "prmt.b32{|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16} d32, a32, b32, c32",
    "prmt.b32 d32, a32, b32, 0x9c40",
    "lop3.b32 d32, a32, b32, c32, {0x1e|0xca|(0xf0 & 0xcc)}",
    "lop3.{and|or}.b32 d32|dp, a32, b32, c32, 0x80, p; @dp not.b32 d32, d32",
    "setp.{lo|ls|hi|hs}.u32 dp, a32, b32",
    "setp.lt{.and|.or|.xor}.s32 dp|dq, a32, b32, {p|!p}",
    "setp.ge.u32 dp|dq, a32, b32",
    "set.gt.xor.s32.u32 d32, a32, b32, p",
    "setp.lt.s32 dq, a32, b32; {and|or|xor}.pred dp, dq, p; not.pred dq, dq",
)
_PAIRS = spelt("{add|min|max}.{u16x2|s16x2} d32, a32, b32", "{min|max}.relu.s16x2 d32, a32, b32")

PROBES = [
    *map(_of_width, (16, 32, 64)),
    *map(_fields, (16, 32, 64)),
    table("words", _WORDS, integer_rows(32)),
    table("pairs", _PAIRS, paired(integer_rows(16), 16)),
]
