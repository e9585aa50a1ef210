"""Puts sizes in for the names of dimensions."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from edgewise.ir import dims
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim
from edgewise.ir.types import substitute


def specialize(function: Function, sizes: Mapping[str, Dim]) -> Function:
    """The function for these sizes, which may be other names. Raises if they break a constraint."""
    with Builder() as builder:
        for constraint in function.constraints:
            constraint.impose(sizes)
        return _specialize(dataclasses.replace(function, constraints=()), sizes, builder)


def _specialize(function: Function, sizes: Mapping[str, Dim], builder: Builder) -> Function:
    def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        attrs = {name: substitute(value, sizes) for name, value in op.attrs.items()}
        for name, region in op.regions.items():
            with Builder(builder) as inner:
                attrs[name] = _specialize(region, sizes, inner)
        return builder.emit(op.kind, operands, attrs)

    args = [builder.param(substitute(x.type, sizes), x.name) for x in function.params]
    return builder.finish(inline(function, args, build), function.name)


def names_of(function: Function) -> set[str]:
    """The names of dimensions that a function's arguments give sizes to."""
    return {name for x in function.params for dim in x.shape for name in dims.names_in(dim)}
