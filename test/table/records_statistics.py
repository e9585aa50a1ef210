"""Reductions, running totals, order statistics and counts."""

from functools import partial

import numpy as np
from table.like_numpy import (
    CUBE,
    MATRIX,
    NUMERIC,
    NUMPY_FLOATS,
    PAIR,
    REALS,
    USUAL,
    VECTOR,
    WIDE,
    given,
    plain,
    record,
    with_holes,
    with_nan,
)
from table.record import Difference
from table.records_core import arrays, sample

import edgewise as ew

ROUGH = {"smooth": False}
LONG, ZEROS = arrays((2, 700), low=-1, high=1), given([[2, 0, 3, 5], [0, 0, 1, 2], [1, 2, 3, 4]])
NO_AXIS = [(lambda f, x, *_: f(x, axis=5), ew.ShapeError, "no axis 5")]
METHODS = "lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation"
METHODS += " interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"


def over_axes(f, x):
    return f(x), f(x, axis=-1), f(x, axis=(0, -1), keepdims=True)


def along_axes(f, x):
    return f(x), f(x, axis=0), f(x, axis=-1)


def labels(rng, dtype):
    return rng.integers(0, 6, 20), sample(rng, dtype, (20,))


def sorted_and_keys(count):
    def inputs(rng, dtype):
        table = np.sort(sample(rng, dtype, (count,)))
        keys = np.concatenate([table[::3], sample(rng, dtype, (8,), low=-4, high=4)])
        if dtype.kind == "f":
            table[-1] = keys[0] = np.nan
        return table, keys

    return inputs


def samples_and_points(rng, dtype):
    return (
        sample(rng, dtype, (3, 4), -5, 5),
        np.arange(-3, 4).astype(dtype),
        sample(rng, dtype, (7,)),
    )


def two_rows(y):
    """One variable alone has a covariance without axes, and no rank can depend on a named size."""
    return np.stack([y, y * y])


def like_the_mean(reason, *axes):
    return [Difference(reason, [(0, axis) for axis in axes], gives=partial(over_axes, np.mean))]


def quantile_of_nothing(f, x, q, axis=None, *, keepdims=False, **options):
    """NaN, in the type and with the axes that `f` has on other input."""
    shape = np.shape(q) + x.sum(axis, keepdims=keepdims).shape
    dtype = f(np.ones(1, x.dtype), q, **options).dtype
    if dtype.kind != "f" and 0 not in shape:
        raise ValueError(f"{dtype} has no NaN")
    return np.full(shape, np.nan).astype(dtype)


def quantiles(name, call, inputs, dtypes, empty_axes, **fields):
    if not name.startswith("nan"):
        return record(name, call, inputs, dtypes, **fields)
    reason = "the result keeps the axes of q, which NumPy drops for an empty array"
    gives = partial(call, partial(quantile_of_nothing, getattr(np, name)))
    difference = Difference(reason, [(0, axis) for axis in empty_axes], gives=gives)
    return record(name, call, inputs, dtypes, when_empty=[difference], **fields)


def kth_is_checked(axis):
    reason = "kth must be in range, which NumPy does not check in an empty array"
    return [Difference(reason, [(0, axis)], raises=ew.BoundsError)]


def histograms_of_no_points(x):
    counts, *edges = np.histogram2d(*x, 3)
    in_range = np.histogram2d(*x, (2, 4), [[-2, 2], [0, 3]])
    return counts, [each.astype(x.dtype) for each in edges], in_range


