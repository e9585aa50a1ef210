"""The `adamax` op."""

import ml_dtypes
import numpy as np
import oracles
import pytest
from oracles import FLOATS, assert_same, bfloat16

import edgewise as ew

SETTINGS = {"learning_rate": 0.25, "beta_1": 0.8, "beta_2": 0.5, "epsilon": 0.125}


@pytest.mark.parametrize("variant", ["keras", "torch"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_array_keeps_its_type_and_is_rounded_once(jit, dtype, variant):
    state = np.promote_types(dtype, np.float32)
    var, m, u, g = np.random.default_rng(0).uniform(
        [[8], [0], [1], [0]], [[9], [1], [4], [2]], (4, 4099)
    )
    arrays = var.astype(dtype), m.astype(state), u.astype(state), g.astype(dtype)
    adamax = jit(ew.adamax)
    for step in (1, 2, 1000):
        got = adamax(*arrays, step=step, **SETTINGS, variant=variant)
        want = oracles.adamax(*arrays, step, **SETTINGS, variant=variant)
        for old, new, exact in zip(arrays, got, want, strict=False):
            assert new.dtype == old.dtype
            rounding = float(ml_dtypes.finfo(old.dtype).eps) / 2 + 4 * np.finfo(state).eps
            np.testing.assert_allclose(np.asarray(new, np.float64), exact, rtol=rounding)


@pytest.mark.parametrize(("variant", "want"), [("keras", 0.9991842), ("torch", 0.9990263)])
def test_the_variants_place_epsilon_differently(jit, variant, want):
    settings = {"learning_rate": 0.001, "epsilon": 1, "beta_2": 0.5, "variant": variant}
    adamax, state = jit(ew.adamax), np.float32([1, 0, 0])
    for step, g in enumerate(np.float32([1, 0]), 1):
        state = adamax(*state, g, step=step, **settings)
    assert state[0].item() == pytest.approx(want, abs=1e-7)


@pytest.mark.parametrize("epsilon", [0.0, 1e-7])
@pytest.mark.parametrize("variant", ["keras", "torch"])
def test_a_zero_gradient_leaves_half_precision_alone(jit, variant, epsilon):
    one, zero = np.ones(3, np.float16), np.zeros(3, np.float16)
    settings = {"learning_rate": 0.001, "epsilon": epsilon, "variant": variant}
    assert_same(jit(ew.adamax)(one, zero, zero, zero, step=1, **settings)[0], one)


def test_betas_are_not_rounded_to_the_parameters_type(jit):
    one, zero = np.ones(2, bfloat16), np.zeros(2, bfloat16)
    _, _, u = jit(ew.adamax)(one, zero, np.ones(2, np.float32), zero, step=1, learning_rate=0.1)
    assert_same(u, np.float32([0.999, 0.999]))


def test_scalar_arrays_act_as_numbers_do(jit):
    arrays = np.random.default_rng(1).uniform(size=(4, 3, 5)).astype(np.float32)
    scalars = {name: np.array(number) for name, number in SETTINGS.items()}
    got = jit(ew.adamax)(*arrays, step=np.int32(3), **scalars)
    np.testing.assert_allclose(got, oracles.adamax(*arrays, 3, **SETTINGS), atol=1e-6)


def test_beta_1_may_be_zero(jit):
    arrays = np.float32([[1], [5], [0], [2]])
    got = jit(ew.adamax)(*arrays, step=1, learning_rate=0.5, beta_1=0, epsilon=0)
    assert_same(got, np.float32([[0.5], [2], [2]]))


def test_a_nan_gradient_shows_in_every_result(jit):
    one = np.ones(2, np.float32)
    got = jit(ew.adamax)(one, one, one, np.float32([np.nan, 1]), step=1, learning_rate=0.1)
    assert np.isnan(got).tolist() == [[True, False]] * 3


@pytest.mark.parametrize("name", ["step", *SETTINGS])
@pytest.mark.parametrize("shape", [(1,), (3,)])
def test_a_hyperparameter_must_be_a_scalar(name, shape):
    with pytest.raises(ew.ShapeError, match=f"needs a scalar for {name}"):
        ew.adamax(*np.ones((4, 3)), **{"step": 1, **SETTINGS, name: np.ones(shape)})


def test_refusals():
    x, settings = np.ones(3), {"step": 1, **SETTINGS}
    with pytest.raises(ew.ShapeError, match="equal shapes"):
        ew.adamax(x, x, x, np.ones(1), **settings)
    with pytest.raises(ew.DTypeError, match=r"does not take i64\[3\]"):
        ew.adamax(x.astype(int), x, x, x, **settings)
    with pytest.raises(ew.DTypeError, match="no variant 'optax'"):
        ew.adamax(x, x, x, x, **settings, variant="optax")
    with pytest.raises(ew.TraceError, match="learning_rate"):
        ew.adamax(x, x, x, x, step=1)
