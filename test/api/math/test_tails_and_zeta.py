"""igamma, betainc, zeta and polygamma against mpmath, SciPy and JAX.

As a script, it prints the worst errors of a larger sample, which the manual quotes.
"""

import jax
import jax.scipy.special
import mpmath as mp
import numpy as np
import pytest
from scipy import special

import edgewise as ew
from api.math import exact_tails

tf = ew.math
INF, NAN = np.inf, np.nan


def slope(function, argnums=-1):
    return lambda *xs: ew.grad(lambda *xs: function(*xs).sum(), argnums % len(xs))(*xs)


def betaincc(*xs):
    return special.betaincc(*xs)


SWEPT = {
    "igamma": [tf.igamma, tf.igammac, slope(tf.igamma, 0), slope(tf.igamma)],
    "betainc": [tf.betainc, betaincc, slope(tf.betainc)],
    "zeta": [tf.zeta, slope(tf.zeta)],
    "polygamma": [tf.polygamma, slope(tf.polygamma)],
}


def worst_errors(name, dtype, count, jit):
    """In epsilons. In float64 they are over what the rounding of an exponent accounts for."""
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        xs = np.array(getattr(exact_tails.Draws(dtype, count), name)()).astype(dtype)
        is_inside = {"betainc": xs[-1] < 1, "zeta": xs[0] > 1}.get(name, True)
        xs = xs[:, is_inside & ((xs >= info.tiny) & (xs < INF)).all(axis=0)]
        oracle = getattr(exact_tails, name)
        want = np.array([oracle(*map(mp.mpf, row)) for row in xs.T.tolist()]).T.astype(float)
        got = np.array(jit(lambda *xs: [function(*xs) for function in SWEPT[name]])(*xs))
        # XLA takes a subnormal for 0, in the result and in the float64 terms that make it up.
        sizes = np.maximum(abs(want), 1e-292)
        errors = np.maximum(abs(got - want) - info.tiny, 0) / sizes / info.eps
        errors = np.where(got == want.astype(dtype), 0, errors)
    if dtype == "float64":
        logs = abs(np.log(np.clip(abs(want), info.tiny, info.max)))
        logs[2:] += logs[:2].max(axis=0)
        errors /= 1 + logs + (xs[0] if name == "polygamma" else 0)
    return errors.max(axis=1)


@pytest.mark.share(1)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SWEPT)
def test_values_and_slopes_of_every_size(jit, name, dtype):
    assert worst_errors(name, dtype, 100, jit).max() <= (1 if dtype == "float32" else 8)


def grid(*axes):
    return [x.ravel() for x in np.meshgrid(*map(np.float64, axes))]


SHAPES = [0.05, 0.5, 1, 2, 2.5, 10, 300]
# Each has points on both sides of every change of formula, and on it.
ORDINARY = {
    "igamma": (special.gammainc, grid(SHAPES, [0.01, 0.5, 1, 1.5, 2, 2.5, 10, 30, 300])),
    "igammac": (special.gammaincc, grid(SHAPES, [0.01, 0.5, 1, 1.5, 2, 2.5, 10, 30, 300])),
    "betainc": (special.betainc, grid(SHAPES, SHAPES, [0.01, 0.1, 0.4, 0.5, 0.6, 0.99])),
    "zeta": (special.zeta, grid([1.01, 2, 3, 7.5, 40], [0.1, 1, 1.5, 9, 1000])),
    "polygamma": (special.polygamma, grid([0, 1, 2, 3, 12], [0.1, 1, 1.5, 9, 1000])),
}


@pytest.mark.share(1)
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_values_and_finite_differences(on_reference, name):
    (oracle, (*fixed, x)), function = ORDINARY[name], getattr(tf, name)
    np.testing.assert_allclose(function(*fixed, x), oracle(*fixed, x), rtol=1e-12, atol=1e-250)
    step = 1e-7 * np.minimum(x, 10)
    for f, derivative in (oracle, slope(function)), (slope(function), slope(slope(function))):
        ahead, behind = (np.asarray(f(*fixed, x + h)) for h in (step, -step))
        error = np.asarray(derivative(*fixed, x)) * 2 * step - (ahead - behind)
        assert (abs(error) <= 1e-6 * abs(ahead - behind) + 1e-12 * abs(ahead) + 1e-250).all()