REDUCTIONS = [
    *(record(name, over_axes, CUBE, errors=NO_AXIS) for name in ("var", "std")),
    record("prod", over_axes, arrays((2, 3, 4), low=-2, high=2), errors=NO_AXIS),
    record("prod", over_axes, ZEROS, WIDE),
    record("prod", lambda f, x: f(x[:, :0], axis=1), MATRIX, REALS),
    record("count_nonzero", lambda f, x: (f(x, axis=0), f(x, keepdims=True)), ZEROS, **ROUGH),
    record("ptp", over_axes, CUBE, REALS),
    *(
        record(name, lambda f, x: f(x, axis=1, where=x > 0, initial=2), MATRIX, REALS)
        for name in ("sum", "prod", "max", "min")
    ),
    *(
        record(name, lambda f, x: f(x, axis=1, where=np.arange(5) != 2), MATRIX, REALS, smooth=real)
        for names, real in [(("mean", "var", "std"), True), (("all", "any"), False)]
        for name in names
    ),
    record(
        "var",
        lambda f, x: (f(x, ddof=1), f(x, axis=0, correction=1.5), f(x, dtype=np.float64)),
        MATRIX,
        REALS,
        errors=[(lambda f, x: f(x, ddof=1, correction=1), ew.TraceError, "ddof and correction")],
    ),
    record("std", lambda f, x: f(x + 1e4), given([1, 2, 3, 6]), WIDE),
    *(
        record(f"nan{name}", call, inputs, NUMPY_FLOATS, smooth=inputs is MATRIX)
        for name in ("sum", "prod", "mean", "var", "std", "max", "min", "median")
        for call, inputs in [(with_holes(over_axes), MATRIX), (over_axes, with_nan)]
    ),
    record(
        "average",
        over_axes,
        CUBE,
        when_empty=like_the_mean("NumPy divides by the size of an empty result", 0, 1),
    ),
    record(
        "average",
        lambda f, x, w: (
            f(x, 1, w, returned=True),
            f(x, weights=x + 1),
            f(x.T, 0, w, keepdims=True),
        ),
        arrays((4, 5), (5,), low=1),
        REALS,
        errors=[
            (lambda f, x, w: f(x, 1, w * 0), ew.NumericsError, "sum to 0"),
            (lambda f, x, w: f(x, 0, w), ew.ShapeError, "cannot weigh"),
        ],
    ),
    record(
        "cov",
        lambda f, x, y: (f(x), f(y), f(x, two_rows(y), bias=True), f(x, rowvar=False)),
        PAIR,
        NUMERIC[:3],
        when_empty=[
            Difference(
                "y's variables count, which NumPy forgets if x has none",
                [(0, 0)],
                gives=lambda x, y: (
                    np.cov(x),
                    np.cov(y),
                    np.cov(two_rows(y), bias=True),
                    np.cov(x.T),
                ),
            )
        ],
    ),
    record("cov", lambda f, x, y: f(x, fweights=np.arange(5), aweights=y * y), PAIR, WIDE),
    record(
        "corrcoef", lambda f, x, y: (f(x), f(y, y * y)), PAIR, (*WIDE, "complex128"), tolerance=10
    ),
]

RUNNING = [
    record("cumsum", along_axes, CUBE, errors=NO_AXIS),
    record("cumsum", along_axes, LONG, ("float64", "int8", "bfloat16", "float32"), tolerance=3),
    record("cumsum", lambda f, x: f(x > 2, axis=1, dtype=bool), MATRIX, WIDE, **ROUGH),
    record("cumprod", along_axes, arrays((3, 7), low=-2, high=2)),
    record("cumprod", along_axes, ZEROS, WIDE),
    *(record(name, with_holes(along_axes), MATRIX, WIDE) for name in ("nancumsum", "nancumprod")),
    *(
        record(
            name,
            lambda f, x: (f(x[0]), f(x, axis=-2, include_initial=True)),
            MATRIX,
            errors=[(lambda f, x: f(x), ew.ShapeError, "needs an axis")],
        )
        for name in ("cumulative_sum", "cumulative_prod")
    ),
    record(
        "diff",
        lambda f, x: (f(x), f(x, n=2, axis=0), f(x, n=6), f(x, prepend=x[0, 0], append=x)),
        MATRIX,
        errors=[(lambda f, x: f(x, n=-1), ew.ShapeError, "-1 differences")],
    ),
    record("ediff1d", lambda f, x: (f(x), f(x, to_begin=x[0], to_end=x[1, 1])), MATRIX, NUMERIC),
    record(
        "trapezoid", lambda f, x, t: (f(x), f(x, t), f(x, dx=0.5, axis=0), f(x, x)), PAIR, NUMERIC
    ),
    record(
        "gradient",
        lambda f, x: (
            f(x),
            f(x, 0.5, axis=1, edge_order=2),
            f(x, 2, np.arange(5) ** 2, edge_order=2),
        ),
        MATRIX,
        NUMERIC,
        errors=[(lambda f, x: f(x[:1]), ew.ShapeError, "2 samples")],
    ),
    record("unwrap", lambda f, x: (f(x * 3), f(x, axis=0, period=4)), MATRIX, (*WIDE, "int16")),
]

