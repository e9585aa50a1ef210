"""Gives names to the fixed dimensions of a function's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from edgewise.ir import dims
from edgewise.ir.builder import Builder, inline
from edgewise.ir.core import Function, Op, Value
from edgewise.ir.dims import Dim, Shape
from edgewise.ir.errors import EdgewiseError
from edgewise.ir.types import TensorType
from edgewise.passes.transforms.specialize import names_of

Names = Mapping[int, str]


class Dynamic(NamedTuple):
    function: Function
    sizes: dict[str, int]
    """The size that each new name stands for."""
    refused: dict[int, str]
    """The sizes that had to stay fixed, and why."""


def make_dynamic(function: Function, rebuild: Callable[[Names], Function]) -> Dynamic:
    """Equal sizes share a name. A 1 stays, since it may broadcast and a name never does."""
    taken, names = names_of(function), {}
    for size in sorted({d for x in function.params for d in x.shape if isinstance(d, int)} - {1}):
        names[size] = f"n{size}"
        while names[size] in taken:
            names[size] += "_"
    kept: dict[int, str] = {}
    refused: dict[int, str] = {}
    for more in [names, *({size: name} for size, name in names.items())]:
        if more.keys() <= kept.keys():
            continue
        try:
            function, kept = rebuild(kept | more), kept | more
        except EdgewiseError as error:
            refused |= dict.fromkeys(more, error.message)
    refused = {size: why for size, why in refused.items() if size not in kept}
    return Dynamic(function, {name: size for size, name in kept.items()}, refused)


def renamed(function: Function, names: Names) -> Function:
    """For a program without its source: the names replace those sizes wherever they stand.

    The result is the same program at the old sizes, and a well-typed one at any other.
    """

    def rename(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(rename, x))
        return dims.named(names[x]) if x in names else x

    def rebuild(function: Function, builder: Builder) -> Function:
        def build(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
            attrs = dict(op.attrs)
            for name, kind in op.kind.attribute_types.items():
                if kind in (Dim, Shape):
                    attrs[name] = rename(attrs[name])
            for name, region in op.regions.items():
                with Builder(builder) as inner:
                    attrs[name] = rebuild(region, inner)
            return builder.emit(op.kind, operands, attrs)

        types = [TensorType(rename(x.shape), x.dtype) for x in function.params]
        args = [builder.param(t, x.name) for t, x in zip(types, function.params, strict=True)]
        return builder.finish(inline(function, args, build), function.name)

    with Builder() as builder:
        return rebuild(function, builder)
