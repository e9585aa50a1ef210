"""Computes now what depends on constants alone, so that a file holds only what is read at run time.

For `x - train.mean(0)`, that is the mean and not the rows. Unlike `canonicalize`, this keeps calls
and whatever else gradients and `check_numerics` need, and folds arrays of any size.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgewise.ir import dtypes, ops
from edgewise.ir.builder import copy_op, current, inline
from edgewise.ir.calls import Call, is_call
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.ops.rules import pick
from edgewise.passes.flow import is_control, with_captures
from edgewise.passes.rewriter import rebuild
from edgewise.passes.transforms.precompute.constants import Constants
from edgewise.passes.transforms.precompute.pruning import prune
from edgewise.passes.transforms.precompute.storage import choose_stored
from edgewise.passes.transforms.specialize import specialize

_DEEPEST_SLICE = 8

Build = Callable[[Op, Sequence[Value]], Sequence[Value]]
Replace = Callable[[Op, Sequence[Value]], Sequence[Value] | None]


def precompute(function: Function) -> Function:
    """Needs a function without prints."""
    unshared = specialize(function, {})  # Each op gets regions of its own.
    # What is dead goes before each step, since a table that anything reads counts as needed.
    stored = prune(_store(prune(_decide(prune(unshared)))))
    return dataclasses.replace(stored, constraints=function.constraints)


def _decide(function: Function) -> Function:
    """Settles the branches and checks that constants decide, and slices tables before they grow."""
    constants = Constants(function)
    grown: set[Value] = set()

    def replace(op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
        if op in constants.outcomes:
            if (error := constants.outcomes[op]) is None:
                arrays = map(_own, constants.compute(op.results))
                return list(map(_literal, arrays, map(constants.is_masked, op.results)))
            fails = ops.literal(np.array(False))
            ops.check.many(
                fails, error=type(error).__name__, message=error.message, hint=error.hint
            )
            return list(map(ops.zeros_like, op.results))
        if (choice := constants.choices.get(op)) is not None:
            if op.kind is ops.select:
                return [operands[1 if choice else 2]]
            return inline(op.attrs["if_true" if choice else "if_false"], operands[1:], build)
        if op.kind.region_names or len(op.results) != 1 or op.result not in constants.known:
            return None
        if op.kind is ops.slice_ and operands[0] in grown:
            step = op.attrs["step"] or (1,) * op.result.rank
            result = _sliced(operands[0], (op.attrs["start"], step, op.result.shape), grown)
        else:
            (result,) = copy_op(op, operands)
        has_grown = any(x in grown or x.type.nbytes < result.type.nbytes for x in operands)
        if has_grown and constants.about(op.result).table_bytes:
            grown.add(result)
        return [result]

    build = _everywhere(replace)
    return rebuild(function, build)


def _sliced(whole: Value, window: tuple[Any, ...], grown: set[Value]) -> Value:
    """A part of a dequantized table is made from that part of the table, which is smaller."""

    @functools.cache
    def part(x: Value, window: tuple[Any, ...], depth: int) -> Value:
        start, step, shape = window
        if (number := ops.splat_value(x)) is not None:
            return ops.splat(number, x.type.with_shape(shape))
        op = x.op if depth and x in grown else None
        if op and op.kind is ops.broadcast:
            axes = op.attrs["axes"]
            own = tuple(pick(field, axes) for field in window)
            return ops.spread(part(op.operands[0], own, depth - 1), shape, axes)
        if op and op.kind.elementwise:
            return op.kind(*(part(y, window, depth - 1) for y in op.operands), **op.attrs)
        return x if x.shape == shape else ops.slice_(x, start=start, step=step, shape=shape)

    return part(whole, window, _DEEPEST_SLICE)


def _store(function: Function) -> Function:
    constants = Constants(function)
    chosen = list(choose_stored(constants))
    arrays = dict(zip(chosen, map(_own, constants.compute(chosen)), strict=True))

    def replace(op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
        known = [constants.known.get(x) for x in op.results]
        if is_call(op) or arrays.keys().isdisjoint(known):
            return None
        # An op's other results may be needed still. If not, it is pruned.
        built = zip(known, _in_regions(op, operands, build), strict=True)
        return [_literal(arrays[x], constants.is_masked(x)) if x in arrays else y for x, y in built]

    build = _everywhere(replace)
    return rebuild(function, build)


def _everywhere(replace: Replace) -> Build:
    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        new = replace(op, operands)
        return _in_regions(op, operands, build) if new is None else new

    return build


def _in_regions(op: Op, operands: Sequence[Value], build: Build) -> Sequence[Value]:
    if is_call(op):
        with current().calling(Call.of(op)):
            return inline(op.attrs["body"], operands, build)
    if is_control(op):
        return with_captures(op, operands, lambda name, xs: inline(op.attrs[name], xs, build))
    return copy_op(op, operands)


def _own(array: np.ndarray) -> np.ndarray:
    return np.array(array, order="C")


def _literal(array: np.ndarray, is_masked: bool) -> Value:
    """`check_numerics` allows an infinity that is a literal, so one that was computed is not."""
    if is_masked or array.dtype not in dtypes.INEXACT or np.isfinite(array).all():
        return ops.literal(array)
    if array.dtype in dtypes.COMPLEX:
        return ops.complex_(ops.literal(_own(array.real)), ops.literal(_own(array.imag)))
    return ops.bitcast(ops.literal(array.view(f"u{array.itemsize}")), dtype=array.dtype)
