"""JAX's derivatives of `to_jax`, in both modes, against those of the same function in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from api.derivatives.peers import OURS, THEIRS, W, X, assert_close

import edgewise as ew


def function(m):
    @m.custom_jvp
    def doubled_slope(x):
        return m.np.sin(x)

    doubled_slope.defjvps(lambda t, y, x: 2 * t * y)

    def f(x, w, n):
        h = m.scan(lambda h, row: (m.np.tanh(h * row), None), doubled_slope(x), w)[0]
        return m.np.sort(h) * n, h.argmax(), w.sum()

    return f


def scalar(f):
    return lambda x, w: (lambda y, _, s: (y * y).sum() * s)(*f(x, w, jnp.int32(2)))


def transposed_columns(f, x, w):
    linear = jax.vmap(lambda t: jax.jvp(lambda x: f(x, w), (x,), (t,))[1])
    return jax.linear_transpose(linear, w)(x)


DERIVATIVES = {
    "jvp": lambda f, x, w: jax.jvp(f, (x, w), (x * x, w.T)),
    "hessian": lambda f, x, w: jax.hessian(f, (0, 1))(x, w),
    "forward twice": lambda f, x, w: jax.jacfwd(jax.jacfwd(f), 1)(x, w),
    "reverse of forward": lambda f, x, w: jax.jacrev(jax.jacfwd(f, 1))(x, w),
    "linearize": lambda f, x, w: jax.linearize(f, x, w)[1](x, w),
    "transposed columns": transposed_columns,
    "checkpoint": lambda f, x, w: jax.vmap(jax.grad(jax.checkpoint(f)), (0, None))(w, w),
}


@pytest.mark.share(2)
@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_like_jax(derivative):
    def through(f):
        return jax.jit(lambda x, w: DERIVATIVES[derivative](scalar(f), x, w))(X, W)

    with jax.enable_x64():
        assert_close(through(ew.to_jax(function(OURS))), through(function(THEIRS)))


def test_forward_mode_takes_a_loop_without_a_bound():
    def root(a):
        return ew.while_loop(lambda x: abs(x * x - a) > 1e-5, lambda x: (x + a / x) / 2, a)

    value, slope = jax.jvp(ew.to_jax(root), (jnp.float32(4),), (jnp.float32(1),))
    assert np.allclose([value, slope], [2, 0.25], atol=1e-5)
    with pytest.raises(ew.GradientError, match="without a bound"):
        jax.grad(ew.to_jax(root))(jnp.float32(4))


def test_a_rule_gives_the_value_under_a_derivative():
    clipped = ew.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
    assert jax.hessian(lambda x: 5 * ew.to_jax(clipped)(x) ** 2)(jnp.float32(0.05)) == 10
