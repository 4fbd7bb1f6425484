"""Arithmetic and comparisons on f16 and bf16."""

from ptx_probes._tables import BF16, F16, float_rows, paired, spelt, table
from ptx_probes.floats import COMPARISONS

_COMMON = (
    "{add|sub|mul|add.rn}.T d#, a#, b#",
    "fma.rn{|.relu}.T d#, a#, b#, c#",
    "{neg|abs}.T d#, a#",
    "{min|max}{|.NaN|.xorsign.abs|.NaN.xorsign.abs}.T d#, a#, b#",
    "set.{lt|neu}.{T|u32}.T D, a#, b#",
)
_OF_F16 = (
    "{add|sub|mul}{.ftz|.sat}.T d#, a#, b#",
    "fma.rn{.ftz|.sat|.ftz.relu}.T d#, a#, b#, c#",
    "{neg|abs}.ftz.T d#, a#",
    "{min|max}.ftz.T d#, a#, b#",
    "set.eq.ftz.s32.T d32, a#, b#",
)
_ALONE = (f"setp.{COMPARISONS}.T dp, a16, b16", "setp.gt.or.T dp, a16, b16, p", "set.ge.{u16|s16}.T d16, a16, b16")
_IN_PAIRS = ("setp.{eq|ltu|nan}.T dp|dq, a32, b32", "setp.le.xor.T dp|dq, a32, b32, p")


def _probe(name, rows, *patterns):
    bits = "32" if name.endswith("x2") else "16"
    forms = [form.replace("u32.T D", "u32.T d32").replace(" D", " d#") for form in spelt(*_COMMON, *patterns)]
    if name == "bf16":
        forms = [form for form in forms if ".T.T" not in form]  # PTX lacks it
    return table(name, [form.replace(".T", f".{name}").replace("#", bits) for form in forms], rows)


PROBES = [
    _probe("f16", float_rows(F16), *_OF_F16, *_ALONE),
    _probe("bf16", float_rows(BF16), *_ALONE),
    _probe("f16x2", paired(float_rows(F16), 16), *_OF_F16, *_IN_PAIRS),
    _probe("bf16x2", paired(float_rows(BF16), 16), *_IN_PAIRS),
]
