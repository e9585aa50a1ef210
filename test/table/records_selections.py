"""Functions whose result's size depends on the data."""

import numpy as np
from table.cases import leaves
from table.like_numpy import USUAL, record

ROOM = 64


def with_repeats(*shapes):
    return lambda rng, dtype: tuple(rng.integers(0, 4, shape).astype(dtype) for shape in shapes)


def selecting(name, call=lambda f, *xs: f(*xs), shapes=((4, 5),), **fields):
    """A program's results have fixed shapes, so each is packed into a buffer, beside its size."""

    def packed(f, *inputs):
        found = []
        for y in leaves(call(f, *inputs)):
            room = np.zeros_like(y, shape=ROOM)
            room[: y.size] = y.ravel()
            found += [room, np.array(y.shape)]
        return found

    return record(name, packed, with_repeats(*shapes), USUAL, smooth=False, tolerance=0, **fields)


def unique(f, x):
    return f(x), f(x, True, True, True), f(x[:, :1], return_counts=True, axis=0)


RECORDS = [
    *map(selecting, ["nonzero", "flatnonzero", "argwhere"]),
    *map(selecting, ["unique_all", "unique_counts", "unique_inverse"]),
    selecting("unique_values", lambda f, x: np.sort(f(x).real)),  # NumPy leaves the order open.
    selecting("unique", unique, static_axes=[(0, 1)]),
    *(
        selecting(name, shapes=((2, 3), (4,)))
        for name in ("union1d", "intersect1d", "setdiff1d", "setxor1d")
    ),
    selecting("trim_zeros", lambda f, x: [f(x != 1, end) for end in ("fb", "f", "B")], ((9,),)),
    selecting("ix_", lambda f, x: f(x[0] != 1, x[1].real.astype(int)), static_axes=[(0, 0)]),
    selecting("compress", lambda f, x: (f(x[0] != 1, x, 1), f(x[0] != 1, x)), static_axes=[(0, 0)]),
    selecting("extract", lambda f, x: f(x != 1, x)),
    selecting("delete", lambda f, x: f(x, x.sum(0).real > 5, 1)),
]
