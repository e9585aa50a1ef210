"""Finds the NumPy arguments that only kernels read. Those are passed by address, and not copied."""

from collections.abc import Mapping

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.strides import Strides, is_view, place_of


def lendable(function: Function, offered: Mapping[int, Strides]) -> dict[int, Strides]:
    """Those of the offered parameters. Needs a decomposed function."""
    read = {x for op in function.ops for x in op.operands}
    wanted = {x: offered[i] for i, x in enumerate(function.params) if i in offered and x in read}
    refused = _refused(function, wanted)
    return {i: wanted[x] for i, x in enumerate(function.params) if x in wanted and x not in refused}


def _refused(function: Function, lent: Mapping[Value, Strides]) -> set[Value]:
    refused = set(function.results)
    for op in function.ops if lent else ():
        operands = op.operands[op.kind is ops.cond :]
        if op.kind not in (ops.kernel, ops.cond, ops.while_) or op.attrs.get("family") == "scatter":
            refused.update(op.operands)
            continue
        refused.update(operands[: len(op.results)] if op.kind is ops.while_ else ())
        for region in op.regions.values():
            outer = dict(zip(region.params, operands, strict=True))
            inner = {x: lent[given] for x, given in outer.items() if given in lent}
            found = _copied(op, inner) if op.kind is ops.kernel else _refused(region, inner)
            refused.update(outer[x] for x in found if x in inner)
    return refused


def _copied(kernel: Op, lent: Mapping[Value, Strides]) -> set[Value]:
    """The parameters that the kernel overwrites, or that a reshape of it could not view."""
    body = kernel.attrs["body"]
    places = (place_of(op.result, lent) for op in body.ops if lent and is_view(op))
    overwritten = {body.params[i] for i in kernel.attrs["in_place"] if i >= 0}
    return overwritten | {source for source, layout in places if layout is None}
