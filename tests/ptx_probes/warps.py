"""Operations across the lanes of a warp."""

from ptx_probes._tables import noise, spelt, table

_MODES = "{up|down|bfly|idx}"
_WORDS = iter(noise("warps", 2 * 96))
# In the second warp a has few values, and in the third only one.
_ROWS = [(next(_WORDS) % (2**64, 3, 1)[row // 32] << 31 & 2**64 - 1, next(_WORDS), 0, 0) for row in range(96)]
# The odd and the even lanes each make a group.
_GROUPS = ".reg .b32 mask; selp.b32 mask, 0xaaaaaaaa, 0x55555555, p"
_VOTE = "setp.eq.u64 dq, a64, 0"

_FORMS = spelt(
    f"shfl.sync.{_MODES}.b32 d32|dp, b32, {{1|5|16|37|b32}}, {{0|31|0x181f|0x1800|0x0c13}}, -1; @dp not.b32 d32, d32",
    f"{_GROUPS}; shfl.sync.{{down|bfly}}.b32 d32, b32, 2, 31, mask",
    f"{_VOTE}; vote.sync.{{all|any|uni}}.pred dp, {{dq|!dq}}, -1",
    f"{_VOTE}; vote.sync.ballot.b32 d32, {{dq|!dq}}, -1",
    f"{_VOTE}; {_GROUPS}; mov.b32 d32, 0; @p vote.sync.ballot.b32 d32, dq, mask",
    f"{_GROUPS}; vote.sync.{{all|any|uni}}.pred dp, p, mask",
    "match.any.sync.{b32 d32, a32|b64 d32, a64}, -1",
    "match.all.sync.b64 d32|dp, a64, -1; @dp xor.b32 d32, d32, 5",
    f"{_GROUPS}; match.{{any|all}}.sync.b32 d32, a32, mask",
    "redux.sync.{add.s32|min.s32|min.u32|max.s32|max.u32|and.b32|or.b32|xor.b32} d32, b32, -1",
    f"{_GROUPS}; redux.sync.add.u32 d32, b32, mask",
    "elect.sync d32|dp, -1; @dp add.u32 d32, d32, 100",
    "mov.b32 d32, 0; @!p bra skip; elect.sync d32|dp, 0xaaaaaaaa; @dp add.u32 d32, d32, 100; skip: bar.warp.sync -1",
    "bar.warp.sync -1; activemask.b32 d32",
    "bar.warp.sync -1; mov.b32 d32, 0; @p bra skip; activemask.b32 d32; skip: bar.warp.sync -1",
)
_AFTER_EXITS = [
    "setp.gt.u32 dq, index, 19; @dq exit; vote.sync.ballot.b32 d32, p, -1",
    "setp.le.u32 dq, index, 19; vote.sync.all.pred dp, dq, -1",
    "match.all.sync.b32 d32, c32, 0xfffff",
    "redux.sync.add.u32 d32, b32, -1",
]

PROBES = [table("whole warps and groups", _FORMS, _ROWS), table("after exits", _AFTER_EXITS, _ROWS[:32])]
