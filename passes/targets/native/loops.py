"""Kernels for loops whose ops are small. XLA's loop would spend its time on starting each op."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import Builder, copy_op, current, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.indexing import IN_TURN
from edgewise.ir.ops.rules import pick
from edgewise.ir.record import OpDef
from edgewise.ir.strides import is_view
from edgewise.passes.canonicalize.simplify import MAX_FOLDED_ELEMENTS
from edgewise.passes.flow import CONTROL, with_captures
from edgewise.passes.targets.native import thresholds
from edgewise.passes.targets.native.loop_ops import TAKEN, restate
from edgewise.passes.targets.native.regions import kernel, reformed
from edgewise.passes.targets.native.waiting import seeming_work

MOST_OPS = 4000
MOST_ELEMENTS = 2**17
"""On more, an op gains from XLA's threads."""
MOST_WITH_A_VECTOR, MOST_WITH_A_MATRIX = 2**16, 2**14
"""The terms of a product of matrices, which XLA takes in blocks."""
SMALLEST_IN_PLACE = 64
_BRIEF = 2**26
"""So many elements are done before anyone presses Ctrl-C."""
_CALLS_FOR_A_START = 16
"""So many calls of the C library take about as long as XLA needs to start an op."""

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


def _work(op: Op) -> int:
    """The elements that it reads or writes, or the products that it adds."""
    if op.kind in (ops.constant, ops.iota, *CONTROL) or is_view(op):
        return 1
    if op.kind is ops.dot:
        return int(op.result.type.size * math.prod(pick(op.operands[0].shape, op.attrs["left"])))
    if op.kind in (ops.gather, ops.scatter):
        return int((op.result if op.kind is ops.gather else op.operands[1]).type.size)
    return max(int(x.type.size) for x in (*op.operands, *op.results))


def _is_small(op: Op) -> bool:
    if op.kind is not ops.dot:
        return _work(op) <= MOST_ELEMENTS
    has_vector = any(x.type.size == _work(op) for x in op.operands)
    return _work(op) <= (MOST_WITH_A_VECTOR if has_vector else MOST_WITH_A_MATRIX)


def _has_few_calls(inside: Sequence[Op]) -> bool:
    """XLA computes these in vectors, and the C library an element at a time."""
    calls = sum(_work(op) for op in inside if op.kind in _IN_VECTORS)
    starts = sum(not (op.kind.elementwise or is_view(op) or not op.operands) for op in inside)
    return calls <= _CALLS_FOR_A_START * starts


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
    if _steps(loop) < thresholds.FEWEST_STEPS or not _has_few_calls(inside):
        return None
    with Builder() as builder:
        alone = builder.finish(copy_op(loop, [builder.param(x.type) for x in loop.operands]))
    restated = restate(alone)
    is_taken = all(
        op.kind in TAKEN and _is_plain(op) and _is_small(op) and _keeps_digits(op)
        for op in restated.walk()
    )
    return restated if is_taken else None


def _inside(x: Value, new: Mapping[Value, Value]) -> Value:
    """A single number is compiled in."""
    number = ops.splat_value(x)
    return new[x] if number is None else ops.splat(number, x.type)


def _build(
    loop: Op, restated: Function, kept: Collection[Value], new: Mapping[Value, Value]
) -> Iterable[tuple[Value, Value]]:
    """Large constants become operands."""
    passed = {
        op: copy_op(op, [])[0]
        for op in restated.walk()
        if op.kind is ops.constant and op.attrs["value"].size > MAX_FOLDED_ELEMENTS
    }

    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op.kind in CONTROL:
            return with_captures(op, operands, lambda name, xs: inline(op.attrs[name], xs, build))
        return [passed[op]] if op in passed else copy_op(op, operands)

    largest = max(map(_work, restated.walk()))
    unread = [seeming_work()] if _steps(loop) * largest > _BRIEF else []

    def body() -> list[Value]:
        for x in unread:
            current().local(x)
        return inline(restated, [_inside(x, new) for x in loop.operands], build)

    overwritten: list[Value | None] = [None] * len(loop.results)
    for i, x in enumerate(loop.operands[: loop.attrs.get("carried", len(loop.results))]):
        is_free = x not in kept and ops.splat_value(x) is None and x not in loop.operands[:i]
        overwritten[i] = new[x] if is_free and x.type.size >= SMALLEST_IN_PLACE else None
    return zip(loop.results, kernel(body, overwritten, family="loop"), strict=True)


def _alone(op: Op, new: Mapping[Value, Value]) -> Iterable[tuple[Value, Value]]:
    found = kernel(lambda: copy_op(op, [_inside(x, new) for x in op.operands]), family="loop")
    return zip(op.results, found, strict=True)


def _split(
    function: Function, as_kernel: Callable[[Op], Function | None], refused: Set[OpDef]
) -> tuple[dict[Op, Function], list[Op]]:
    """The outermost loops that become kernels, and the elementary functions outside them."""
    loops, outside = {}, []
    for op in function.ops:
        body = as_kernel(op) if op.kind in _LOOPS else None
        if body and refused.isdisjoint(x.kind for x in body.walk()):
            loops[op] = body
        elif op.kind in CONTROL:
            for region in op.regions.values():
                more_loops, more_outside = _split(region, as_kernel, refused)
                loops, outside = loops | more_loops, outside + more_outside
        elif op.kind in ops.ELEMENTARY and _is_plain(op):
            outside.append(op)
    return loops, outside


def _choose(function: Function) -> tuple[dict[Op, Function], set[Op]]:
    """An equal expression gives the same bits, so an `exp` is the C library's everywhere or nowhere.

    Gives the loops, and the single ops that become kernels for that reason.
    """
    as_kernel, refused = functools.cache(_as_kernel), set[OpDef]()
    while True:
        loops, outside = _split(function, as_kernel, refused)
        allowed: dict[OpDef, float] = {}
        for loop, body in loops.items():
            steps = _steps(loop) if _steps(loop) < math.inf else 0
            for kind in {op.kind for op in body.walk()}:
                allowed[kind] = allowed.get(kind, MOST_ELEMENTS) + _CALLS_FOR_A_START * steps
        shared = {op for op in outside if op.kind in allowed}
        for op in shared:
            allowed[op.kind] -= int(op.result.type.size)
        if min(allowed.values(), default=0) >= 0:
            return loops, shared
        refused.update(kind for kind, left in allowed.items() if left < 0)


def form_loops(function: Function, offered: Collection[int] = ()) -> Function:
    """Needs a canonical function. The `offered` arguments are NumPy's, and are best copied once."""
    (loops, alone), kept = _choose(function), {function.params[i] for i in offered}

    def formed(region: Function) -> Function:
        builds = [
            (op, functools.partial(_build, op, loops[op], kept) if op in loops else functools.partial(_alone, op))
            for op in region.ops
            if op in loops or op in alone
        ]
        return reformed(region, lambda op, name: formed(op.attrs[name]), builds)

    return formed(function) if loops else function
