"""NumPy's aliases, and its functions that write, convert, describe or call the user's own."""

import math

import numpy as np
from table.like_numpy import CUBE, MATRIX, PAIR, VECTOR, WIDE, plain, record
from table.record import Difference, Record
from table.records_core import arrays, sample

import edgewise as ew

FEW, BITS = ("float32", "int16"), ("uint8", "int32")
ROUGH = {"smooth": False}


def written(name, write, **fields):
    """`write(f, y, x)` changes y, which starts as a copy of x."""

    def call(f, x):
        y = x.copy()
        write(f, y, x)
        return y

    return record(name, call, MATRIX, FEW, **fields)


def with_start(rng, dtype):
    return sample(rng, dtype, (6, 7)), np.array(2)


def moving_reads(x, i):
    return x[i : i + 3, i - 1], x[[0, 3], 2 * i : 2 * (i + 1)], x[i + 2 : i - 1 : -2, -i - 3 : -i]


def moving_writes(x, i):
    y = x.copy()
    patch = y[i : i + 2, i + 1 : i + 4]
    y[i - 1 : i + 1] = x[:2] * 2
    patch += x[0, :3]
    return y, patch


def moving(name, call, **fields):
    return Record(name, call, with_start, dtypes=FEW, differentiable=True, **fields)


ALIASES = [
    *(plain(name, MATRIX, FEW, **ROUGH) for name in ("absolute", "amax", "amin", "around", "rint")),
    *(plain(name, PAIR, FEW, **ROUGH) for name in ("arctan2", "true_divide")),
    *(plain(name, arrays((4, 5), (5,), low=1, high=2), FEW, **ROUGH) for name in ("power", "mod")),
    *(plain(name, MATRIX, BITS, **ROUGH) for name in ("invert", "bitwise_not")),
    *(
        plain(name, arrays((4, 5), (5,), low=0, high=2), BITS, **ROUGH)
        for name in ("left_shift", "right_shift")
    ),
    plain("conjugate", MATRIX, ("complex64", "bool"), **ROUGH),
    plain("copy", MATRIX, FEW),
    record("concatenate", lambda f, x: f([x, x * 2], 1), MATRIX, FEW, **ROUGH),
    plain("linalg.outer", arrays((2,), (3,)), FEW, **ROUGH),
    plain("linalg.matmul", PAIR, FEW, **ROUGH),
    plain("linalg.matrix_transpose", CUBE, FEW, **ROUGH),
    plain("linalg.cross", arrays((2, 3), (3,)), FEW, **ROUGH),
    record("linalg.tensordot", lambda f, x, y: f(x, y, axes=1), PAIR, FEW, **ROUGH),
    Record("norm", lambda x: ew.norm(x, 1, 0), MATRIX, lambda x: np.linalg.norm(x, 1, 0)),
]

NO_VALUES = Difference(
    "there must be a value to repeat, even where NumPy has nowhere to write it",
    [(0, 1)],
    raises=ew.ShapeError,
)

WRITING = [
    written("copyto", lambda f, y, x: f(y, x[0] * 2, where=x > 0)),
    written("putmask", lambda f, y, x: f(y, x > 0, x[1, :3]), when_empty=[NO_VALUES]),
    written("place", lambda f, y, x: f(y, x > 0, x[1, :3]), when_empty=[NO_VALUES]),
    written("put", lambda f, y, x: f(y, [0, -1, 7], x[1, :2])),
    written("put_along_axis", lambda f, y, x: f(y, x.argmax(1)[:, None], 0, 1)),
    written("fill_diagonal", lambda f, y, x: f(y, x[1, :3]), when_empty=[NO_VALUES]),
    moving("__setitem__", moving_writes, static_axes=[(0, 0), (0, 1)]),
    moving(
        "__getitem__",
        moving_reads,
        errors=[
            (lambda x, i: x[i + 2 : i + 5], ew.BoundsError, "3 elements of axis 0 of size 6"),
            (lambda x, i: x[i - 3 : i], ew.BoundsError, "does not hold 3 elements"),
            (lambda x, i: x[i : 2 * i], ew.ShapeError, "depends on the data"),
        ],
    ),
]

CONVERTING = [
    record(
        "array",
        lambda f, x: (f([x[0], x[1]]), f([x[0, 0], 1.0]), f(x, float, ndmin=3)),
        MATRIX,
        FEW,
    ),
    *(
        record(name, lambda f, x: (f(x.T), f(x[0, 0], np.float64)), MATRIX, FEW, **ROUGH)
        for name in ("asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
    ),
]

DESCRIBING = [
    *(
        record(name, lambda f, x: (f(x), f(x[0, 0])), MATRIX, ("float32", "complex64"), **ROUGH)
        for name in ("shape", "ndim", "size", "isscalar", "iscomplexobj", "isrealobj")
    ),
    Record(
        "numpy.result_type", lambda x: x.astype(np.result_type(x, np.int8, 1.0)), VECTOR, dtypes=FEW
    ),
    Record("numpy.can_cast", lambda x: x * np.can_cast(x, np.float32), VECTOR),
]

CALLING = [
    record(
        "piecewise",
        lambda f, x: (
            f(x, [x < -1, x > 1], [lambda t: t * t, np.sqrt, 7]),
            f(x[0], x[0] > 0, [lambda t: t - t.mean()]),
        ),
        MATRIX,
        WIDE,
        errors=[(lambda f, x: f(x, [x > 0], [1, 2, 3]), ew.ShapeError, "1 conditions and 3")],
        when_empty=[
            Difference(
                "an empty mask is one condition, which NumPy takes for a list of none",
                [(0, 1)],
                gives=lambda x: (x, x[0]),
            )
        ],
    ),
    record(
        "vectorize",
        lambda f, x, y: (
            f(lambda a, b: a * b + 1)(x, y),
            f(lambda a, n: math.exp(a) * n, otypes=[float], excluded=["n"])(y, n=2),
        ),
        PAIR,
        FEW,
        errors=[(lambda f, x, y: f(np.sum, signature="(n)->()")(x), ew.TraceError, "vmap")],
    ),
]

RECORDS = ALIASES + WRITING + CONVERTING + DESCRIBING + CALLING
