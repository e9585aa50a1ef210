"""Finds the NumPy arguments that only kernels read. Those are passed by address, and not copied."""

from collections.abc import Iterator, Mapping

from edgewise.ir import ops
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.strides import Strides, is_view, place_of
from edgewise.passes.flow import CONTROL
from edgewise.passes.targets.native.regions import passed_on


def lendable(function: Function, offered: Mapping[int, Strides]) -> dict[int, Strides]:
    """Those of the offered parameters. Needs a decomposed function."""
    read = {x for op in function.ops for x in op.operands}
    wanted = {x: offered[i] for i, x in enumerate(function.params) if i in offered and x in read}
    refused = _refused(function, wanted)
    return {i: wanted[x] for i, x in enumerate(function.params) if x in wanted and x not in refused}


def _refused(function: Function, lent: Mapping[Value, Strides]) -> set[Value]:
    refused = set(function.results)
    for op in function.ops if lent else ():
        passed = passed_on(op) if op.kind in (ops.kernel, *CONTROL) else {}
        refused.update(op.operands[: len(op.operands) - len(passed)])
        for region in op.regions.values():
            outer = {region.params[i]: x for i, x in passed.items() if x in lent}
            inner = {x: lent[given] for x, given in outer.items()}
            found = _needed_plain(op, inner) if op.kind is ops.kernel else _refused(region, inner)
            refused.update(outer[x] for x in found if x in outer)
    return refused


def _needed_plain(kernel: Op, lent: Mapping[Value, Strides]) -> Iterator[Value]:
    """The parameters that it overwrites, takes as a plain table, or could not view in a shape."""
    body = kernel.attrs["body"]
    yield from (body.params[i] for i in kernel.attrs["in_place"] if i >= 0)
    for op in body.ops if lent and kernel.attrs["family"] != "loop" else ():
        if op.kind is ops.scatter:
            yield op.operands[2 if kernel.attrs["family"] == "scatter" else 0]
        elif op.kind is ops.search:
            yield op.operands[0]
        elif op.kind is ops.gather and kernel.attrs["family"] != "take":
            yield from op.operands[1:]
        elif is_view(op) and (place := place_of(op.result, lent))[1] is None:
            yield place[0]
