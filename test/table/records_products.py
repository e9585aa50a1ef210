"""Products, norms, convolution and polynomials."""

import numpy as np
from table.like_numpy import CUBE, MATRIX, NUMERIC, PAIR, REALS, USUAL, VECTOR, WIDE, plain, record
from table.records_core import arrays, sample

import edgewise as ew

MODES = ("full", "same", "valid")
SUBSCRIPTS = {
    "ij,jk->ik": [(3, 4), (4, 5)],
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "ba,a": [(3, 4), (4,)],
    "ji": [(3, 4)],
    "ii": [(3, 3)],
    "iji->ij": [(3, 4, 3)],
    "i,j": [(3,), (4,)],
    "...i,...i->...": [(2, 1, 4), (3, 4)],
    "i...,ij": [(3, 2, 4), (3, 5)],
    "ij,ij->j": [(1, 4), (3, 4)],
    "ij, kl, jk, -> li": [(2, 3), (4, 5), (3, 4), ()],
    "ij,ij,ik->": [(2, 3), (2, 3), (2, 4)],
}
UNPAIRED = [(lambda f, x, y: f(x, y[1:]), ew.ShapeError, "cannot pair")]


def einsum(spec, shapes):
    inputs = arrays(*shapes, low=-1, high=1)
    return record("einsum", lambda f, *xs: f(spec, *xs), inputs, USUAL, tolerance=2)


def systems(rng, dtype):
    """Well-conditioned matrices whose largest entries are off the diagonal, and right sides."""
    matrices = sample(rng, dtype, (2, 4, 4), -1, 1) + 12 * np.eye(4, dtype=dtype)[[2, 0, 3, 1]]
    return matrices, sample(rng, dtype, (4, 3))


SOLVABLE = ("float32", "float64", "int16", "complex128")

RECORDS = [
    record(
        "linalg.matrix_power",
        lambda f, a, b: [f(a / 12, n) for n in (-2, 0, 1, 5)],
        systems,
        SOLVABLE,
        errors=[(lambda f, a, b: f(b, 2), ew.ShapeError, "does not take")],
    ),
    record("linalg.multi_dot", lambda f, a, b: f([b.T, a[0], b[:, 0]]), systems, SOLVABLE),
    record(
        "apply_along_axis",
        lambda f, x: (f(np.sum, 0, x), f(lambda v, w, *, k: np.outer(v, v) * w + k, 1, x, 2, k=1)),
        CUBE,
        REALS,
    ),
    *(einsum(*item) for item in SUBSCRIPTS.items()),
    record(
        "einsum",
        lambda f, x, y: (f(x, [0, 1], y, [1]), np.einsum(x, [..., 2], [2, ...], optimize=True)),
        PAIR,
        WIDE,
        errors=[
            (lambda f, x, y: f("ij,i", x, y), ew.ShapeError, "same label"),
            (lambda f, x, y: f("ij,j->k", x, y), ew.ShapeError, "unknown label"),
            (lambda f, x, y: f("i,j", x, y), ew.ShapeError, "does not fit"),
            (lambda f, x, y: f("...j,j->", x, y), ew.ShapeError, "does not fit"),
            (lambda f, x, y: f("ij", x, y), ew.ShapeError, "2 arrays"),
            (lambda f, x, y: f("i1", x), ew.ShapeError, "not a subscript"),
        ],
    ),
    record(
        "dot",
        lambda f, x, y: (f(x, y), f(y, y), f(x, x.T), f(x, y[0]), x.dot(y)),
        PAIR,
        errors=UNPAIRED,
    ),
    plain("dot", arrays((2, 3, 4), (5, 4, 6))),
    *(plain(name, PAIR, errors=UNPAIRED) for name in ("inner", "vecdot", "linalg.vecdot")),
    record("vecdot", lambda f, x: f(x, x[:, 0, None], axis=-2), MATRIX),
    *(plain(name, PAIR) for name in ("outer", "kron")),
    plain("vdot", arrays((4, 5), (5, 4))),
    *(
        [plain("matvec", PAIR), plain("vecmat", arrays((2, 4), (4, 5)))]
        if hasattr(np, "matvec")  # NumPy 2.2 added them.
        else []
    ),
    record(
        "tensordot",
        lambda f, x, y: (f(x, y), f(x, y, axes=0), f(x, y, axes=([2, 1], [1, -2]))),
        arrays((2, 3, 4), (3, 4)),
        errors=[(lambda f, x, y: f(x, y, axes=1), ew.ShapeError, "cannot pair")],
    ),
    record(
        "cross",
        lambda f, x, y: (f(x, y), f(x.T, x.T[::-1], axis=0)),
        arrays((4, 3), (3,)),
        NUMERIC,
        errors=[(lambda f, x, y: f(x.T, y), ew.ShapeError, "3 components")],
    ),
    record(
        "linalg.norm",
        lambda f, x: (
            [f(x), f(x, axis=(0, 2), keepdims=True)]
            + [f(x, order, -1) for order in (None, 0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)]
            + [f(x, order, (2, 1)) for order in ("fro", 1, -1, np.inf, -np.inf)]
        ),
        CUBE,
        NUMERIC,
        errors=[
            (lambda f, x: f(x, 1), ew.ShapeError, "on 3 axes"),
            (lambda f, x: f(x[0], "nuc"), ew.TraceError, "singular values"),
        ],
    ),
    record("linalg.norm", lambda f, x: f(x * 200), VECTOR, ("float16",)),
    record("linalg.vector_norm", lambda f, x: (f(x, ord=1), f(x, axis=(0, 1))), CUBE, NUMERIC),
    record("linalg.matrix_norm", lambda f, x: (f(x), f(x, ord=1, keepdims=True)), CUBE, NUMERIC),
    *(
        record(
            name,
            lambda f, a, v: [f(*pair, mode) for mode in MODES for pair in ((a, v), (v, a))],
            arrays(*shapes, low=-1, high=1),
            types,
            errors=[(lambda f, a, v: f(a[:0], v), ew.ShapeError, "nothing to convolve")],
        )
        for name in ("convolve", "correlate")
        for shapes, types in [([(9,), (4,)], USUAL), ([(50,), (35,)], WIDE)]
    ),
    record("polyval", lambda f, x, p: (f(p, x), f([1, 0, 2], x)), PAIR, REALS),
    record("vander", lambda f, x: (f(x), f(x, 3, increasing=True)), VECTOR, ("float64", "int16")),
]
