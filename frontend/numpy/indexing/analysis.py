"""What shows about a value in the ops that made it."""

from __future__ import annotations

import functools

import numpy as np

from edgewise.frontend.core.observer import watching
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.context import context
from edgewise.ir.core import Trait, Value
from edgewise.ir.dims import Dim
from edgewise.ir.ops.rules import pick

_SEARCH_DEPTH, _COMPARED_DEPTH = 12, 9
_PICKS = (ops.gather, ops.sort, ops.compress, ops.max_, ops.min_)
_SIGNS = {ops.add: (1, 1), ops.sub: (1, -1), ops.neg: (-1,), ops.convert: (1,)}


def known_range(x: Value, depth: int = _SEARCH_DEPTH) -> tuple[Dim, Dim] | None:
    """The least and the greatest value that x can hold, if that shows in how it was made."""
    x = uncaptured(x)
    if context.builder is not None and x in context.builder.ranges:
        return context.builder.ranges[x]
    op = x.op
    if op is None or depth == 0 or x.dtype not in dtypes.INTEGER:
        return None
    if op.kind is ops.convert and op.operands[0].dtype == dtypes.bool_:
        return 0, 1
    found: tuple[Dim, Dim] | None = None
    if op.kind is ops.constant and op.attrs["value"].size:
        watching.observer.read(op.attrs["value"])
        return int(op.attrs["value"].min()), int(op.attrs["value"].max())
    is_selection = Trait.SELECTS in op.kind.traits and op.kind not in (ops.max_, ops.min_)
    if is_selection and x is op.results[-1]:
        return 0, dims.product(pick(op.operands[0].shape, op.axes)) - 1
    if Trait.MOVES in op.kind.traits or op.kind in _PICKS:
        return known_range(op.operands[op.results.index(x)], depth - 1)
    if op.kind is ops.iota:
        found = 0, x.shape[op.attrs["axis"]] - 1
    elif op.kind is ops.search:
        found = 0, op.operands[0].shape[0]
    elif op.kind is ops.sum_ and known_range(op.operands[0], depth - 1) == (0, 1):
        found = 0, dims.product(pick(op.operands[0].shape, op.axes))
    elif op.kind is ops.cumsum and known_range(op.operands[0], depth - 1) == (0, 1):
        found = 0, x.shape[op.attrs["axis"]]
    elif op.kind is ops.dim:
        found = op.attrs["size"], op.attrs["size"]
    elif op.kind is ops.convert:
        found = known_range(op.operands[0], depth - 1)
    elif op.kind is ops.clip:
        low, high = (known_range(bound, depth - 1) for bound in op.operands[1:])
        found = (dims.minimum(low[0], high[0]), high[1]) if low and high else None
    elif op.kind in (ops.maximum, ops.minimum):
        a, b = (known_range(side, depth // 2) for side in op.operands)
        best = functools.partial(_extreme, op.kind is ops.maximum)
        found = (best(a[0], b[0]), best(a[1], b[1])) if a and b else None
    elif op.kind is ops.neg:
        found = (a := known_range(op.operands[0], depth - 1)) and (-a[1], -a[0])
    elif op.kind is ops.select:
        a, b = (known_range(side, depth // 2) for side in op.operands[1:])
        found = (dims.minimum(a[0], b[0]), dims.maximum(a[1], b[1])) if a and b else None
    elif op.kind in (ops.add, ops.sub, ops.mul):
        a, b = (known_range(side, depth // 2) for side in op.operands)
        if a and b and op.kind is not ops.mul:
            found = (a[0] + b[0], a[1] + b[1]) if op.kind is ops.add else (a[0] - b[1], a[1] - b[0])
        elif a and b and dims.at_least(a[0], 0) and dims.at_least(b[0], 0):
            found = a[0] * b[0], a[1] * b[1]
        elif a and b and all(isinstance(end, int) for end in (*a, *b)):
            products = [i * j for i in a for j in b]
            found = min(products), max(products)
    return found if found and _fits(found, x) else None


def _extreme(is_greatest: bool, a: Dim, b: Dim) -> Dim:
    """Sizes are far from the ends of i64, and their expressions have no room for those."""
    for end, other in ((a, b), (b, a)):
        if isinstance(end, int) and not isinstance(other, int) and abs(end) >= 2**62:
            return end if (end > 0) == is_greatest else other
    return (dims.maximum if is_greatest else dims.minimum)(a, b)


def _fits(found: tuple[Dim, Dim], x: Value) -> bool:
    """Whether nothing can have wrapped around. Sizes are far from the ends of i64."""
    low, high = dtypes.limits(x.dtype)
    return all(
        low <= end <= high if isinstance(end, int) else x.dtype == dtypes.i64 for end in found
    )


def computed_alike(a: Value, b: Value, depth: int = _COMPARED_DEPTH) -> bool:
    """Whether two values are computed alike, as the two masks of `x[x < 0] = -x[x < 0]` are."""
    a, b = uncaptured(a), uncaptured(b)
    if a is b or a.op is None or b.op is None or depth == 0:
        return a is b
    watching.observer.read([ops.constant_value(a), ops.constant_value(b)])
    return (
        (a.op.kind, a.type, a.op.results.index(a)) == (b.op.kind, b.type, b.op.results.index(b))
        and len(a.op.operands) == len(b.op.operands)
        and all(_is_same(x, b.op.attrs[name]) for name, x in a.op.attrs.items())
        and all(
            computed_alike(x, y, depth - 1)
            for x, y in zip(a.op.operands, b.op.operands, strict=True)
        )
    )


def _is_same(a: object, b: object) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):  # `==` would merge the zeros.
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    return a == b


class Sum:
    """An integer scalar as a number plus multiples of unknowns, if nothing wraps around."""

    def __init__(self) -> None:
        self.number: Dim = 0
        self._factors: dict[Value, Dim] = {}

    @property
    def unknowns(self) -> list[Value]:
        return [x for x, factor in self._factors.items() if factor != 0]

    def add(self, x: Value, factor: Dim = 1, depth: int = _SEARCH_DEPTH) -> Sum:
        x = uncaptured(x)
        op = x.op
        if op is None or depth == 0 or any(y.dtype not in dtypes.INTEGER for y in op.operands):
            return self._add_unknown(x, factor)
        if op.kind in (ops.constant, ops.dim):
            self.number += factor * (
                op.attrs["size"] if op.kind is ops.dim else int(op.attrs["value"])
            )
            return self
        if op.kind in _SIGNS:
            for y, sign in zip(op.operands, _SIGNS[op.kind], strict=True):
                self.add(y, factor * sign, depth - 1)
            return self
        for y, other in (op.operands, op.operands[::-1]) if op.kind is ops.mul else ():
            if not (scale := Sum().add(other, 1, depth // 2)).unknowns:
                return self.add(y, factor * scale.number, depth - 1)
        return self._add_unknown(x, factor)

    def _add_unknown(self, x: Value, factor: Dim) -> Sum:
        x = next((y for y in self._factors if computed_alike(x, y)), x)
        self._factors[x] = self._factors.get(x, 0) + factor
        return self


def uncaptured(x: Value) -> Value:
    """The value outside a loop or a branch that a parameter of its region stands for."""
    builder = context.builder
    while builder is not None and x.op is None:
        x = next((outer for outer, inner in builder.captures.items() if inner is x), x)
        builder = builder.parent
    return x
