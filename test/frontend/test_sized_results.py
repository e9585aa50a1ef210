"""With `size`, the functions whose result's length depends on the data trace."""

import jax
import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(3)

DATA = [
    np.array([[3, 0, 3], [0, -1, 7]], np.int8),
    np.array([np.nan, 0.0, 2, np.nan, -0.0, 2], np.float32),
    np.array([1j, 0, 1j, 1, 1 - 1j]),
    np.array([True, False, True]),
    np.zeros(3),
    np.zeros((2, 0)),
    np.random.default_rng(0).integers(-9, 9, (7, 10, 11)),
]


def fitted(x, size, fill_value):
    return np.concatenate([x, np.full(size, fill_value, x.dtype)])[:size]


def everything(x, size, fill_value=1):
    options = {"size": size, "fill_value": fill_value}
    return [
        *ew.nonzero(x, **options),
        ew.flatnonzero(x, **options),
        ew.unique_values(x, **options),
        *ew.unique_counts(x, **options),
    ]


def assert_fitted(found, x, size):
    values, counts = np.unique(x, return_counts=True, equal_nan=False)
    expected = [fitted(y, size, 1) for y in (*np.nonzero(x), np.flatnonzero(x), values, values)]
    for got, want in zip(found, [*expected, fitted(counts, size, 0)], strict=True):
        np.testing.assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("x", DATA, ids=lambda x: f"{x.dtype}{list(x.shape)}")
def test_results_are_cut_or_padded(jit, x):
    sizes = 0, 2, x.size + 2
    results = jit(lambda x: [everything(x, size) for size in sizes])(x)
    for found, size in zip(results, sizes, strict=True):
        assert_fitted(found, x, size)


def test_on_every_target(on_target):
    assert_fitted(on_target(lambda x, fill: everything(x, 30, fill))(DATA[-1], 1), DATA[-1], 30)


def test_outside_a_trace_with_named_sizes_and_in_jax():
    x = DATA[0]
    assert_fitted(everything(x, 5), x, 5)
    in_jax = jax.jit(ew.to_jax(lambda x: everything(x, 5)))(x)
    assert [y.tolist() for y in in_jax] == [y.tolist() for y in everything(x, 5)]
    program = ew.trace(lambda x: everything(x, x.size), ew.Spec(("m", "n"), "int8")).compile()
    for y in (x, x[:0]):
        assert_fitted(program(y), y, y.size)
    assert ew.flatnonzero(x).tolist() == [0, 2, 4, 5]


def test_default_padding_and_one_fill_value_for_each_axis(jit):
    def padded(x):
        return (
            ew.nonzero(x > 3, size=2),
            ew.nonzero(x > 3, size=2, fill_value=(-1, 9)),
            ew.unique_counts(x, size=5),
        )

    assert np.ravel(jit(padded)(DATA[0])[:2]).tolist() == [1, 0, 2, 0, 1, -1, 2, 9]
    assert np.array(jit(padded)(DATA[0])[2]).tolist() == [[-1, 0, 3, 7, -1], [1, 2, 2, 1, 0]]


def test_vmap_and_gradients(jit):
    rows = jit(ew.vmap(lambda x: ew.flatnonzero(x, size=3, fill_value=-1)))(DATA[0])
    assert rows.tolist() == [[0, 2, -1], [1, 2, -1]]
    total = ew.grad(lambda x: ew.unique_values(x, size=4, fill_value=0).sum())
    assert jit(total)(np.array([2.0, 1, 2])).tolist() == [1, 1, 0]


def test_the_indices_need_no_check():
    pick = ew.to_jax(lambda x: x[ew.flatnonzero(x > 1, size=2)])
    assert pick(np.float32([1, 5, 0])).tolist() == [5, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: ew.nonzero(x, size=x[0]), ew.TraceError, "cannot take a size"),
        (lambda x: ew.unique_values(x, size=-1), ew.ShapeError, "unique_values is given the size"),
        (lambda x: ew.flatnonzero(x, size=1.5), ew.DTypeError, "flatnonzero needs an integer"),
        (lambda x: ew.nonzero(x, size=1, fill_value=0.5), ew.DTypeError, "fill_value"),
        (lambda x: ew.nonzero(x, size=1, fill_value=(0, 0)), ew.ShapeError, "2 fill values"),
        (lambda x: ew.unique_values(x, size=3, fill_value=x), ew.ShapeError, "one number"),
        (lambda x: ew.unique_values(x, size=3, fill_value=300), ew.DTypeError, "does not fit"),
        (lambda x: ew.unique_values(x[:0], size=1), ew.ShapeError, "pass fill_value"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        ew.jit(lambda x: call(x))(np.arange(3, dtype=np.int8))
