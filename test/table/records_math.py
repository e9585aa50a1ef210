"""ew.math, against NumPy and SciPy."""

import functools
from functools import partial

import numpy as np
from scipy import special, stats
from table.record import Difference, Record
from table.records_core import arrays, first, sample, widely

import edgewise as ew

tf = ew.math
FLOATS = ("float32", "float64", "bfloat16")
INEXACT = (*FLOATS, "complex64")
REALS = (*FLOATS, "int16")
NUMBERS = (*REALS, "complex64")

ONE, TWO = arrays((4, 5)), arrays((4, 5), (5,))
POSITIVE, UNIT = arrays((4, 5), low=0.2, high=9), arrays((4, 5), low=0.05, high=0.95)
RECORDS = []


def add(name, oracle, inputs=ONE, dtypes=FLOATS, call=None, *, smooth=True, errors=(), **fields):
    """`call(f, *inputs)` is traced with the named function, by default as `f(*inputs)`."""
    function = functools.reduce(getattr, name.split("."), tf)

    def in_double_precision(*xs):
        dtype = xs[0].dtype
        if dtype != np.float32:
            return widely(oracle)(*xs)
        found = oracle(*(x.astype(float) if x.dtype == dtype else x for x in xs))
        parts = map(np.asarray, found if isinstance(found, tuple) else [found])
        return [y.astype(dtype) if y.dtype == np.float64 else y for y in parts]

    RECORDS.append(
        Record(
            f"math.{name}",
            partial(call or (lambda f, *xs: f(*xs)), function),
            inputs,
            in_double_precision,
            dtypes,
            differentiable=smooth,
            errors=[(partial(bad, function), *rest) for bad, *rest in errors],
            **fields,
        )
    )


def with_options(*args, **kwargs):
    return lambda f, *xs: f(*xs, *args, **kwargs)


# Elementwise

for name in ["abs", "negative", "square", "conj", "real", "imag"]:
    add(name, getattr(np, name), dtypes=NUMBERS)
for name in ["exp", "expm1", "sin", "cos", "tanh", "sinh", "cosh", "atan", "asinh", "angle"]:
    add(name, getattr(np, name), dtypes=INEXACT)
for name in ["sqrt", "log", "log1p", "reciprocal", "tan", "asin", "acos", "atanh"]:
    add(name, getattr(np, name), UNIT, INEXACT)
for name in ["sign", "ceil", "floor", "round", "rint"]:
    add(name, getattr(np, name), smooth=False)
for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
    add(name, getattr(np, name), TWO, REALS)
for name in ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]:
    add(name, getattr(np, name), TWO, ("int16", "float32"), smooth=False)
for name in ["logical_and", "logical_or", "logical_xor"]:
    add(name, getattr(np, name), TWO, ("bool",), smooth=False)


def with_edges(rng, dtype):
    """Every pair of some values, of which one is 0."""
    return [x.astype(dtype) for x in np.meshgrid(*[[0, 0.5, 2, np.inf, -np.inf, np.nan]] * 2)]


for name in ["finite", "inf", "nan"]:
    add(f"is_{name}", getattr(np, f"is{name}"), lambda *a: with_edges(*a)[:1], smooth=False)
for name, oracle in {
    "divide_no_nan": lambda x, y: np.where(y == 0, 0, x / y),
    "multiply_no_nan": lambda x, y: np.where(y == 0, 0, x * y),
    "xdivy": lambda x, y: np.where(x == 0, 0, x / y),
    "xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
    "xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
}.items():
    add(name, oracle, arrays((4, 5), (5,), low=0.2), INEXACT)
    add(name, oracle, with_edges, smooth=False)

