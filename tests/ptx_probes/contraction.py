"""Which products ptxas fuses with a sum. Each form is a kernel of its own, since its neighbours would matter."""

from ptx_probes._tables import BF16, F16, F32, F64, floats, paired, spelt, table


def _rows(kind):
    return list(zip(*[iter(floats(kind, 4 * 64, around=[0]))] * 4, strict=True))


_T, _U, _BOTH = "mul.f32 t, a32, b32", "mul.f32 u, c32, e32", "xor.b32 d32, x, y"
_SINGLE = spelt(
    f"{_T}; {{add|sub|add.rn|add.ftz|add.sat}}.f32 d32, c32, t",
    "{mul.rn|mul.sat|mul.ftz}.f32 t, a32, b32; sub.ftz.f32 d32, t, c32",
    f"{_T}; {{neg|abs|mov}}.f32 u, t; sub.f32 d32, u, c32",
    f"{_T}; add.f32 a32, a32, e32; add.f32 t, t, a32; mul.f32 t, t, b32; add.f32 d32, t, 0f402df854",
    f"{_T}; add.f32 x, t, c32; {{sub.f32 y, e32, t|mul.f32 y, t, e32|add.f32 y, t, t|mov.b32 y, t}}; {_BOTH}",
    f"{_T}; {_U}; sub.f32 d32, {{t, u|u, t}}",
    f"{_T}; {_U}; add.f32 y, {{t, e32|u, e32|u, t}}; sub.f32 x, t, u; {_BOTH}",
    f"{_T}; {_U}; sub.f32 x, t, u; add.f32 y, t, e32; add.f32 u, u, a32; xor.b32 x, x, u; {_BOTH}",
    f"{_T}; mov.b32 d32, e32; @p add.f32 d32, t, c32",
    "mov.b32 t, e32; @p mul.f32 t, a32, b32; add.f32 d32, t, c32",
    f"{_T}; {{bar.sync 0|unused: neg.f32 c32, c32|@p ld.global.f32 c32, [row]|div.rn.f32 c32, c32, e32}}; "
    "add.f32 d32, t, c32",
    f"{_T}; @p bra over; add.f32 c32, c32, e32; over: add.f32 d32, t, c32",
    f"{_T}; add.f32 d32, t, c32; @p bra over; st.global.f32 [result], t; over: neg.f32 d32, d32",
    f"mov.b32 t, e32; {{ .reg .b32 t; {_T}; sub.f32 x, t, e32; }} add.f32 y, t, c32; {_BOTH}",
)
_OTHER = ".reg .b{1} t; {{ mul.{0} t, a{1}, b{1}; }} sub.{0} d{1}, t, c{1}".format

PROBES = [
    *(table(form, [f".reg .b32 t, u, x, y; {form}"], _rows(F32)) for form in _SINGLE),
    table("f64", [_OTHER("f64", 64)], _rows(F64)),
    table("f16", [_OTHER("f16", 16)], _rows(F16)),
    table("bf16", [_OTHER("bf16", 16)], _rows(BF16)),
    table("f16x2", [_OTHER("f16x2", 32)], paired(_rows(F16), 16)),
    table("bf16x2", [_OTHER("bf16x2", 32)], paired(_rows(BF16), 16)),
]