@pytest.mark.share(0)
@pytest.mark.parametrize("name", ["igamma", "igammac"])
def test_second_derivatives_by_both_arguments(name):
    a, x = grid([0.3, 1, 2, 2.5, 10, 40], [0.2, 1, 2, 2.5, 10, 35])
    ew.testing.check_grads(getattr(tf, name), a, x, order=2, backend="reference")


@pytest.mark.share(0)
@pytest.mark.parametrize(
    ("name", "argnum"), [*((name, -1) for name in ORDINARY), ("igamma", 0), ("igammac", 0)]
)
def test_slopes_agree_with_jax(name, argnum):
    oracle, xs = ORDINARY[name]
    theirs = getattr(jax.scipy.special, oracle.__name__)
    with jax.enable_x64(True):
        given = [xs[0].astype(int), xs[1]] if name == "polygamma" else xs
        want = np.asarray(jax.vmap(jax.grad(theirs, argnum % len(xs)))(*given))
    got = ew.vmap(ew.grad(getattr(tf, name), argnum % len(xs)))(*xs)
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-250)


def test_negative_arguments_cost_no_more_far_from_zero(on_reference):
    n, x = grid([1, 2, 5], [-0.001, -0.3, -1.5, -7.75])
    want = [exact_tails.polygamma(*map(mp.mpf, row)) for row in zip(n, x, strict=True)]
    got = tf.polygamma(n, x), slope(tf.polygamma)(n, x)
    np.testing.assert_allclose(np.transpose(got), np.array(want, float), rtol=1e-14)
    assert tf.zeta(2, -1e15 - 0.5).item() == pytest.approx(np.pi**2, rel=1e-14)
    assert tf.zeta(2001, [-0.4, -0.6]).tolist() == [-INF, INF]
    assert np.isnan(tf.zeta(2.5, -0.5)) and np.isnan(tf.polygamma([-1, 0.5], 2)).all()


def test_parameters_at_the_end_of_the_range(on_reference):
    top = np.finfo(float).max
    np.testing.assert_allclose(tf.igamma(top, [top / 2, top]), [0, 0.5], rtol=1e-14)
    np.testing.assert_allclose(tf.betainc(top, top, [0.4, 0.5, 0.6]), [0, 0.5, 1], rtol=1e-14)
    assert tf.zeta([top, INF], [[0.5], [1], [2]]).tolist() == [[INF, INF], [1, 1], [0, 0]]


@pytest.mark.share(0)
def test_slopes_at_the_edges(on_reference):
    a, zero = np.array([0.5, 1, 2, 3, -1]), np.zeros(5)
    for got, want in [
        (slope(tf.igamma)(a, zero), [INF, 1, 0, 0, NAN]),
        (slope(tf.igamma, 0)(a, zero), [0, 0, 0, 0, NAN]),
        (slope(tf.igammac)(a, zero + INF), [0, 0, 0, 0, NAN]),
        (slope(tf.igammac, 0)(zero, a), special.exp1(a)),
        (slope(tf.betainc)(a, 4, zero), [INF, 4, 0, 0, NAN]),
        (slope(tf.betainc)(4, a, zero + 1), [INF, 4, 0, 0, NAN]),
        (slope(slope(tf.igamma))(a[1:4], zero[1:4]), [-1, 1, 0]),
        (slope(tf.zeta)(a + 0.25, zero + INF), [NAN, 0, 0, 0, NAN]),
    ]:
        np.testing.assert_allclose(got, want, rtol=1e-14)


@pytest.mark.share(1)
@pytest.mark.parametrize(
    ("name", "argnum", "argument"),
    [("betainc", 0, "a"), ("betainc", 1, "b"), ("zeta", 0, "x"), ("polygamma", 0, "a")],
)
def test_a_derivative_that_tensorflow_lacks_is_an_error(on_reference, name, argnum, argument):
    function, xs = getattr(tf, name), [x[:3] for x in ORDINARY[name][1]]
    for spelling in function, ew.vmap(function), ew.jit(function):
        with pytest.raises(ew.GradientError, match=f"{name} has no derivative by .* {argument}"):
            slope(spelling, argnum)(*xs)
    held = slope(lambda *xs: function(*map(ew.stop_gradient, xs[:-1]), xs[-1]), argnum)
    assert not np.any(held(*xs))


if __name__ == "__main__":
    for name in SWEPT:
        for dtype in ("float32", "float64"):
            print(name, dtype, worst_errors(name, dtype, 3000, ew.jit).round(1))
