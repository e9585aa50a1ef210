"""The library's elementwise functions: at usual points, at the edges of types, and near zeros."""

import numpy as np
from table.like_numpy import (
    INEXACT,
    MATRIX,
    NUMERIC,
    NUMPY_FLOATS,
    PAIR,
    REALS,
    WIDE,
    given,
    plain,
    record,
)
from table.record import COMPLEX, FLOATS, INTEGERS
from table.records_core import arrays, extremes

import edgewise as ew

INSIDE, ABOVE_ONE = arrays((4, 5), low=-0.95, high=0.95), arrays((4, 5), low=1.1)
DOMAINS = {
    **dict.fromkeys(["sinh", "cosh", "atan", "asinh", "exp2", "sinc", "reciprocal"], MATRIX),
    **dict.fromkeys(["tan", "asin", "acos", "atanh"], INSIDE),
    **dict.fromkeys(["acosh", "log2", "log10"], ABOVE_ONE),
}
SMALL = [1e-30, -1e-20, 1e-10, -1e-5, 1e-3, 0.3]
NEAR_ONE = [1 - 2.0**-23, 1 - 2.0**-12, -1 + 2.0**-20]
HARD = {
    "sinh": [*SMALL, 19.9, 20.1, -63, 65, 89.2],
    "cosh": [*SMALL, 19.9, -20.1, 89.2],
    "tan": [*SMALL, 1.5707, 100],
    "asin": SMALL + NEAR_ONE,
    "acos": SMALL + NEAR_ONE,
    "atanh": SMALL + NEAR_ONE,
    "atan": [*SMALL, 1e30],
    "asinh": [*SMALL, 1e9, -2e9, 3e38],
    "acosh": [1 + 2.0**-23, 1.001, 1e9, 2e9, 3e38],
    "log2": [1e-37, 1 - 2.0**-20, 1 + 2.0**-20, 0.7, 1.42, 3e38],
    "log10": [1e-37, 1 - 2.0**-20, 1 + 2.0**-20, 0.3, 3.2, 3e38],
    "cbrt": [*SMALL, -3e38],
}
ON_THE_CUTS = [complex(x, y) for x in (-2, -0.5, 0.5, 2) for y in (0.0, -0.0)]
ON_THE_CUTS += [complex(z.imag, z.real) for z in ON_THE_CUTS]


def relative(name, points):
    """Divides by NumPy's answer, so that a tiny result needs all of its digits too."""

    def call(f, x):
        return f(x) / getattr(np, name)(np.array(points, x.dtype).astype(float))

    def inputs(rng, dtype):
        return (np.array(points, dtype),)

    return record(name, lambda f, x: call(f, x).astype(x.dtype), inputs, WIDE, smooth=False)


def edges(name, count, dtypes=NUMPY_FLOATS, **fields):
    return plain(name, extremes(count), dtypes, smooth=False, **fields)


NOT_COMPLEX = [(lambda f, *xs: f(*(x + 1j for x in xs)), ew.DTypeError, "does not take c")]

