"""A kernel's region to LLVM IR."""

from collections.abc import Mapping

from edgewise.ir.core import Op
from edgewise.ir.strides import Strides
from edgewise.lowering.native import (
    kth,
    lookups,
    loops,
    maps,
    network,
    pack,
    reduce,
    sort,
    sums,
    tally,
    top_k,
)
from edgewise.lowering.native.launch import Launch
from edgewise.lowering.native.nest import Buffers

_FAMILIES = {
    "reduce": reduce.plan,
    "top_k": top_k.plan,
    "sort": sort.plan,
    "kth": kth.plan,
    "network": network.plan,
    "sum": sums.plan_sum,
    "scan": sums.plan_scan,
    "segments": sums.plan_segments,
    "tally": tally.plan,
    "pack": pack.plan,
    "search": lookups.plan_search,
    "take": lookups.plan_take,
    "gather": lookups.plan_gather,
    "map": maps.plan_map,
    "scatter": maps.plan_scatter,
    "loop": loops.plan,
}


def lower_kernel(op: Op, lent: Mapping[int, Strides]) -> Launch:
    """The operands that are `lent` come as their addresses."""
    return _FAMILIES[op.attrs["family"]](op, Buffers(op, lent))
