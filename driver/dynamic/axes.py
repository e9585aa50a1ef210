"""Which axes of a call's arguments are dynamic."""

import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from edgewise.driver.arguments import Argument, type_of
from edgewise.driver.array import DeviceArray
from edgewise.driver.signature import Call, Signature
from edgewise.frontend.core import trees
from edgewise.ir.errors import ShapeError, TraceError

Option = bool | Mapping[str, int | Iterable[int]]
Axes = Mapping[int, frozenset[int]]
"""By the position of a leaf. One without a dynamic axis is left out."""

_HINT = 'pass True, or the axes by argument, as in dynamic={"x": (0, 1)}'


def read_option(dynamic: Option, signature: Signature) -> dict[str, tuple[int, ...]] | None:
    """The axes by argument, or None where they are to be found out."""
    if isinstance(dynamic, bool):
        return None if dynamic else {}
    if not isinstance(dynamic, Mapping):
        raise TraceError(f"dynamic cannot be {dynamic!r}", _HINT)
    if both := signature.checked_names(dynamic, "dynamic") & signature.static:
        raise TraceError(f"{min(both)} is both static and dynamic", "only arrays have axes")
    plain = {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in dynamic.items()}
    asked = {name: tuple(x) if isinstance(x, Iterable) else (x,) for name, x in plain.items()}
    for name, axes in asked.items():
        if any(isinstance(a, bool) or not isinstance(a, numbers.Integral) for a in axes):
            raise TraceError(f"dynamic gives {dynamic[name]!r} for the axes of {name}", _HINT)
    return {name: tuple(map(int, axes)) for name, axes in asked.items() if axes}


def shape_of(argument: Argument) -> tuple[int, ...]:
    return getattr(argument, "shape", ())


def _leaves_by_argument(call: Call) -> Iterable[tuple[str, bool, range]]:
    """Each argument's name, whether it is a leaf itself, and the positions of its leaves."""
    start = 0
    for name, part in call.signature.arguments(call.structure):
        end = start + len(trees.leaf_names(part))
        yield name.partition(".")[0], part is None, range(start, end)
        start = end


def named_axes(asked: Mapping[str, Sequence[int]], call: Call) -> Axes:
    """In a container, an axis counts for each array that has it."""
    found: list[tuple[int, int]] = []
    for name, _, leaves in _leaves_by_argument(call):
        arrays = [i for i in leaves if isinstance(call.arguments[i], DeviceArray | np.ndarray)]
        for axis in asked.get(name, ()):
            ranks = {i: n for i in arrays if -(n := len(shape_of(call.arguments[i]))) <= axis < n}
            if not ranks and any(shape_of(call.arguments[i]) for i in arrays):
                types = ", ".join(str(type_of(call.arguments[i])) for i in arrays[:4])
                message = f"dynamic names axis {axis} of {name}, which has only {types}"
                raise ShapeError(message, "name axes that the argument has")
            found += ((i, axis % rank) for i, rank in ranks.items())
    return joined({}, found)


def bare_arrays(call: Call, donated: Collection[str]) -> list[int]:
    """The arguments that are arrays themselves. Those in containers are mostly weights."""
    leaves = (
        at[0] for name, is_leaf, at in _leaves_by_argument(call) if is_leaf and name not in donated
    )
    return [i for i in leaves if shape_of(call.arguments[i])]


def joined(axes: Axes, more: Iterable[tuple[int, int]]) -> Axes:
    both = dict(axes)
    for leaf, axis in more:
        both[leaf] = both.get(leaf, frozenset()) | {axis}
    return both


def key_without(axes: frozenset[int], x: Any) -> Any:
    """What decides whether two arguments can share a trace in which these axes have names."""
    fixed = [None if axis in axes else size for axis, size in enumerate(x.shape)]
    return x.dtype, x._placement.device if type(x) is DeviceArray else x.flags.c_contiguous, *fixed
