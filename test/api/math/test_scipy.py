"""SciPy's functions in a trace, against the same calls outside one."""

import functools
import itertools

import numpy as np
import pytest
import scipy
import scipy.special as sc
from scipy import special, stats
from scipy.special import logsumexp as renamed
from workloads import in_child

import edgewise as ew
from edgewise.math._scipy.ufuncs import FORMS

pytestmark = [
    pytest.mark.usefixtures("on_reference"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]

INF, NAN = np.inf, np.nan
X = np.random.default_rng(0).normal(size=(3, 4))
EDGES = [NAN, -INF, INF, 0, -0.0, 1, -1, 2, -2, 3, 0.5, -0.5, -1.25, 1e-9, 0.3, 30.4, -30.4]


def assert_same(function, *xs, **options):
    expected = function(*xs, **options)
    found = ew.jit(lambda *xs: function(*xs, **options))(*xs)
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    for got, want in zip(
        *(y if isinstance(y, tuple) else [y] for y in (found, expected)), strict=True
    ):
        tolerance = 0 if want.dtype.kind == "i" else np.finfo(want.dtype).eps ** 0.7
        np.testing.assert_allclose(got, want, tolerance, 1e-30, strict=True)


def operands_of(name):
    return getattr(getattr(special, name), "nin", 2)


@pytest.mark.parametrize("name", [*FORMS, "digamma"])
@pytest.mark.share(4)
def test_edge_values(name):
    xs = [x.ravel() for x in np.meshgrid(*[EDGES] * operands_of(name))]
    if name in ("zeta", "polygamma", "betaln"):  # There SciPy's answers follow no rule.
        xs = [x[np.isfinite(xs).all(axis=0)] for x in xs]
    assert_same(getattr(special, name), *xs)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32"])
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.share(5)
def test_result_types(name, dtype):
    x, function = np.array([1, 2, 3]).astype(dtype), getattr(special, name)
    # SciPy's polygamma of a narrow order is a float64 with the digits of a float32.
    order = x.astype(int) if name == "polygamma" else x
    assert_same(function, *[order] * (operands_of(name) - 1), x)
    if operands_of(name) > 1:
        assert_same(function, *[2] * (operands_of(name) - 1), x)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.share(2)
def test_derivative_by_the_last_operand(name):
    function, step = (
        functools.partial(getattr(special, name), *[2.0] * (operands_of(name) - 1)),
        1e-6,
    )
    x = np.array([0.2, 0.7, -0.4, 1.6, -2.3])
    x = x[np.isfinite(np.atleast_2d(function(x))[0])]
    expected = np.subtract(function(x + step), function(x - step)).reshape(-1, len(x)).sum(0)
    slopes = ew.vmap(ew.grad(lambda x: np.sum(np.array(function(x)))))
    found = ew.jit(slopes, check_numerics=True)(x)
    np.testing.assert_allclose(found, expected / (2 * step), rtol=1e-6, atol=1e-9)


ROWS = np.array(
    [[0, -40, -50], [1000, 1000, 0], [0, -INF, 1], [-INF] * 3, [INF, 1, -INF], [NAN, 1, 2]]
)


@pytest.mark.parametrize("function", [special.logsumexp, special.softmax, special.log_softmax])
def test_sums_of_exponentials(function):
    np.testing.assert_allclose(
        ew.jit(lambda x: function(x, 1))(ROWS), function(ROWS, 1), 1e-14, 1e-17
    )
    for dtype, axis in [("float16", None), ("float32", -2), ("int32", (0, 1))]:
        assert_same(function, (X * 2).astype(dtype), axis=axis)
    assert_same(function, np.float32(2))
    ew.testing.check_grads(lambda x: function(x, axis=0), X, order=2, backend="reference")


@pytest.mark.parametrize("return_sign", [False, True])
@pytest.mark.share(1)
def test_logsumexp_with_weights_and_signs(return_sign):
    def weighted(a, b):
        return special.logsumexp(a, 1, b, keepdims=True, return_sign=return_sign)

    weights = np.array(list(itertools.product([0, 1, -1, 2.5], repeat=3)))
    assert_same(weighted, ROWS.repeat(len(weights), 0), np.tile(weights, (len(ROWS), 1)))
    assert_same(weighted, X.astype("float32"), 2)
    assert_same(weighted, X[:, :0], X[0, :0])
    assert_same(special.logsumexp, ROWS, axis=1, return_sign=return_sign)
    assert_same(special.logsumexp, 2.0, keepdims=True, return_sign=return_sign)
    ew.testing.check_grads(weighted, X, np.array([2, 0, 1, 3.0]), order=2, backend="reference")


@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
@pytest.mark.share(2)
def test_rankdata(jit, method):
    x = np.float32([[3, 0, -0.0, 3, INF], [1e-45, 0, 3e-45, -INF, 0]])

    def ranks(x):
        return stats.rankdata(x, method), stats.rankdata(x, method=method, axis=1)

    for got, want in zip(jit(ranks)(x), ranks(x), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_rankdata_of_other_types_and_of_nan():
    for x in X > 0, X.astype("int8"), X[:0], np.float64(3):
        assert_same(stats.rankdata, x)
    holed = np.where(X > 1, NAN, X.round())
    for policy, axis in itertools.product(["propagate", "omit"], [None, 0, -1]):
        assert_same(stats.rankdata, holed, axis=axis, nan_policy=policy)
    with pytest.raises(ValueError, match="NaN"):
        ew.jit(lambda x: stats.rankdata(x, nan_policy="raise"))(holed)
    with pytest.raises(ValueError, match="unknown method"):
        ew.jit(lambda x: stats.rankdata(x, "best"))(X)
    if stats.rankdata(X, "min").dtype.kind == "i":
        with pytest.raises(ew.NumericsError, match="cannot rank NaN"):
            ew.jit(lambda x: stats.rankdata(x, "min"))(holed)


def into_a_buffer(x):
    y = np.zeros_like(x)
    special.expit(x, out=y)
    special.erf(y[0], y[0])
    return y


def of_a_list_that_a_loop_fills(x):
    rows = []
    for row in x:
        rows.append(row * 2)
    return special.logsumexp(rows, axis=0)


@pytest.mark.parametrize(
    "function",
    [
        special.expit,
        special.softmax,
        stats.rankdata,
        functools.partial(special.log_softmax, axis=0),
        lambda x: scipy.special.logsumexp(x) + sc.logsumexp(a=x) + renamed([x, x + 1]),
        lambda x: np.stack(list(map(special.softmax, x))),
        lambda x: np.apply_along_axis(scipy.stats.rankdata, 0, x),
        lambda x: special.logsumexp(X[0], b=abs(x)) + special.softmax(X[1]),
        lambda x: special.softplus(x),
        lambda x: special.xlogy([x[0], x[1]], 2.0),
        lambda x: special.gammaln(x.shape[0] + 1) * x,
        into_a_buffer,
        of_a_list_that_a_loop_fills,
    ],
)
def test_spellings(function):
    np.testing.assert_allclose(ew.jit(function)(X), function(X), rtol=1e-13, strict=True)
    batch = np.stack([X, -X])
    np.testing.assert_allclose(ew.vmap(function)(batch), [function(X), function(-X)], rtol=1e-13)


def test_where_and_dtype():
    found = ew.jit(lambda x: special.expit(x, out=np.zeros_like(x), where=x > 0))(X)
    np.testing.assert_allclose(found, np.where(X > 0, 1 / (1 + np.exp(-X)), 0), rtol=1e-14)
    assert_same(special.erf, X, dtype="float32")


def test_named_sizes():
    def function(x):
        ranks = stats.rankdata(x, axis=0)
        return special.logsumexp(x, 0, b=ranks) + special.log_softmax(x) + special.betaln(ranks, 2)

    program = ew.trace(function, ew.Spec(("n", "m"), "float64")).compile("reference")
    np.testing.assert_allclose(program(X), function(X), rtol=1e-13)
    assert_same(lambda x: stats.rankdata(x[x > 0]), X)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: special.erf(x * 1j), ew.DTypeError, "erf cannot be traced in complex128"),
        (lambda x: special.logsumexp(x * 1j), ew.DTypeError, "logsumexp does not take c128"),
        (lambda x: special.softmax(x.astype("uint8")), ew.DTypeError, "convert the logits"),
        (lambda x: special.zeta(x), ew.TraceError, "without q"),
        (lambda x: special.airy(x), ew.TraceError, "airy cannot be traced"),
        (lambda x: special.xlogy.outer(x, x), ew.TraceError, "xlogy.outer cannot be traced"),
        (lambda x: special.softmax(x, dim=0), ew.TraceError, "unexpected keyword argument 'dim'"),
        (lambda x: stats.zscore(x), ew.TraceError, "scipy needs a real array"),
    ],
)
def test_refusals(function, error, words):
    with pytest.raises(error, match=words):
        ew.jit(function)(X)


def test_outside_a_trace_scipy_answers_for_an_array():
    np.testing.assert_array_equal(special.erf(ew.asarray(X * 1j)), special.erf(X * 1j))


@pytest.mark.share(0)
def test_nothing_imports_scipy():
    script = """
        import sys
        import numpy as np
        import edgewise as ew

        def function(x):
            return ew.math.zeta(x, ew.math.sobol_sample(2, 3))

        ew.jit(function, backend="reference")(2.0)
        print("scipy" in sys.modules)
    """
    assert in_child(script).stdout.split() == ["False"]