UFUNC_METHODS = [
    *(
        record(f"{name}.reduce", over_axes, CUBE, REALS)
        for name in (
            "add",
            "maximum",
            "minimum",
            "fmax",
            "fmin",
            "hypot",
            "logaddexp",
            "logaddexp2",
        )
    ),
    record("multiply.reduce", lambda f, x: f(x, 1, initial=2, where=x > 0), MATRIX, REALS),
    record("logaddexp.reduce", lambda f, x: f(x, 1, initial=2, where=x > 0), MATRIX, WIDE),
    *(
        record(f"{kind}_{name}.{method}", call, CUBE, ("uint8", "bool", "int32"), **ROUGH)
        for kind in ("logical", "bitwise")
        for name in ("and", "or", "xor")
        for method, call in {"reduce": over_axes, "accumulate": along_axes}.items()
    ),
    record(
        "subtract.reduce",
        along_axes,
        MATRIX,
        REALS,
        errors=[(lambda f, x: f(x, axis=None), ew.ShapeError, "depends on the order")],
    ),
    *(
        record(f"{name}.accumulate", along_axes, arrays((3, 20), low=-1, high=1), REALS)
        for name in ("add", "multiply", "maximum", "minimum", "fmax", "logaddexp", "subtract")
    ),
    record("maximum.accumulate", with_holes(along_axes), MATRIX, WIDE, **ROUGH),
    *(plain(f"{name}.outer", PAIR, REALS) for name in ("add", "subtract", "multiply")),
    plain("equal.outer", PAIR, REALS, smooth=False),
    *(
        record(
            f"{name}.reduceat",
            lambda f, x: (f(x, [1, 1, 3]), f(x, [0, 2, 4], axis=1)),
            MATRIX,
            REALS,
            errors=[(lambda f, x: f(x, [2, 1]), ew.BoundsError, "falling")],
        )
        for name in ("add", "maximum", "minimum")
    ),
]

ORDER = [
    record(
        "median",
        over_axes,
        CUBE,
        REALS,
        errors=NO_AXIS,
        when_empty=like_the_mean("NumPy cannot merge axes beside an empty one", 1),
    ),
    record("median", along_axes, given([[1, np.nan, 2], [np.inf, 3, np.inf]]), WIDE, **ROUGH),
    quantiles(
        "quantile",
        lambda f, x: (
            f(x, 0.3),
            f(x, [0, 0.55, 1], 1),
            f(x, np.float32(0.5), (0, 2), keepdims=True),
        ),
        CUBE,
        REALS,
        empty_axes=(0, 1, 2),
        errors=[
            (lambda f, x: f(x, 1.5), ew.BoundsError, "q out of range"),
            (lambda f, x: f(x, x.max() + 9), ew.BoundsError, "q out of range"),
            (lambda f, x: f(x, 0.5, weights=x), ew.ShapeError, "takes no weights"),
        ],
    ),
    quantiles(
        "quantile",
        lambda f, x: [f(x, np.arange(17) / 16, 0, method=method) for method in METHODS.split()],
        MATRIX,
        ("float64", "int16"),
        empty_axes=[0],
    ),
    # An integer has no NaN to stand for the quantile of nothing.
    record("quantile", lambda f, x: f(x, 0.5, method="lower"), VECTOR, ("int16",), **ROUGH),
    quantiles(
        "percentile",
        lambda f, x: (f(x, 99), f(x, [25, 75], axis=0)),
        MATRIX,
        REALS,
        empty_axes=(0, 1),
    ),
    quantiles("percentile", lambda f, x, q: f(x, abs(q) * 30, axis=0), PAIR, WIDE, empty_axes=[0]),
    quantiles(
        "nanquantile",
        lambda f, x: f(x, [0.1, 0.9], axis=1),
        with_nan,
        ("float64",),
        empty_axes=(0, 1),
        **ROUGH,
    ),
    record("nanpercentile", with_holes(lambda f, x: (f(x, 30), f(x, 80, 0))), MATRIX, WIDE),
    record(
        "partition",
        lambda f, x: (f(x, 2)[:, 2], np.sort(f(x, 1, axis=0)[:1], axis=0)),
        MATRIX,
        REALS,
        errors=[(lambda f, x: f(x, 5), ew.BoundsError, "index 5")],
        when_empty=kth_is_checked(0),
    ),
    record(
        "argpartition",
        lambda f, x: np.sort(f(x, -2)[:, -2:]),
        MATRIX,
        WIDE,
        when_empty=kth_is_checked(1),
        **ROUGH,
    ),
    record(
        "lexsort",
        lambda f, x: (f((x[0], x[1] > 0)), f((x, x > 0, x > 2), 0)),
        MATRIX,
        REALS,
        **ROUGH,
    ),
    *(
        record(
            "searchsorted",
            lambda f, x, v: (f(x, v), f(x, v, side="right"), f(x, 1)),
            sorted_and_keys(count),
            REALS,
            errors=[(lambda f, x, v: f(x[None], v), ew.ShapeError, "rank 1")],
            **ROUGH,
        )
        for count in (5, 37)
    ),
    record("searchsorted", lambda f, x: f(x, x, sorter=np.argsort(x)), VECTOR, WIDE, **ROUGH),
    record(
        "digitize",
        lambda f, x: (f(x, [-1, 0, 2]), f(x, [2, 1, -1], right=True), f(x, np.sort(x[0]))),
        MATRIX,
        REALS,
        errors=[(lambda f, x: f(x, [0, 2, 1]), ew.NumericsError, "neither rise nor fall")],
        **ROUGH,
    ),
    record(
        "isin",
        lambda f, x: (f(x, x[0]), f(x[1:], x[:3], invert=True), f(x, 2)),
        arrays((4, 9)),
        USUAL,
        **ROUGH,
    ),
    record(
        "interp",
        lambda f, x, xp, fp: (f(x, xp, fp), f(x, xp, fp, -9, 9), f(x, xp, fp, period=7.5)),
        samples_and_points,
        (*WIDE, "int16"),
        errors=[(lambda f, x, xp, fp: f(x, xp, fp[1:]), ew.ShapeError, "cannot pair")],
    ),
]

