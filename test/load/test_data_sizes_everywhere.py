"""Arrays whose size depends on the data: on every target, and under every transformation."""

import numpy as np
import pytest
from programs.data_sized import CASES, INPUTS, assert_like_numpy, score

import edgewise as ew

pytestmark = [pytest.mark.parametrize("name", CASES), pytest.mark.filterwarnings("ignore")]


def test_on_every_target(on_target, name):
    assert_like_numpy(on_target(CASES[name]), CASES[name])


def test_with_dynamic_axes(name):
    assert_like_numpy(ew.jit(CASES[name], dynamic=True), CASES[name], slice(1, None))


@pytest.mark.usefixtures("on_reference")
def test_under_grad_and_vmap(name):
    fn, (x, m) = score(CASES[name]), INPUTS["some"]
    x = x + np.sin(np.arange(1, 9)) / 100  # No step may cross a tie.
    xs, ms = np.stack([x, x[::-1]]), np.stack([m, m[::-1]])
    np.testing.assert_allclose(ew.vmap(fn)(xs, ms), list(map(fn, xs, ms)))
    expected = [(fn(x + h, m) - fn(x - h, m)) / 2e-6 for h in np.eye(len(x)) * 1e-6]
    for got in (
        ew.grad(fn)(x, m),
        ew.vmap(ew.grad(fn))(xs, ms)[0],
        ew.grad(lambda xs, ms: ew.vmap(fn)(xs, ms).sum())(xs, ms)[0],
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.usefixtures("on_reference")
def test_with_named_dimensions(name):
    fn = score(CASES[name])
    program = ew.trace(fn, ew.Spec(["n"], "float64"), ew.Spec(["n"], "bool"))
    assert_like_numpy(ew.parse(str(program)).compile(), fn)
