"""What records cannot show: singular gradients, long axes, and calls outside a trace."""

import operator
from contextlib import suppress

import numpy as np
import pytest
from table.cases import Case, all_records, assert_close, leaves

import edgewise as ew
from edgewise.frontend.core.table import table

FAMILIES = ("elementary", "statistics", "shapes", "products")
LABELS = [label for label in all_records() if label.partition(":")[0] in FAMILIES]


@pytest.mark.usefixtures("on_reference")
@pytest.mark.parametrize("label", LABELS)
def test_record_outside_a_trace(label):
    case = Case(label, all_records()[label].dtypes[0])
    with np.errstate(all="ignore"):
        found = leaves(case.call(*map(ew.asarray, case.inputs)))
    for got, want in zip(found, leaves(case.expected), strict=True):
        assert_close(np.asarray(got), np.asarray(want), case.record.tolerance)


def test_every_library_function_has_a_record():
    recorded = {r.name.removeprefix("numpy.") for r in all_records().values()}
    tested = set()
    for name in recorded:
        with suppress(AttributeError, TypeError):  # Not all are NumPy's.
            tested.add(table.functions.get(operator.attrgetter(name)(np)))
    missing = {
        function.__name__
        for function in table.functions.values()
        if not function.__module__.endswith((".ufuncs", ".inspection")) and function not in tested
    }
    assert missing == set()


def test_gradients_at_singular_points(jit):
    cases = [
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (np.std, [2, 2], [0, 0]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (np.prod, [2, 0, 3], [0, 6, 0]),
        (lambda x: np.logaddexp(x[0], x[1]), [-np.inf, 1], [0, 1]),
        (np.nanvar, [1, np.nan, 3], [-1, 0, 1]),
        (np.nanmax, [1, np.nan, 3], [0, 0, 1]),
        (lambda x: np.sum(x % 2), [0, -4, 4], [1, 1, 1]),
        (lambda x: np.sum(np.arcsinh(x)), [0, 1e200], [1, 1e-200]),
        (lambda x: np.sum(np.cosh(x)), [1e-20, -700], np.sinh([1e-20, -700])),
        (lambda x: np.sum(np.log10(x) + np.log2(x)), [1], [1 / np.log(10) + 1 / np.log(2)]),
    ]
    gradients = jit(lambda xs: [ew.grad(case[0])(x) for case, x in zip(cases, xs, strict=True)])
    for got, case in zip(gradients([np.array(c[1], float) for c in cases]), cases, strict=True):
        np.testing.assert_allclose(got, case[2], rtol=1e-12)


def test_a_transformed_numpy_function_is_not_taken_for_the_function(on_reference):
    slope = ew.jit(ew.grad(np.prod))
    found = ew.jit(lambda x: (slope(x[0]), ew.vmap(np.sum)(x)))(np.array([[2.0, 3], [4, 5]]))
    assert [y.tolist() for y in found] == [[3, 2], [5, 9]]


def test_second_derivative_at_a_tie(on_reference):
    assert ew.grad(ew.grad(lambda x: np.logaddexp(x, 0.0)))(0.0).item() == 0.25


@pytest.mark.parametrize("length", [16, 17, 257, 4099])
def test_running_totals_across_blocks(length):
    x = np.random.default_rng(length).integers(-99, 99, (2, length, 3))
    found = ew.jit(lambda x: (x.cumsum(1), np.maximum.accumulate(x, 1), x[0, :, 0].cumsum()))(x)
    expected = x.cumsum(1), np.maximum.accumulate(x, 1), x[0, :, 0].cumsum()
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, want)


def test_long_half_precision_cumsum_does_not_stall(jit):
    found = jit(np.cumsum)(np.ones(5000, np.float16))
    np.testing.assert_array_equal(found, np.arange(1, 5001).astype(np.float16))


def test_vmap_of_a_running_sum(on_reference):
    x = np.arange(12).reshape(3, 4)
    np.testing.assert_array_equal(ew.vmap(np.cumsum, in_axes=1)(x), x.T.cumsum(1))


def test_einsum_multiplies_the_small_pair_first():
    matrix, vector = ew.Spec((99, 99), "float32"), ew.Spec((99,), "float32")
    program = ew.trace(lambda *xs: np.einsum("ij,jk,k", *xs), matrix, matrix, vector)
    products = [line for line in str(program).splitlines() if " dot " in line]
    assert len(products) == 2 and all(": f32[99]" in line for line in products)


def test_known_arguments_need_no_check():
    def summarize(x):
        return np.percentile(x, [5, 95]), np.histogram(x, 4, (0, 1)), np.digitize(x, [0, 1])

    assert "check" not in str(ew.trace(summarize, ew.Spec((9,), "float32")))


def test_numpy_answers_for_real_arrays_where_a_trace_cannot(on_reference):
    x = np.array([[1.0, 0.0], [2.0, 2.0]])
    for call in (np.unique, np.where, lambda x: np.linalg.norm(x, 2), np.linalg.svdvals):
        np.testing.assert_array_equal(call(ew.asarray(x)), call(x))
    assert np.bincount(ew.asarray([0, 3]), minlength=2).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.cross(x, x, axisa=0),
        lambda x: np.sort(x, order="field"),
        lambda x: np.concatenate([x, x], casting="no"),
        lambda x: np.pad(x, 1, "mean", stat_length=1),
        lambda x: np.einsum("i", x, casting="no"),
        lambda x: x.astype(int, casting="safe"),
        lambda x: np.exp(x, signature="d->d"),
    ],
)
def test_keyword_that_is_not_honoured_is_refused(call):
    with pytest.raises(ew.TraceError, match=r"cannot be traced with \w+="):
        ew.trace(call, np.ones(3))


@pytest.mark.parametrize("name", ["eigh", "svd", "qr", "lstsq", "pinv"])
def test_decompositions_are_refused_with_a_way_out(name):
    def decompose(a):
        return getattr(np.linalg, name)(*[a] * (2 if name == "lstsq" else 1))

    with pytest.raises(ew.TraceError, match=f"linalg.{name} cannot be traced") as caught:
        ew.trace(decompose, np.eye(2))
    assert "outside the compiled function" in caught.value.hint
    np.testing.assert_array_equal(decompose(ew.asarray(np.eye(2)))[0], decompose(np.eye(2))[0])


@pytest.mark.parametrize("fn", [np.cov, np.corrcoef])
def test_one_variable_at_a_named_size_is_refused_since_numpy_gives_a_scalar(fn):
    run, x = ew.trace(fn, ew.Spec(("n", "m"), "float64")).compile("reference"), np.eye(2, 3)
    assert_close(np.asarray(run(x)), fn(x))
    with pytest.raises(ew.ShapeError, match="of one variable is a scalar"):
        run(x[:1])