add(
    "reciprocal_no_nan",
    lambda x: np.where(x == 0, 0, 1 / x),
    lambda *a: with_edges(*a)[:1],
    smooth=False,
)
add("logical_not", np.logical_not, dtypes=("bool",), smooth=False)
add("acosh", np.acosh, arrays((4, 5), low=1.1), INEXACT)
add("rsqrt", lambda x: 1 / np.sqrt(x), POSITIVE, INEXACT)
add("truediv", np.divide, TWO, NUMBERS)
add("floordiv", np.floor_divide, TWO, ("int16", "float64"), smooth=False)
add("floormod", np.mod, TWO, REALS)
add("mod", np.mod, TWO, REALS)
add("pow", np.power, arrays((4, 5), (5,), low=0.2))
add("atan2", np.arctan2, TWO, call=lambda f, a, b: f(y=a, x=b, name="angle"))
RECORDS.append(Record("math.nextafter", tf.nextafter, TWO, np.nextafter, tolerance=0))
add("squared_difference", lambda x, y: np.conj(x - y) * (x - y), TWO, NUMBERS)
WIDE = arrays((4, 5), low=-120, high=120)
for inputs in (ONE, WIDE):
    add("sigmoid", special.expit, inputs)
    add("log_sigmoid", special.log_expit, inputs)
    add("softplus", lambda x: np.logaddexp(0, x), inputs)
add("softsign", lambda x: x / (1 + abs(x)))
add(
    "scalar_mul",
    np.multiply,
    arrays((), (4, 5)),
    NUMBERS,
    errors=[(lambda f, a, x: f(x, x), ew.ShapeError, "needs a scalar")],
)
for name in ["add_n", "accumulate_n"]:
    add(
        name,
        lambda x, y: x + y + x,
        arrays((4, 5), (4, 5)),
        NUMBERS,
        lambda f, x, y: f([x, y, x]),
        errors=[
            (lambda f, x, y: f([x, y[0]]), ew.ShapeError, "equal shapes"),
            (lambda f, x, y: f([]), ew.ShapeError, "no arrays"),
        ],
    )
add("polyval", lambda x, c: 2 * x * x + c * x - 1, TWO, NUMBERS, lambda f, x, c: f([2, c, -1], x))

# Special functions. test/api/math has their whole range.

NOT_COMPLEX = [(lambda f, x: f(x * 1j), ew.DTypeError, "does not take c")]
for name, oracle, inputs in [
    ("erf", special.erf, ONE),
    ("erfc", special.erfc, ONE),
    ("erfinv", special.erfinv, UNIT),
    ("erfcinv", special.erfcinv, UNIT),
    ("ndtri", special.ndtri, UNIT),
    ("lgamma", special.gammaln, arrays((4, 5), low=-1, high=15)),
    ("digamma", special.psi, POSITIVE),
    ("lbeta", lambda x: special.gammaln(x).sum(-1) - special.gammaln(x.sum(-1)), UNIT),
    *(
        (f"bessel_{kind}", getattr(special, kind), arrays((4, 5), low=-12, high=12))
        for kind in ["i0", "i0e", "i1", "i1e"]
    ),
    *(
        (f"special.bessel_{kind}", getattr(special, kind), POSITIVE)
        for kind in ["j0", "j1", "k0", "k0e", "k1", "k1e", "y0", "y1"]
    ),
    ("special.dawsn", special.dawsn, POSITIVE),
    ("special.expint", special.expi, POSITIVE),
    ("special.fresnel_sin", lambda x: special.fresnel(x)[0], ONE),
    ("special.fresnel_cos", lambda x: special.fresnel(x)[1], ONE),
    ("special.spence", special.spence, POSITIVE),
]:
    add(name, oracle, inputs, errors=NOT_COMPLEX)

SHAPE_AND_X = arrays((4, 5), (5,), low=0.2, high=6)
add("igamma", special.gammainc, SHAPE_AND_X)
add("igammac", special.gammaincc, SHAPE_AND_X)
for name, oracle, inputs in [
    ("betainc", special.betainc, lambda *args: (*SHAPE_AND_X(*args), *UNIT(*args))),
    ("zeta", special.zeta, arrays((4, 5), (5,), low=1.2, high=6)),
    (
        "polygamma",
        special.polygamma,
        lambda *args: (np.arange(5).astype(args[1]), *POSITIVE(*args)),
    ),
]:
    add(name, oracle, inputs, smooth=False)
