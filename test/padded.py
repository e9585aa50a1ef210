"""Runs a function with named sizes as `dynamic` does: in a bucket, or some rows at a time."""

import dataclasses

import numpy as np
from oracles import edge_values

from edgewise.ir.interpreter import interpret
from edgewise.ir.types import substitute
from edgewise.passes.check_shapes import check_shapes
from edgewise.passes.transforms.padding import pad_to_bounds, varying_names
from edgewise.passes.transforms.padding.bucket import Unmasked
from edgewise.passes.transforms.padding.intervals import Interval
from edgewise.passes.transforms.padding.rows import keeps_rows_apart, row_axis


def in_a_bucket(function, args):
    """The padded function, its arguments, and what cuts its results.

    The padding holds NaN, infinities and each type's extremes.
    """
    sizes = function.sizes_in(args)
    rng = np.random.default_rng(sum(x.size for x in args))
    bounds = {
        name: Interval(int(rng.integers(n + 1)), n + int(rng.choice([0, 1, 2, 3, 6])))
        for name, n in sizes.items()
    }
    while True:
        try:
            padded = check_shapes(pad_to_bounds(function, bounds))
            break
        except Unmasked as error:
            bounds |= {name: Interval(sizes[name], sizes[name]) for name in error.names}

    def filled(x, shape):
        whole = np.array(rng.choice(edge_values(x.real.dtype).astype(x.dtype), shape))
        whole[tuple(map(slice, x.shape))] = x
        return whole

    def cut(results):
        shapes = [substitute(x.shape, sizes) for x in function.results]
        return [x[(*map(slice, shape), ...)] for x, shape in zip(results, shapes, strict=True)]

    given = [filled(x, param.shape) for x, param in zip(args, padded.params, strict=False)]
    return padded, [*given, *(np.array(sizes[name]) for name in varying_names(bounds))], cut


def row_by_row(function, args):
    """For each name that is said to allow it, the results from two calls on some rows each."""
    for name, count in function.sizes_in(args).items():
        if count < 2 or not keeps_rows_apart(function, name):
            continue
        loose = dataclasses.replace(function, constraints=())
        axes = [row_axis(x, name) for x in function.params]
        halves = [
            [x, x] if axis is None else np.split(x, [count // 2], axis)
            for x, axis in zip(args, axes, strict=True)
        ]
        first, second = (interpret(loose, half) for half in zip(*halves, strict=True))
        yield [
            a if (axis := row_axis(x, name)) is None else np.concatenate([a, b], axis)
            for a, b, x in zip(first, second, function.results, strict=True)
        ]
