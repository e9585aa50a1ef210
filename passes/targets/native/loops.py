"""Kernels for loops whose ops are small. XLA's loop would spend its time on starting each op."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.indexing import IN_TURN
from edgewise.ir.ops.rules import pick
from edgewise.ir.strides import is_view
from edgewise.passes.canonicalize.simplify import MAX_FOLDED_ELEMENTS
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.loop_ops import TAKEN, restate
from edgewise.passes.targets.native.regions import kernel, reformed

MOST_OPS = 4000
MOST_ELEMENTS = 2**17
"""On more, an op gains from XLA's threads."""
MOST_PRODUCTS = 2**13
"""For two matrices, which XLA multiplies in blocks."""
MOST_CALLS = 64
"""For an op that XLA computes in vectors, and the C library an element at a time."""
SMALLEST_IN_PLACE = 64

_IN_VECTORS = (ops.exp, ops.expm1, ops.log, ops.log1p, ops.tanh)
_LOOPS = (ops.scan, ops.while_)


def _steps(op: Op) -> float:
    """How often the innermost body may run."""
    inner = (_steps(x) for region in op.regions.values() for x in region.ops if x.kind in CONTROL)
    own = op.attrs.get("length", op.attrs.get("limit", 1))
    return max(inner, default=1) * (math.inf if own < 0 else own) if own else 0


def _is_plain(op: Op) -> bool:
    types = [x.type for x in (*op.operands, *op.results)]
    has_sizes = all(
        isinstance(x, int) for x in (op.attrs.get("length", 0), *op.attrs.get("start", ()))
    )
    return has_sizes and all(x.is_static and x.size and x.dtype in dtypes.ORDERED for x in types)


def _is_small(op: Op) -> bool:
    if op.kind in (ops.constant, ops.iota, *CONTROL) or is_view(op):
        return True
    if op.kind is ops.dot:
        a, b = (int(x.type.size) for x in op.operands)
        products = int(op.result.type.size) * math.prod(
            pick(op.operands[0].shape, op.attrs["left"])
        )
        return products <= (MOST_ELEMENTS if products == max(a, b) else MOST_PRODUCTS)
    touched = (*op.operands[1:], op.result) if op.kind is ops.gather else op.operands[1:]
    touched = touched if op.kind in (ops.gather, ops.scatter) else (*op.operands, *op.results)
    most = MOST_CALLS if op.kind in _IN_VECTORS else MOST_ELEMENTS
    return all(x.type.size <= most for x in touched)


def _keeps_digits(op: Op) -> bool:
    """A kernel's scatter adds in turn, and rounds each sum."""
    if op.kind is not ops.scatter or op.attrs["combine"] != "add" or op.attrs["unique"]:
        return True
    most = 1 if op.result.dtype in dtypes.HALF else IN_TURN
    return op.result.dtype not in dtypes.FLOAT or op.operands[2].type.size <= most


def _as_kernel(loop: Op) -> Function | None:
    """The loop as a function of its operands, if a kernel takes it."""
    inside = [loop, *(x for region in loop.regions.values() for x in region.walk())]
    if len(inside) > MOST_OPS or not all(map(_is_plain, inside)):
        return None
    if _steps(loop) < thresholds.FEWEST_STEPS:
        return None
    with Builder() as builder:
        alone = builder.finish(copy_op(loop, [builder.param(x.type) for x in loop.operands]))
    restated = restate(alone)
    is_taken = all(
        op.kind in TAKEN and _is_plain(op) and _is_small(op) and _keeps_digits(op)
        for op in restated.walk()
    )
    return restated if is_taken else None


def _build(
    loop: Op, restated: Function, kept: Collection[Value], new: Mapping[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    """Single numbers are compiled in, and large constants are passed."""
    passed = {
        op: copy_op(op, [])[0]
        for op in restated.walk()
        if op.kind is ops.constant and op.attrs["value"].size > MAX_FOLDED_ELEMENTS
    }

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind in CONTROL:
            return with_captures(op, operands, lambda name, xs: inline(op.attrs[name], xs, build))
        return [passed[op]] if op in passed else copy_op(op, operands)

    def is_splat(x: Value) -> bool:
        return ops.splat_value(x) is not None

    def body() -> list[Value]:
        args = [copy_op(x.op, [])[0] if x.op and is_splat(x) else new[x] for x in loop.operands]
        return inline(restated, args, build)

    overwritten: list[Value | None] = [None] * len(loop.results)
    for i, x in enumerate(loop.operands[: loop.attrs.get("carried", len(loop.results))]):
        is_free = x not in kept and not is_splat(x) and x not in loop.operands[:i]
        overwritten[i] = new[x] if is_free and x.type.size >= SMALLEST_IN_PLACE else None
    return zip(loop.results, kernel(body, overwritten, family="loop"), strict=True)


def form_loops(function: Function, offered: Collection[int] = ()) -> Function:
    """Needs a canonical function. The `offered` arguments are NumPy's, and are best copied once."""
    kept = {function.params[i] for i in offered}
    found = {op: body for op in function.ops if op.kind in _LOOPS and (body := _as_kernel(op))}
    builds = [(op, functools.partial(_build, op, body, kept)) for op, body in found.items()]

    def in_region(op: Op, name: str) -> Function:
        return op.attrs[name] if op in found else form_loops(op.attrs[name])

    return reformed(function, in_region, builds)