COUNTS = [
    record(
        "bincount",
        lambda f, x, w: (f(x, minlength=8), f(x, w, 6)),
        labels,
        WIDE,
        errors=[
            (lambda f, x, w: f(x), ew.TraceError, r"minlength=n"),
            (lambda f, x, w: f(x, minlength=2), ew.BoundsError, "in 2 bins"),
            (lambda f, x, w: f(x - 9, minlength=9), ew.BoundsError, "cannot count -"),
            (lambda f, x, w: f(w, minlength=9), ew.DTypeError, "does not take f"),
        ],
        when_empty=[
            Difference(
                "sums of weights are floats at every size, where NumPy's of none are integers",
                [(0, 0)],
                gives=lambda x, w: (np.zeros(8, np.int64), np.zeros(6)),
            )
        ],
    ),
    record(
        "histogram",
        lambda f, x: (
            f(x, 4),
            f(x, 20, (-2, 2)),
            f(x, [-1, 0, 2, 3], density=True),
            f(x, 3, (0, 3), weights=x * 2.0),
        ),
        arrays((6, 7)),
        (*WIDE, "int16"),
        errors=[
            (lambda f, x: f(x, "auto"), ew.TraceError, "depends on the data"),
            (lambda f, x: f(x * np.nan), ew.NumericsError, "not finite"),
        ],
    ),
    record("histogram_bin_edges", lambda f, x: (f(x), f(x * 0, 2)), MATRIX, WIDE),
    record(
        "histogram2d",
        lambda f, x: (f(x[0], x[1], 3), f(x[0], x[1], (2, 4), [[-2, 2], [0, 3]])),
        arrays((2, 30)),
        WIDE,
        when_empty=[
            Difference(
                "edges have the points' type at every size, where NumPy's of none are float64",
                [(0, 1)],
                gives=histograms_of_no_points,
            )
        ],
    ),
    record(
        "histogramdd",
        lambda f, x: f(x, (2, 3), density=True),
        arrays((30, 2)),
        ("float64",),
        static_axes=[(0, 1)],
    ),
]

RECORDS = REDUCTIONS + RUNNING + UFUNC_METHODS + ORDER + COUNTS
