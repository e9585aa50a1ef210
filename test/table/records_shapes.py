"""Making, joining, cutting, repeating and padding arrays."""

import numpy as np
from table.like_numpy import CUBE, MATRIX, NUMERIC, PAIR, REALS, USUAL, VECTOR, WIDE, plain, record
from table.record import Difference
from table.records_core import arrays

import edgewise as ew

ROUGH = {"smooth": False}
ALL_STATIC = {"static_axes": [(0, 0), (0, 1)]}
BYTES = {"inputs": arrays((3, 11), high=80), "dtypes": ("uint8",), "smooth": False}


def moving(name, call, inputs=MATRIX, **fields):
    return record(name, call, inputs, USUAL, tolerance=0, **fields)


def integers(rng, dtype):
    return (rng.integers(0, 24, 5).astype(dtype),)


MAKING = [
    record("eye", lambda f, x: (f(x.shape[0]), f(*x.shape, k=1, dtype=x.dtype)), MATRIX, **ROUGH),
    record("identity", lambda f, x: (f(x.shape[0]), f(x.shape[1], x.dtype)), MATRIX, **ROUGH),
    record("tri", lambda f, x: (f(x.shape[0]), f(*x.shape, -1, dtype=x.dtype)), MATRIX, **ROUGH),
    record("empty", lambda f, x: f(x.shape, x.dtype), MATRIX, oracle=np.zeros_like, **ROUGH),
    plain("empty_like", MATRIX, oracle=np.zeros_like, **ROUGH),
    record(
        "linspace",
        lambda f, x, y: (
            f(0, 1, x.shape[0]),
            f(x, y, 3, axis=-1),
            f(y[0], 9, 4, endpoint=False, retstep=True),
            f(y, 2.0, 1),
            f(-3, 4, 5, dtype=np.int32),
        ),
        PAIR,
        NUMERIC,
        errors=[(lambda f, x, y: f(0, 1, -1), ew.ShapeError, "negative")],
    ),
    record(
        "logspace", lambda f, x: (f(x[0], x[1], 4), f(x, 2.0, 3, base=2.0, axis=1)), VECTOR, WIDE
    ),
    record(
        "geomspace",
        lambda f, x: (f(x[0], 50, 4), f(-x, -9, 3, endpoint=False)),
        arrays((7,), low=1),
        ("float64",),
        errors=[(lambda f, x: f(x * 0, 1), ew.NumericsError, "end at 0")],
    ),
    moving(
        "meshgrid",
        lambda f, x, y: (f(x[:, 0], y, y), f(y, x[:, 0], indexing="ij"), f(y, y, sparse=True)),
        PAIR,
    ),
    record("ix_", lambda f, i: f(i, i[:2]), integers, ("int64", "uint8"), **ROUGH),
    record(
        "unravel_index",
        lambda f, i: (f(i, (2, 3, 4)), f(i[0], (6, 4), order="F")),
        integers,
        ("int64", "uint8"),
        errors=[(lambda f, i: f(i + 24, (6, 4)), ew.BoundsError, "out of range")],
        **ROUGH,
    ),
    record(
        "ravel_multi_index",
        lambda f, i: (
            f((i, i // 2), (24, 13)),
            f((i, i), (3, 5), mode=("wrap", "clip"), order="F"),
        ),
        integers,
        ("int64", "uint8"),
        errors=[(lambda f, i: f((i, i + 3), (24, 3)), ew.BoundsError, "out of range")],
        **ROUGH,
    ),
    *(
        moving(name, lambda f, x: (f(x), f(x, k=-1), f(x[0, 0], k=2)), CUBE)
        for name in ("tril", "triu")
    ),
    moving("diagonal", lambda f, x: (f(x), f(x, 1, 2, 1), f(x, -5)), CUBE),
    moving("diag", lambda f, x: (f(x, 1), f(x[0]), f(x[0], -2), f(x[0], 1))),
    moving("diagflat", lambda f, x: f(x, 1)),
    plain("linalg.diagonal", CUBE),
    record("trace", lambda f, x: (f(x), f(x, 1, 1, 2)), CUBE),
    plain("linalg.trace", CUBE),
    *(
        moving(f"{name}_indices_from", lambda f, x: x[f(x)], arrays((4, 4)), **ALL_STATIC)
        for name in ("diag", "tril", "triu")
    ),
]

JOINING = [
    *(moving(f"atleast_{n}d", lambda f, x: (f(x), f(x[0], x[0, 0]))) for n in (1, 2, 3)),
    moving("broadcast_arrays", lambda f, x, y: f(x[:, None], y, y[0] != 0), PAIR),
    *(
        moving(name, lambda f, x: (f([x, x]), f((x[0], x[1]))))
        for name in ("hstack", "vstack", "dstack", "column_stack")
    ),
    moving(
        "block",
        lambda f, x: (f([[x, x[:, :1]], [x[0], x[0, 0]]]), f([x[0], x[1]])),
        errors=[(lambda f, x: f([[x], x]), ew.ShapeError, "unequal depth")],
    ),
    moving("append", lambda f, x: (f(x, 1), f(x, x[:1], axis=0))),
    moving("unstack", lambda f, x: f(x, axis=-1), static_axes=[(0, 1)]),
    moving(
        "split",
        lambda f, x: (f(x, 2), f(x, [1, 3, 9], axis=-1), f(x, np.array([-1]))),
        errors=[(lambda f, x: f(x, 2, axis=1), ew.ShapeError, "2 equal parts")],
    ),
    moving("array_split", lambda f, x: (f(x, 3, axis=1), f(x, 6))),
    *(moving(f"{axis}split", lambda f, x: f(x, [1]), CUBE) for axis in "hvd"),
    moving(
        "delete",
        lambda f, x: (f(x, 3), f(x, [0, -1], axis=1), f(x, slice(0, None, 2), 0)),
        errors=[(lambda f, x: f(x, 9, 0), ew.BoundsError, "out of bounds")],
        **ALL_STATIC,
    ),
    moving(
        "insert",
        lambda f, x: (
            f(x, 0, 1, axis=1),
            f(x, 1, x[:, 0], 1),
            f(x, [3, 1], x[:2], 0),
            f(x, 2, x[0]),
        ),
        **ALL_STATIC,
    ),
    moving(
        "compress",
        lambda f, x: (f([True, False, True], x, axis=0), x.compress([0, 1, 1])),
    ),
    moving("extract", lambda f, x: f(np.eye(4, 5), x)),
]

REPEATING = [
    moving("tile", lambda f, x: (f(x, 2), f(x, (2, 1, 3)), f(x[0], (x.shape[0], 0)))),
    moving("repeat", lambda f, x: (f(x, 2), f(x, 3, axis=0), f(x[:1], x.shape[0], axis=0))),
    moving(
        "repeat",
        lambda f, x: f(x, np.array([1, 0, 3, 2]), axis=0),
        static_axes=[(0, 0)],
        errors=[
            (lambda f, x: f(x, x.argmax(1), axis=0), ew.TraceError, "searchsorted"),
            (lambda f, x: f(x, [1, 2], axis=0), ew.ShapeError, "2 counts"),
        ],
    ),
    moving("resize", lambda f, x: (f(x, (7, 6)), f(x, 3))),
    moving(
        "roll", lambda f, x: (f(x, 7), f(x, (-1, 2), axis=(0, 1)), f(x, (x != 0).sum() + 2, axis=1))
    ),
    *(moving(name, lambda f, x: f(x)) for name in ("fliplr", "flipud")),
    moving("rot90", lambda f, x: [f(x, k, (2, 0)) for k in range(-1, 3)], CUBE),
    moving("rollaxis", lambda f, x: (f(x, 2), f(x, 0, 3), f(x, 1, -1)), CUBE),
    moving(
        "reshape",
        lambda f, x: (np.reshape(x, (-1, 2), order="F"), x.ravel("F"), x.flatten()),
        errors=[(lambda f, x: np.ravel(x, "K"), ew.DTypeError, "no order 'K'")],
    ),
    moving(
        "lib.stride_tricks.sliding_window_view",
        lambda f, x: (f(x, (2, 3)), f(x, 3, axis=0)),
        errors=[(lambda f, x: f(x, 9, axis=0), ew.ShapeError, "cannot fit")],
    ),
    moving(
        "pad",
        lambda f, x: (
            f(x, 1),
            f(x, (0, 2), constant_values=1),
            f(x, [(1, 0), (2, 3)], constant_values=(1, 0)),
        ),
        errors=[
            (lambda f, x: f(x, -1), ew.ShapeError, "negative width"),
            (lambda f, x: f(x, (1, 2, 3)), ew.ShapeError, "cannot use this pad_width"),
            (lambda f, x: f(x[:0], 1, "edge"), ew.ShapeError, "empty axis"),
            (lambda f, x: f(x, 1, "edge", constant_values=1), ew.TraceError, "no use for fill"),
            (
                lambda f, x: np.pad(x, 1, "reflect", reflect_type="odd"),
                ew.TraceError,
                "reflect_type",
            ),
        ],
    ),
    *(
        moving("pad", lambda f, x, mode=mode: (f(x, ((1, 0), (9, 12)), mode), f(x[:1], 2, mode)))
        for mode in ("edge", "reflect", "symmetric", "wrap")
    ),
    record(
        "pad",
        lambda f, x: [f(x, (1, 2), m) for m in ("maximum", "minimum", "mean", "median")],
        MATRIX,
        REALS,
    ),
    record("pad", lambda f, x: f(x, (2, 4), "linear_ramp", end_values=(1, 8)), MATRIX, REALS),
]

BITS = [
    record("packbits", lambda f, x: (f(x > 99), f(x & 1, axis=1, bitorder="little")), **BYTES),
    record(
        "unpackbits",
        lambda f, x: (f(x), f(x, 0, 13), f(x, 1, -3, "little")),
        when_empty=[
            Difference(
                "`count` pads with zeros, which NumPy leaves unwritten if there is no byte",
                [(0, 0)],
                gives=lambda x: (
                    x.ravel(),
                    np.zeros((13, 11), x.dtype),
                    np.zeros((0, 85), x.dtype),
                ),
            )
        ],
        **BYTES,
    ),
    record(
        "ndarray.view",
        lambda f, x: (x.view(f"u{x.itemsize}"), x.view(np.uint8), x.view(np.int64)),
        arrays((3, 8)),
        ("float32", "int16", "bool", "float64"),
        errors=[(lambda f, x: x[:, :1].view(np.int64), ew.ShapeError, "cannot read")],
        **ROUGH,
    ),
]

RECORDS = MAKING + JOINING + REPEATING + BITS
