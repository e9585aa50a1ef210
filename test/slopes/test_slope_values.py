"""Gradients at points that a sweep leaves out: through chains, at ties, and behind masks."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import edgewise as ew
from edgewise import nn

INF = np.inf


def first_share(z):
    return (np.exp(z) / np.exp(z).sum())[0]


def assert_gradients(jit, cases):
    """Each case is a function, a point, and the gradient of the function's sum there."""

    def gradients(points):
        pairs = zip(cases, points, strict=True)
        return [ew.grad(lambda x, f=f: f(x).sum())(x) for (f, *_), x in pairs]

    points = [x if isinstance(x, np.ndarray) else np.float32(x) for _, x, _ in cases]
    for i, got in enumerate(jit(gradients)(points)):
        limit = 8 * float(ew.finfo(got.dtype).eps)
        np.testing.assert_allclose(got.astype(float), cases[i][2], limit, err_msg=f"case {i}")


@pytest.mark.share(2)
def test_quotients_and_tails(on_target):
    tail = np.exp(-30)
    cases = [
        (first_share, [50, 50], [0.25, -0.25]),
        (first_share, [-50, -50], [0.25, -0.25]),
        (first_share, np.float16([6, 6]), [0.25, -0.25]),
        (first_share, np.array([50, 50], bfloat16), [0.25, -0.25]),
        (first_share, np.float64([600, 600]), [0.25, -0.25]),
        (np.tanh, [10, -10], np.cosh(10) ** -2),
        (lambda x: 1e30 * (1e10 / x), [1e10], [-1e20]),
        (lambda x: 1e-30 * (1e-30 / x), [1e-20], [-1e-20]),
        (lambda x: nn.softmax(x)[0], [30, 0], [tail, -tail]),
        (lambda x: nn.log_softmax(x)[0], [30, 0], [tail, -tail]),
        (lambda x: nn.cross_entropy(x, 0), [30, 0], [-tail, tail]),
    ]
    assert_gradients(on_target, cases)


@pytest.mark.share(1)
def test_huge_ties(on_target):
    cases = [
        (lambda x: nn.softmax(x)[0], [3e38, 3e38], [0.25, -0.25]),
        (lambda x: nn.log_softmax(x)[0], [-3e38, -3e38], [0.5, -0.5]),
        (lambda x: nn.cross_entropy(x, 0), [1e30, 1e30], [-0.5, 0.5]),
        (np.logaddexp.reduce, [1e30, 1e30], [0.5, 0.5]),
        (lambda x: nn.layer_norm({}, x)[0], [1e30, 1e30], np.array([0.5, -0.5]) / 1e-5**0.5),
        (np.std, [1e30, 1e30], [0, 0]),
        (np.std, [1e4, 1e4 + 1, 1e4 + 3], np.array([-4, -1, 5]) / (3 * 14**0.5)),
    ]
    assert_gradients(on_target, cases)


@pytest.mark.share(1)
def test_a_masked_row_has_no_gradient_and_spoils_no_other(on_target):
    def first_row(function):
        return lambda x: np.where([[True], [False]], function(x).reshape(2, -1)[:, :1], 0)

    rows, labels = [[1, 1, -INF], [-INF] * 3], np.array([0, 0])
    slopes = {
        nn.softmax: [0.25, -0.25, 0],
        nn.log_softmax: [0.5, -0.5, 0],
        lambda x: np.log(nn.softmax(x)): [0.5, -0.5, 0],
        lambda x: nn.cross_entropy(x, labels, reduction="none"): [-0.5, 0.5, 0],
        lambda x: nn.cross_entropy(x, np.eye(3)[labels], reduction="none"): [-0.5, 0.5, 0],
        lambda x: np.logaddexp.reduce(x, 1): [0.5, 0.5, 0],
        lambda x: np.logaddexp.accumulate(x, 1): [1, 0, 0],
    }
    cases = [(first_row(f), rows, [slope, [0] * 3]) for f, slope in slopes.items()]
    rows = [[3, 4], [-INF] * 2]
    slopes = {
        lambda x: np.linalg.norm(x, axis=1): [0.6, 0.8],
        lambda x: np.std(x, 1): [-0.5, 0.5],
        lambda x: np.var(x, 1): [-0.5, 0.5],
        lambda x: np.average(x, 1, np.float32([1, 3])): [0.25, 0.75],
        lambda x: nn.layer_norm({}, x, epsilon=0.75): [0.375, -0.375],
    }
    cases += [(first_row(f), rows, [slope, [0] * 2]) for f, slope in slopes.items()]
    assert_gradients(on_target, cases)


@pytest.mark.share(1)
def test_activations_at_infinities(on_target):
    rectifiers = [nn.gelu, lambda x: nn.gelu(x, approximate=True), nn.silu, nn.softplus, nn.elu]
    cases = [(f, [-INF, INF], [0, 1]) for f in rectifiers]
    cases += [(f, [-INF, INF], [0, 0]) for f in (np.tanh, nn.sigmoid, np.arctan, np.arcsinh)]
    assert_gradients(on_target, cases)


@pytest.mark.share(1)
def test_products_of_extreme_factors(on_target):
    x = np.float32([1e-30, 1e30, 1e30, 1e-30, 1e-30, 1e30])
    found = on_target(lambda x: (np.prod(x), np.prod(np.sort(x)), np.cumprod(x)))(x)
    np.testing.assert_allclose(np.hstack(found), [1, 1, 1e-30, 1, 1e30, 1, 1e-30, 1], 1e-6)
    cases = [
        (np.prod, x, 1 / x),
        (lambda x: np.cumprod(x)[-1], x, 1 / x),
        (lambda x: np.cumprod(x)[1], [1e-25, 1e-30, 0.5], [1e-30, 1e-25, 0]),
        (np.cumprod, [2, 0, 1e30, 1e30], [1, INF, 0, 0]),
    ]
    assert_gradients(on_target, cases)


@pytest.mark.share(1)
def test_lengths_whose_squares_are_out_of_range(on_target):
    def lengths(x):
        return np.linalg.norm(x, axis=1), np.linalg.norm(x, 3, 1), np.std(x, 1)

    units = np.float32([1e-30, 1, 1e30])
    found = on_target(lengths)(units[:, None] * np.float32([3, 4]))
    np.testing.assert_allclose(found, np.outer([5, 91 ** (1 / 3), 0.5], units), 1e-6)


@pytest.mark.parametrize("size, rank", [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (4, 1), (4, 2)])
@pytest.mark.share(1)
def test_the_second_derivative_of_a_singular_determinant(jit, size, rank):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, (size, rank)) @ rng.integers(-3, 4, (rank, size)) * 1.0
    step = np.zeros_like(x)
    step[0, -1] = 1

    def along_step(x):
        return (ew.grad(np.linalg.det)(x) * step).sum()

    def difference(x):
        """The determinant is linear in each element."""
        return np.linalg.det(x + step) - np.linalg.det(x)

    units = np.eye(x.size).reshape(-1, size, size)
    want = np.reshape([difference(x + unit) - difference(x) for unit in units], x.shape)
    np.testing.assert_allclose(jit(ew.grad(along_step))(x), want, atol=1e-10)


def test_what_is_left_out_passes_check_numerics(jit):
    def slopes(x):
        root_norm = ew.grad(lambda x: np.linalg.norm(x, 0.5))
        return root_norm(x), ew.grad(lambda x: np.median(x[x > 0]))(x)

    got = jit(slopes, check_numerics=True)(np.float32([0, 1, 4]))
    np.testing.assert_allclose(got, [[0, 3, 1.5], [0, 0.5, 0.5]], 1e-6)
