"""The special registers, as C++ expressions."""

_GRID, _BLOCK = "thread->grid->", "thread->block->"
_CLUSTER = f"{_GRID}cluster_nctaid."
_BELOW = "((1u << thread->lane) - 1)"
_UP_TO = "((2u << thread->lane) - 1)"

SPECIAL_REGISTERS = {
    "%laneid": "thread->lane",
    "%warpid": "(thread->rank / 32)",
    "%nwarpid": "64",
    "%smid": f"{_BLOCK}smid",
    "%nsmid": f"{_GRID}sm_count",
    "%lanemask_eq": "(1u << thread->lane)",
    "%lanemask_lt": _BELOW,
    "%lanemask_le": _UP_TO,
    "%lanemask_gt": f"(~{_UP_TO})",
    "%lanemask_ge": f"(~{_BELOW})",
    "%clock": "(2 * ptx_nanoseconds())",
    "%clock64": "(2 * ptx_nanoseconds())",
    "%globaltimer": "ptx_nanoseconds()",
    "%globaltimer_lo": "ptx_nanoseconds()",
    "%globaltimer_hi": "(ptx_nanoseconds() >> 32)",
    "%dynamic_smem_size": f"{_GRID}dynamic_shared",
    "%total_smem_size": f"{_GRID}total_shared",
    "%cluster_ctarank": f"{_BLOCK}cluster_ctarank",
    "%cluster_nctarank": f"({_CLUSTER}x * {_CLUSTER}y * {_CLUSTER}z)",
    "%is_explicit_cluster": f"({_CLUSTER}x * {_CLUSTER}y * {_CLUSTER}z > 1)",
    # The driver tells cooperative groups through these where the grid's barrier is.
    "%envreg1": f"({_GRID}workspace >> 32)",
    "%envreg2": f"{_GRID}workspace",
}
for _axis in "xyz":
    SPECIAL_REGISTERS |= {
        f"%tid.{_axis}": f"thread->tid.{_axis}",
        f"%ntid.{_axis}": f"{_GRID}ntid.{_axis}",
        f"%ctaid.{_axis}": f"{_BLOCK}ctaid.{_axis}",
        f"%nctaid.{_axis}": f"{_GRID}nctaid.{_axis}",
        f"%cluster_ctaid.{_axis}": f"({_BLOCK}ctaid.{_axis} % {_CLUSTER}{_axis})",
        f"%cluster_nctaid.{_axis}": f"{_CLUSTER}{_axis}",
        f"%clusterid.{_axis}": f"({_BLOCK}ctaid.{_axis} / {_CLUSTER}{_axis})",
        f"%nclusterid.{_axis}": f"({_GRID}nctaid.{_axis} / {_CLUSTER}{_axis})",
    }
