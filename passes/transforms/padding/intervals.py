"""What is known of a size when each name lies between two numbers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from edgewise.ir import dims
from edgewise.ir.dims import Dim


@dataclass(frozen=True)
class Interval:
    """Both ends belong to it."""

    low: int
    high: int

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Interval) -> Interval:
        products = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(products), max(products))

    def __floordiv__(self, other: Interval) -> Interval:
        divisors = {other.low, other.high, *(n for n in (-1, 0, 1) if other.low <= n <= other.high)}
        pairs = itertools.product((self.low, self.high), divisors)
        quotients = [a // b if b else 0 for a, b in pairs]
        return Interval(min(quotients), max(quotients))

    def minimum(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), min(self.high, other.high))


Bounds = Mapping[str, Interval]


def interval_of(dim: Dim, bounds: Bounds) -> Interval:
    def leaf(x: int | str) -> Interval:
        return bounds[x] if isinstance(x, str) else Interval(x, x)

    found: Interval = dims.fold(dim, leaf, Interval.__floordiv__, Interval.minimum)
    return found


def simplified(dim: Dim, bounds: Bounds) -> Dim:
    """The same size within these bounds: where n is at least 10, `min(n, 10)` is 10."""

    def settled(part: Dim) -> Dim:
        found = interval_of(part, bounds)
        return found.low if found.low == found.high else part

    def least(a: Dim, b: Dim) -> Dim:
        gap = interval_of(a - b, bounds)
        return b if gap.low >= 0 else a if gap.high <= 0 else dims.minimum(a, b)

    def leaf(x: int | str) -> Dim:
        return settled(dims.named(x)) if isinstance(x, str) else x

    return settled(dims.fold(dim, leaf, lambda a, b: settled(dims.floor_divide(a, b)), least))