add("betainc", partial(special.betainc, 1.5, 4), UNIT, call=lambda f, x: f(1.5, 4, x))
add("zeta", partial(special.zeta, 2.5), POSITIVE, call=lambda f, q: f(2.5, q))
add("polygamma", partial(special.polygamma, 2), POSITIVE, call=lambda f, x: f(2, x))
add(
    "sobol_sample",
    lambda x: stats.qmc.Sobol(6, scramble=False).random(16)[4 : 4 + len(x)].astype(x.dtype),
    dtypes=FLOATS[:2],
    call=lambda f, x: f(6, x.shape[0], 3, x.dtype),
    smooth=False,
    tolerance=0,
    errors=[
        (lambda f, x: f(21201, 2), ew.BoundsError, "a dim of 21201"),
        (lambda f, x: f(2, -1), ew.ShapeError, "sobol_sample"),
        (lambda f, x: f(2, 2, dtype="float16"), ew.DTypeError, "cannot give float16"),
        (lambda f, x: f(2, 2, -1), ew.BoundsError, "skip >= 0"),
        (lambda f, x: f(2, x.shape[0], (x < 99).sum() + 2**31 - 25), ew.BoundsError, "skip >= 0"),
    ],
)

# Reductions

CUBE = arrays((2, 3, 4))
for name, oracle, dtypes in [
    ("all", np.all, ("bool",)),
    ("any", np.any, ("bool",)),
    ("max", np.max, REALS),
    ("min", np.min, REALS),
    ("sum", lambda x, **k: np.sum(x, dtype=x.dtype, **k), NUMBERS),
    ("prod", lambda x, **k: np.prod(x, dtype=x.dtype, **k), NUMBERS),
    ("mean", lambda x, **k: np.mean(x, **k).astype(x.dtype), NUMBERS),
    ("variance", np.var, INEXACT),
    ("std", np.std, INEXACT),
    ("logsumexp", partial(np.logaddexp.reduce, axis=None), FLOATS),
    ("euclidean_norm", lambda x, **k: np.sqrt(np.sum(abs(x) ** 2, **k)).astype(x.dtype), NUMBERS),
]:
    add(
        f"reduce_{name}",
        lambda x, f=oracle: (f(x[0]), f(x, axis=(0, -1), keepdims=True)),
        CUBE,
        dtypes,
        lambda f, x: (f(x[0]), f(x, [0, -1], True)),
        smooth="float64" in dtypes,
        static_axes=[(0, 0)],
        errors=[(lambda f, x: f(x, 3), ew.ShapeError, "no axis 3")],
    )


def extreme_logits(rng, dtype):
    rows = [[1000, 1000, -1000], [-np.inf] * 3, [np.inf, 0, np.inf], [-np.inf, 0, np.nan]]
    return (np.array(rows, dtype),)


add(
    "reduce_logsumexp",
    partial(np.logaddexp.reduce, axis=1),
    extreme_logits,
    call=with_options(1),
    smooth=False,
)
add(
    "count_nonzero",
    lambda x: np.count_nonzero(x, 0).astype("int32"),
    dtypes=("int16", "bool", "float32"),
    call=with_options(0, dtype="int32"),
    smooth=False,
)
add("zero_fraction", lambda x: np.float32(np.mean(x == 0)), dtypes=("int16", "bool"), smooth=False)
add(
    "l2_normalize",
    lambda x: x / np.sqrt(np.maximum((abs(x) ** 2).sum(1, keepdims=True), 14)),
    dtypes=INEXACT,
    call=with_options(1, 14),
)


