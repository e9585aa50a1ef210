"""Makes constants into parameters, so that one executable serves traces that differ in them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from edgewise.ir import ops
from edgewise.ir.builder import Builder, copy_op, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.passes.flow import CONTROL, with_captures


class Outline(NamedTuple):
    key: Hashable
    """Equal for functions that are the same but for the values of `constants`."""
    constants: list[np.ndarray]


def outline(function: Function) -> Outline:
    """Needs a function without calls."""
    places: dict[int, int] = {}
    constants: list[np.ndarray] = []

    def attribute(x: Any, op: Op, is_open: bool) -> Hashable:
        if isinstance(x, Function):
            return key_of(x, is_open and op.kind in CONTROL)  # A combiner captures nothing.
        if not isinstance(x, np.ndarray):
            return x
        if not is_open:
            return x.tobytes()
        if places.setdefault(id(x), len(constants)) == len(constants):
            constants.append(x)
        return places[id(x)], x.ndim

    def key_of(body: Function, is_open: bool) -> Hashable:
        number = {x: position for position, x in enumerate(body.params)}
        parts: list[Hashable] = [x.type for x in body.params]
        for op in body.ops:
            parts += op.kind, *map(number.__getitem__, op.operands)
            parts += [attribute(op.attrs[name], op, is_open) for name in op.kind.attribute_names]
            parts.append(op.location if op.kind.effect else None)  # A failure names its line.
            for x in op.results:
                number[x] = len(number)
        return *parts, *map(number.__getitem__, body.results)

    return Outline((key_of(function, True), *(x.name for x in function.params)), constants)


def lift_constants(
    function: Function, passed: Mapping[int, Callable[[Builder], Value]]
) -> Function:
    """`passed` adds the parameter for a constant, by the id of its array, and builds its value."""
    if not passed:
        return function
    with Builder() as builder:
        args = builder.params_like(function)
        values = {key: make(builder) for key, make in passed.items()}

        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            if op.kind is ops.constant and (x := values.get(id(op.attrs["value"]))) is not None:
                return [x if x.rank else ops.spread(x, op.result.shape)]
            if op.kind not in CONTROL:
                return copy_op(op, operands)
            return with_captures(op, operands, lambda name, xs: inline(op.attrs[name], xs, build))

        return builder.finish(inline(function, args, build), function.name)
