"""Makes of a function with named sizes one with fixed sizes, which serves all up to a bound.

Each array is padded at the end of its axes. The padding may hold anything, NaN too: an op that
could see it masks it first, and no other op pays for it.
"""

import dataclasses
import functools
from collections.abc import Mapping

from edgewise.ir.builder import Builder
from edgewise.ir.core import Function, Value
from edgewise.ir.dims import Dim, Symbolic
from edgewise.ir.types import SIZE
from edgewise.passes.transforms.padding import control, indexing, layout, ordering, reductions  # noqa: F401  (they register their rules)
from edgewise.passes.transforms.padding.bucket import Bucket
from edgewise.passes.transforms.padding.intervals import Bounds, interval_of, simplified


class _IntervalBucket(Bucket):
    def __init__(self, bounds: Bounds, sizes: Mapping[str, Value]) -> None:
        super().__init__()
        self._sizes = sizes
        self._simplified = functools.cache(lambda dim: simplified(dim, bounds))
        self._interval = functools.cache(lambda dim: interval_of(self._simplified(dim), bounds))

    def varies(self, size: Dim) -> bool:
        return isinstance(size, Symbolic) and isinstance(self._simplified(size), Symbolic)

    def bound(self, size: Dim) -> Dim:
        return size if isinstance(size, int) else self._interval(size).high

    def number(self, name: str) -> Value:
        return self._sizes[name]

    def simplified(self, size: Dim) -> Dim:
        return self._simplified(size)

    def at_least(self, a: Dim, b: Dim) -> bool:
        return self._interval(a - b).low >= 0


def pad_to_bounds(function: Function, bounds: Bounds) -> Function:
    """After its own parameters, it takes the true size of each of the `varying_names`.

    Its caller checks the constraints, and cuts the results to their true shapes.
    """
    with Builder() as builder:
        sizes: dict[str, Value] = {}
        bucket = _IntervalBucket(bounds, sizes)
        args = [
            builder.param(x.type.with_shape(bucket.shape(x.shape)), x.name) for x in function.params
        ]
        sizes.update((name, builder.param(SIZE, name)) for name in varying_names(bounds))
        results = bucket.run(dataclasses.replace(function, constraints=()), args)
        return builder.finish(results, function.name)


def varying_names(bounds: Bounds) -> list[str]:
    return [name for name, bound in bounds.items() if bound.low < bound.high]
