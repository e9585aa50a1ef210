"""`remat` changes what a gradient keeps, and no number."""

import jax
import numpy as np
import pytest
from api.derivatives.peers import W, X, assert_close, assert_like_jax

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")


def model(m):
    @m.remat
    def block(h, w):
        return {"h": m.np.tanh(w @ m.remat(m.np.sin)(h)), "top": h.argmax()}

    def loss(x, w):
        h = m.scan(lambda h, row: (block(h * row, w)["h"], None), x, w)[0]
        rows = m.vmap(m.remat(lambda row: (row * h, w[0] ** 2)), out_axes=(0, None))(w)
        return (rows[0] ** 2 * rows[1]).sum() + m.remat(lambda: block(x, w)["h"] @ h)()

    return loss


DERIVATIVES = {
    "grad": lambda m, f: m.grad(f, (0, 1)),
    "hessian": lambda m, f: m.hessian(f, (0, 1)),
    "reverse of forward": lambda m, f: m.jacrev(m.jacfwd(f)),
    "reverse twice": lambda m, f: m.jacrev(m.grad(f), 1),
}


@pytest.mark.share(1)
@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_like_jax(derivative):
    assert_like_jax(lambda m: DERIVATIVES[derivative](m, model(m)), X, W)


def test_static_arguments_and_checks_stay():
    @ew.remat
    def pick(x, i, axis, how="sum"):
        return getattr(np, how)(x[i] ** 2, axis=axis)

    gradient = ew.grad(lambda w, i: pick(w, i, 0, how="max"))
    assert_close(gradient(W, np.int64(1))[1], np.array([0, 1.6, 0]))
    with pytest.raises(ew.BoundsError):
        gradient(W, np.int64(3))


def test_it_is_one_call_that_text_keeps():
    text = str(ew.trace(ew.remat(lambda x: np.sin(x).sum()), X))
    assert 'derivative = "remat"' in text
    gradient = ew.grad(ew.parse(text).compile())
    assert_close(gradient(X), np.cos(X))
    assert "barrier" in str(ew.trace(gradient, X))


@pytest.mark.parametrize("by_example", [False, True])
def test_xla_keeps_less_memory(by_example):
    """Each block has eight times as much inside as goes in. XLA must not merge the two runs."""
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(8, 64)).astype(np.float32) / 20 for _ in range(12)]
    x = rng.normal(size=(2048, 8)).astype(np.float32)

    def gradient(wrap):
        def loss(x, weights):
            for w in weights:
                x = wrap(lambda h, w: h + np.tanh(h @ w) @ w.T)(x, w)
            return (x * x).sum()

        f = ew.vmap(ew.grad(loss), (0, None)) if by_example else ew.grad(loss)
        return jax.jit(ew.to_jax(f)).lower(x, weights).compile()

    plain, lean = gradient(lambda f: f), gradient(ew.remat)
    assert (
        lean.memory_analysis().temp_size_in_bytes < plain.memory_analysis().temp_size_in_bytes / 2
    )
    assert_close(lean(x, weights), plain(x, weights), 1e-4)


def test_a_gate_stays_closed():
    masked = ew.grad(lambda x: np.where(x > 0, ew.remat(np.log)(x), 0).sum())
    assert masked(np.array([0.0, -1, 2])).tolist() == [0, 0, 0.5]


def test_a_sum_of_exps_keeps_its_range_across_remat():
    def loss(x):
        powers = ew.remat(lambda x: ew.remat(np.exp)(x))(ew.remat(lambda x: x - 1)(x))
        return np.log(ew.remat(np.sum)(powers))

    x = np.float32([-99, -100])
    assert np.allclose(ew.grad(loss)(x), np.array([np.e, 1]) / (np.e + 1))
    assert str(ew.trace(ew.grad(loss), x)).count("barrier") == 1
