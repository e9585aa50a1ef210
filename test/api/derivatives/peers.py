"""One program, written once for edgewise and for JAX."""

import types

import jax
import jax.numpy as jnp
import numpy as np

import edgewise as ew

SHARED = [
    *("grad", "vjp", "jvp", "jacfwd", "jacrev", "hessian", "vmap"),
    *("custom_jvp", "custom_vjp", "remat"),
]
CONTROL = ["scan", "cond", "while_loop", "stop_gradient"]

OURS = types.SimpleNamespace(np=np, **{name: getattr(ew, name) for name in SHARED + CONTROL})
THEIRS = types.SimpleNamespace(
    np=jnp,
    **{name: getattr(jax, name) for name in SHARED},
    **{name: getattr(jax.lax, name) for name in CONTROL},
)

X = np.array([0.3, -0.7, 1.1])
W = np.array([[0.5, -0.2, 0.9], [0.4, 0.8, -0.6], [-0.3, 0.1, 0.7]])


def assert_close(got, want, tolerance=1e-10):
    got, want = jax.tree.map(np.asarray, (got, want))
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for mine, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance)


def assert_like_jax(program, *args, backend="reference"):
    """`program(library)` gives the function to call."""
    with jax.enable_x64():
        want = jax.jit(program(THEIRS))(*args)
    assert_close(ew.jit(program(OURS), backend=backend)(*args), want)