def no_logits(axis):
    reason = "no logits give no probabilities, where SciPy fails to find the largest"
    return [Difference(reason, [(0, axis)], gives=np.copy)]


add("softmax", partial(special.softmax, axis=-1), when_empty=no_logits(1))
add(
    "log_softmax",
    partial(special.log_softmax, axis=0),
    call=with_options(0),
    when_empty=no_logits(0),
)


def running(ufunc, identity, x):
    def totals(x):
        return ufunc.accumulate(x, 1, x.dtype)

    def exclusive(x):
        return np.insert(totals(x), 0, identity, 1)[:, :-1]

    return totals(x.T).T, exclusive(x), totals(x[:, ::-1])[:, ::-1], exclusive(x[:, ::-1])[:, ::-1]


def every_way(f, x):
    return f(x), f(x, 1, exclusive=True), f(x, -1, reverse=True), f(x, 1, True, True)


add("cumsum", partial(running, np.add, 0), ONE, NUMBERS, every_way)
add("cumprod", partial(running, np.multiply, 1), ONE, NUMBERS, every_way)
add("cumulative_logsumexp", partial(running, np.logaddexp, -np.inf), call=every_way)
add(
    "cumulative_logsumexp",
    partial(running, np.logaddexp, -np.inf),
    extreme_logits,
    call=every_way,
    smooth=False,
)

# Ordering

for name, find in [("argmax", np.argmax), ("argmin", np.argmin)]:
    add(
        name,
        lambda x, f=find: (f(x, 0), f(x, 1).astype("int32")),
        dtypes=REALS,
        call=lambda f, x: (f(x), f(x, 1, "int32")),
        smooth=False,
    )


def first_two(sign, x):
    order = first(2, np.argsort(sign * x, kind="stable"))
    return np.take_along_axis(x, order, 1), order.astype("int32")


for name, sign in [("top_k", -1), ("approx_max_k", -1), ("approx_min_k", 1)]:
    errors = [(with_options(6), ew.ShapeError, "cannot take 6")]
    add(name, partial(first_two, sign), ONE, REALS, with_options(2), errors=errors)


def scores(rng, dtype):
    rows = [[1, 2, 3], [1, 2, 3], [5, 5, 5], [np.nan, 1, 0], [np.nan, 1, 2], [np.inf, 0, 0]]
    return np.array(rows, dtype), np.array([0, 1, 2, 0, 1, 0])


def in_top_two(x, targets):
    own = x[np.arange(len(x)), targets]
    above = (x > own[:, None]) | np.isnan(x)
    return np.isfinite(own) & (above.sum(1) < 2)


add(
    "in_top_k",
    in_top_two,
    scores,
    call=lambda f, x, t: f(t, x, 2),
    smooth=False,
    errors=[(lambda f, x, t: f(t + 1, x, 2), ew.BoundsError, "index 3")],
)
for name, holds in [("is_non_decreasing", np.less_equal), ("is_strictly_increasing", np.less)]:
    add(
        name,
        lambda *xs, holds=holds: tuple(holds(x.ravel()[:-1], x.ravel()[1:]).all() for x in xs),
        lambda rng, dtype: [np.array(x, dtype) for x in ([[1, 2], [2, 3]], [1, 2, 4], [2, 1], [7])],
        REALS,
        lambda f, *xs: tuple(map(f, xs)),
        smooth=False,
    )
