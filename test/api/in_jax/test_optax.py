"""`to_optax` against optax's own optimizers, and against edgewise's `update`."""

import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(4)

f32 = np.float32
PARAMS = {"w": f32([[1, -2], [3, 0.5]]), "b": [f32([0.1, 0.2])]}


def gradients(params, turn):
    return jax.tree.map(lambda x: np.asarray(x) * f32(turn + 1) - f32(0.3), params)


def train(transformation, params=PARAMS):
    @jax.jit
    def step(params, grads, state):
        updates, state = transformation.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    state = transformation.init(params)
    for turn in range(4):
        params, state = step(params, gradients(params, turn), state)
    return params


def assert_close(found, expected):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, np.asarray(b), rtol=2e-5, atol=1e-6, strict=True)


def ours(rate, **options):
    return ew.optim.Adamax(rate, epsilon=1e-8, variant="torch", **options).to_optax()


@pytest.mark.parametrize("x64", [False, True])
def test_in_a_chain_it_matches_optax(x64):
    def chain(middle):
        return optax.chain(optax.clip_by_global_norm(1.0), middle, optax.scale(0.5))

    with jax.enable_x64(x64):
        assert isinstance(ours(0.1), optax.GradientTransformation)
        assert ours(0.1).init(PARAMS).step.dtype == (np.int64 if x64 else np.int32)
        assert_close(train(chain(ours(0.1))), train(chain(optax.adamax(0.1))))


@pytest.mark.parametrize(
    "schedule",
    [
        optax.cosine_decay_schedule(0.1, 5),
        lambda step: 0.05 * (1 + np.cos(np.pi * step / 5)),
        ew.optim.CosineDecay(0.1, 5),
    ],
    ids=["optax", "numpy", "edgewise"],
)
def test_schedules_of_either_library(schedule):
    assert_close(train(ours(schedule)), train(optax.adamax(optax.cosine_decay_schedule(0.1, 5))))


def test_injected_hyperparameters_and_weight_decay():
    injected = optax.inject_hyperparams(lambda rate, decay: ours(rate, weight_decay=decay))
    assert_close(train(injected(0.1, 0.2)), train(optax.adamaxw(0.1, weight_decay=0.2)))


@pytest.mark.parametrize(
    "optimizer",
    [
        ew.optim.Adamax(0.1, clipnorm=1, constraint={"w": ew.relu, "b": None}),
        ew.optim.SGD(0.1),
    ],
    ids=["Adamax", "SGD"],
)
def test_it_takes_the_steps_that_update_takes(optimizer):
    params, state = PARAMS, optimizer.init(PARAMS)
    for turn in range(4):
        params, state = optimizer.update(params, gradients(params, turn), state)
    assert_close(train(optimizer.to_optax()), params)


def test_jaxs_own_containers_and_half_precision():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Layer:
        w: object
        frozen: object = None

    optimizer, params = ew.optim.Adamax(0.25).to_optax(), Layer(jnp.ones(2, jnp.float16))
    updates, state = optimizer.update(Layer(jnp.float16([0, 3])), optimizer.init(params))
    assert state.m.w.dtype == np.float32
    assert_close(optax.apply_updates(params, updates).w, np.float16([1, 0.75]))


@pytest.mark.parametrize("options", [{}, {"constraint": {"half": ew.relu, "full": None}}])
def test_half_precision_parameters_carry_what_rounding_lost(options):
    optimizer = ew.optim.Adamax(**options).to_optax()
    ones = {"half": jnp.ones(2, jnp.bfloat16), "full": jnp.ones(2)}

    def step(carry, _):
        updates, state = optimizer.update(ones, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    (params, state), _ = jax.lax.scan(step, (ones, optimizer.init(ones)), length=200)
    assert params["half"].tolist() == [jnp.bfloat16(0.8)] * 2 and state.remainder["full"] is None
    np.testing.assert_allclose(params["full"], 0.8, atol=1e-5)


def test_weight_decay_needs_the_parameters():
    optimizer = ours(0.1, weight_decay=0.1)
    with pytest.raises(ew.TraceError, match="need the parameters"):
        optimizer.update(PARAMS, optimizer.init(PARAMS))


def test_gradients_in_another_order_are_refused():
    params = collections.OrderedDict(b=jnp.ones(1), a=jnp.zeros(1))
    optimizer = ew.optim.SGD(1.0, weight_decay=0.1).to_optax()
    with pytest.raises(ew.TraceError, match="the gradients have the leaves"):
        optimizer.update(dict(params), optimizer.init(params), params)