RECORDS = [
    *(plain(name, inputs, INEXACT) for name, inputs in DOMAINS.items()),
    *(edges(name, 1) for name in [*DOMAINS, "cbrt"]),
    *(plain(name, MATRIX, ("int8", "int32"), smooth=False) for name in ("asinh", "log2", "sinc")),
    *(relative(name, points) for name, points in HARD.items()),
    *(plain(name, given([*SMALL, 0]), WIDE) for name in ("sinh", "cosh", "asinh", "atanh", "sinc")),
    *(
        plain(f"arc{name}", given(ON_THE_CUTS), COMPLEX, smooth=False)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    ),
    plain("log2", given(2.0 ** np.arange(-126, 128)), WIDE, smooth=False, tolerance=0),
    record(
        "log10",
        lambda f, x: f(x),
        given([float(f"1e{k}") for k in range(-20, 23)]),
        WIDE,
        oracle=lambda x: np.arange(-20, 23)[: len(x)].astype(x.dtype),
        smooth=False,
        tolerance=0,
    ),
    *(plain(name, MATRIX, REALS) for name in ("cbrt", "fabs", "deg2rad", "rad2deg")),
    *(plain(name, MATRIX, WIDE) for name in ("radians", "degrees")),
    *(
        plain(name, PAIR, (*FLOATS, "int16"), errors=NOT_COMPLEX)
        for name in ("hypot", "logaddexp", "logaddexp2", "copysign")
    ),
    plain("hypot", given([3e30, 3e-30, 0, 1e20], [4e30, 4e-30, 0, 1]), WIDE, smooth=False),
    plain("logaddexp", given([1, -800, 800], [1, -801, 3]), WIDE),
    *(edges(name, 2) for name in ("hypot", "logaddexp", "logaddexp2")),
    *(edges(name, 2, tolerance=0) for name in ("copysign", "heaviside", "fmax", "fmin", "fmod")),
    *(plain(name, PAIR, REALS) for name in ("fmax", "fmin", "fmod", "divmod")),
    plain("float_power", arrays((4, 5), (5,), low=1), ("float32", "int16", "complex64")),
    record(
        "nextafter",
        lambda f, a, b: np.where(np.isnan(a + b * 0), 0, f(a, b).view(f"i{a.itemsize}")),
        extremes(2),
        WIDE,
        smooth=False,
    ),
    *(
        edges(name, 1, (*NUMPY_FLOATS, "int16"), tolerance=0)
        for name in ("signbit", "trunc", "isposinf", "isneginf", "frexp", "modf")
    ),
    edges("nan_to_num", 1, (*WIDE, "int16", "complex64")),
    plain("fix", MATRIX, NUMPY_FLOATS),
    *(plain(name, MATRIX, WIDE) for name in ("frexp", "modf")),
    record(
        "nan_to_num", lambda f, x: f(x, nan=1, posinf=2, neginf=-3), extremes(1), WIDE, smooth=False
    ),
    record("ldexp", lambda f, x: f(x, np.array([-3, 0, 2, 5, 9])), MATRIX, REALS),
    record(
        "ldexp",
        lambda f, x: f(x, np.array([200, -200, 9999])),
        given([1e-30, 1e30, 1]),
        WIDE,
        smooth=False,
    ),
    record("angle", lambda f, x: (f(x), f(x, deg=True)), MATRIX, (*COMPLEX, *WIDE, "int16")),
    record("sign", lambda f, x: (f(x), f(x * 0)), MATRIX, COMPLEX, smooth=False),
    plain("reciprocal", arrays((4, 5), low=1), ("int16",), smooth=False),
    *(plain(name, MATRIX, NUMERIC, smooth=False) for name in ("iscomplex", "isreal")),
    *(
        plain(name, arrays((4, 5), (5,), high=40), INTEGERS, smooth=False)
        for name in ("gcd", "lcm")
    ),
    edges("bitwise_count", 1, INTEGERS),
    record(
        "isclose",
        lambda f, a, b: (f(a, b), f(a, b, 0.1, 0.5, equal_nan=True)),
        extremes(2),
        WIDE,
        smooth=False,
    ),
    record("allclose", lambda f, x: (f(x, x + 1e-9), f(x, x + 1)), MATRIX, REALS, smooth=False),
    record(
        "array_equal", lambda f, x: (f(x, x), f(x, x + 1), f(x, x[0])), MATRIX, REALS, smooth=False
    ),
    record(
        "select",
        lambda f, x, y: f([x > 2, x > 0], [x, y], 7),
        PAIR,
        REALS,
        errors=[
            (lambda f, x, y: f([x > 2], [x, y]), ew.ShapeError, "1 conditions and 2 choices"),
        ],
    ),
    record(
        "choose",
        lambda f, x, y: (f((x > 0) * 1, [x, y]), f((x > 0) * 5 - 1, [x, y, 2 * x], mode="wrap")),
        PAIR,
        REALS,
        errors=[(lambda f, x, y: f((x > 0) * 2, [x, y]), ew.BoundsError, "out of range")],
    ),
    record(
        "add",
        lambda f, x, y: (np.add(x, y, dtype=np.float64), np.less(x, 2.5, dtype=bool)),
        PAIR,
        ("float32", "uint8"),
        errors=[
            (lambda f, x, y: np.add(x, y, dtype=np.int32), ew.DTypeError, "cannot give int32"),
            (lambda f, x, y: np.add(x, y, where=x > 0), ew.TraceError, "pass out="),
            (lambda f, x, y: np.add(x, y, casting="no"), ew.TraceError, "casting="),
        ],
    ),
]