add(
    "invert_permutation",
    lambda x: np.argsort(x).astype(x.dtype),
    lambda rng, dtype: (rng.permutation(7).astype(dtype),),
    ("int32", "int64"),
    smooth=False,
    errors=[
        (lambda f, x: f(x + 1), ew.BoundsError, "index 7"),
        (lambda f, x: f(x // 2), ew.BoundsError, "twice"),
    ],
)

# Segments and counting

SORTED, UNSORTED = np.array([0, 0, 0, 1, 3, 3]), np.array([[3, 0, -1], [0, 1, 0]])


def by_segment(reduce, empty, count, x, ids):
    fill = np.full(x.shape[ids.ndim :], empty(x.dtype))
    rows = [reduce(x[ids == i], axis=0) if (ids == i).any() else fill for i in range(count)]
    return np.array(rows).astype(x.dtype)


def with_zero(rng, dtype):
    x = sample(rng, dtype, (2, 3, 4))
    x[0, 1, 0] = 0
    return x, UNSORTED


def limits(dtype):
    return (np.iinfo if dtype.kind == "i" else np.finfo)(dtype)


for kind, reduce, dtypes in [
    ("sum", np.sum, NUMBERS),
    ("mean", np.mean, NUMBERS),
    ("prod", np.prod, NUMBERS),
    ("max", np.max, ("float64", "int16")),
    ("min", np.min, ("float64", "int16")),
    ("sqrt_n", lambda x, axis: x.sum(axis) / len(x) ** 0.5, FLOATS),
]:
    neutral = {"prod": lambda _: 1}.get(kind, lambda _: 0)
    worst = {"max": lambda t: limits(t).min, "min": lambda t: limits(t).max}.get(kind, neutral)
    add(
        f"unsorted_segment_{kind}",
        partial(by_segment, reduce, worst, 5),
        with_zero,
        dtypes,
        with_options(5),
        errors=[
            (with_options(3), ew.BoundsError, "is given 3, but has room for 0 up to 2"),
            (lambda f, x, ids: f(x, ids.T, 5), ew.ShapeError, "for indices"),
        ],
    )
    if kind != "sqrt_n":
        add(
            f"segment_{kind}",
            partial(by_segment, reduce, neutral, 4, ids=SORTED),
            arrays((6, 2)),
            dtypes,
            with_options(SORTED),
            static_axes=[(0, 0)],
            errors=[
                (with_options(SORTED[::-1]), ew.BoundsError, "must rise"),
                (lambda f, x: f(x, x.argmax(1)), ew.TraceError, f"write unsorted_segment_{kind}"),
            ],
        )


def classes(rng, dtype):
    return sample(rng, dtype, (3, 7)), *rng.integers(4, size=(2, 3, 7))


def counts(w, x, y):
    rows = np.array([np.bincount(row, minlength=5) for row in x], "int32").reshape(len(x), 5)
    weighted = np.bincount(x.ravel(), w.ravel(), 5)[:2].astype(w.dtype)
    return rows.sum(0, "int32"), weighted, rows, (rows > 0).astype("float32")


add(
    "bincount",
    counts,
    classes,
    REALS,
    lambda f, w, x, y: (
        f(x, minlength=5),
        f(x, w, 2, 2),
        f(x, minlength=5, axis=-1),
        f(x, minlength=5, dtype="float32", axis=-1, binary_output=True),
    ),
    errors=[
        (lambda f, w, x, y: f(x), ew.TraceError, "pass minlength"),
        (lambda f, w, x, y: f(x, minlength=3), ew.BoundsError, "is given 3"),
        (lambda f, w, x, y: f(-x, None, 4, 4), ew.BoundsError, "is given -"),
    ],
)


def confusion(w, x, y):
    plain, weighted = (np.histogram2d(x[0], y[0], range(5), weights=v)[0] for v in (None, w[0]))
    return plain.astype("int32"), weighted.astype(w.dtype)


add(
    "confusion_matrix",
    confusion,
    classes,
    REALS,
    lambda f, w, x, y: (f(x[0], y[0], 4), f(x[0], y[0], 4, w[0], w.dtype)),
    static_axes=[(0, 0), (1, 0), (2, 0)],
    errors=[
        (lambda f, w, x, y: f(x[0], y[0]), ew.TraceError, "pass num_classes"),
        (lambda f, w, x, y: f(x[0], y[0] + 4, 4), ew.BoundsError, "has room for 0 up to 3"),
    ],
)
