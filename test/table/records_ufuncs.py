"""The methods of every binary ufunc. Those that people use most have more in records_statistics."""

import numpy as np
from table.like_numpy import given, record

import edgewise as ew

ROWS = [[-3, 2, 1], [2, -1, 3], [1, 3, -2], [2, 1, 1]]
SIGNED, POSITIVE = given(ROWS), given(np.abs(ROWS))
TRUTHS = given([[1, 0, 1], [0, 0, 1], [1, 1, 0], [0, 1, 1]])
FLOAT, INTEGER = ("float32",), ("int32",)

COMPARISONS = "equal not_equal less less_equal greater greater_equal"
FAMILIES = [
    ("add subtract multiply maximum minimum floor_divide remainder fmod", SIGNED, FLOAT + INTEGER),
    ("divide arctan2 copysign nextafter heaviside fmax fmin hypot", SIGNED, FLOAT),
    ("logaddexp logaddexp2", SIGNED, FLOAT),
    ("power float_power", POSITIVE, FLOAT + INTEGER),
    ("gcd lcm bitwise_and bitwise_or bitwise_xor", SIGNED, INTEGER),
    ("left_shift right_shift", POSITIVE, INTEGER),
    (f"{COMPARISONS} logical_and logical_or logical_xor", TRUTHS, ("bool",)),
]
CALLS = {
    "reduce": lambda f, x: (f(x), f(x[:1])),
    "accumulate": lambda f, x: f(x, 1),
    "outer": lambda f, x: f(x[0], x[:, 1]),
}


def at(f, x):
    """Position 0 is hit twice."""
    y = x[0].copy()
    f(y, np.array([0, -1, 0]), *[x[1]][: f.__self__.nin - 1])
    return y


def at_with_wider_values(f, x):
    y = x[0].copy()
    f(y, np.array([0, 1]), np.array([257, -255]))
    return y


RECORDS = [
    *(
        record(f"{name}.{method}", call, inputs, dtypes, smooth=False, static_axes=[(0, 0)])
        for names, inputs, dtypes in FAMILIES
        for name in names.split()
        for method, call in CALLS.items()
    ),
    record("ldexp.outer", lambda f, x: f(x[0], np.array([-1, 2])), SIGNED, FLOAT, smooth=False),
    record(
        "less.reduce",
        lambda f, x: f(x > 0),
        SIGNED,
        FLOAT,
        smooth=False,
        errors=[(lambda f, x: f(x), ew.DTypeError, "cannot feed its bools back")],
    ),
    *(
        record(f"{name}.at", at, SIGNED, FLOAT + INTEGER, smooth=False, static_axes=[(0, 1)])
        for name in ("add", "subtract", "minimum", "maximum", "multiply", "negative")
    ),
    *(
        record(f"{name}.at", at_with_wider_values, POSITIVE, ("uint8",), smooth=False)
        for name in ("add", "minimum", "maximum")
    ),
]
