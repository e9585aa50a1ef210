"""Groups, accumulation, skipping and loss scaling over 100 steps, against optax and PyTorch."""

import json

import jax
import numpy as np
import optax
import pytest

import edgewise as ew
from api.optim import record_grad_scaler as scaler
from edgewise import optim

KINDS = {
    "Adamax": (
        lambda *args, **more: optim.Adamax(*args, epsilon=1e-8, variant="torch", **more),
        lambda rate, decay: optax.adamaxw(rate, weight_decay=decay),
    ),
    "Adam": (
        lambda *args, **more: optim.Adam(*args, epsilon=1e-8, **more),
        lambda rate, decay: optax.adamw(rate, weight_decay=decay),
    ),
    "SGD": (
        lambda *args, **more: optim.SGD(*args, momentum=0.9, **more),
        lambda rate, decay: optax.chain(
            optax.trace(0.9), optax.add_decayed_weights(decay), optax.scale_by_learning_rate(rate)
        ),
    ),
}
GROUPS = {
    "weight_decay": {"body": [0.1, 0], "head": 0.3, "table": 0},
    "frozen": {"body": False, "head": False, "table": True},
}
RATES = {"body": optim.CosineDecay(0.02, 80), "head": 0.005, "table": None}


def in_groups(make):
    schedule = optax.cosine_decay_schedule(0.02, 80)
    parts = {"w": make(schedule, 0.1), "b": make(schedule, 0), "head": make(0.005, 0.3)}
    labels = {"body": ["w", "b"], "head": "head", "table": "frozen"}
    return optax.multi_transform({**parts, "frozen": optax.set_to_zero()}, labels)


def pair(kind, option):
    ours, theirs = KINDS[kind]
    plain = theirs(optax.cosine_decay_schedule(0.02, 80), 0.1)
    if option == "groups":
        return ours(RATES, **GROUPS), in_groups(theirs)
    if option == "accumulate":
        return ours(RATES["body"], weight_decay=0.1, accumulate=3), optax.MultiSteps(plain, 3)
    if option == "skip":
        optimizer = ours(RATES["body"], weight_decay=0.1, skip_non_finite=True)
        return optimizer, optax.apply_if_finite(plain, 100)
    trained = jax.tree.map(lambda frozen: not frozen, GROUPS["frozen"])
    clipped = optax.chain(optax.masked(optax.clip_by_global_norm(2), trained), in_groups(theirs))
    return (
        ours(RATES, **GROUPS, global_clipnorm=2, accumulate=3, skip_non_finite=True),
        optax.apply_if_finite(optax.MultiSteps(clipped, 3).gradient_transformation(), 100),
    )


def drawn(*steps):
    rng = np.random.default_rng(len(steps))

    def normal(*shape):
        return rng.normal(size=(*steps, *shape)).astype(np.float32)

    return {"body": [normal(4, 3), normal(3)], "head": {"w": normal(3, 2)}, "table": normal(5)}


def history_in_optax(transformation, params, grads):
    def step(carry, g):
        updates, state = transformation.update(g, carry[1], carry[0])
        params = optax.apply_updates(carry[0], updates)
        return (params, state), params

    return jax.lax.scan(step, (params, transformation.init(params)), grads)[1]


@pytest.mark.parametrize("option", ["groups", "accumulate", "skip", "all"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.share(1)
def test_each_of_100_steps_against_optax(kind, option):
    (optimizer, peer), params, grads = pair(kind, option), drawn(), drawn(100)
    if optimizer.skip_non_finite:
        grads["body"][0][[0, 17, 18], 1, 2] = np.nan, np.inf, -np.inf
        grads["head"]["w"][[41, 99], 0, 0] = np.nan

    def step(carry, g):
        carry = optimizer.update(carry[0], g, carry[1])
        return carry, carry[0]

    (_, state), found = ew.scan(step, (params, optimizer.init(params)), grads)
    adapted = history_in_optax(optimizer.to_optax(), params, grads)
    expected = history_in_optax(peer, params, grads)
    for *ours, theirs in zip(*map(jax.tree.leaves, (found, adapted, expected)), strict=True):
        for history in ours:
            np.testing.assert_allclose(history, theirs, rtol=0, atol=1e-5, equal_nan=False)
    assert state.step == {"groups": 100, "accumulate": 33, "skip": 95, "all": 31}[option]


SCALED = {
    "Adamax": (0.01, {}),
    "Adam": (0.01, {"weight_decay": 0.1}),
    "SGD": (5000, {}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.share(1)
def test_100_scaled_steps_against_pytorch(kind, jit):
    def loss(w, x, y):
        return (((w.astype("float16") * x).astype("float32") - y) ** 2).sum() * scaler.LOSS_WEIGHT

    def train(loss_scale):
        rate, more = SCALED[kind]
        optimizer = KINDS[kind][0](rate, clipvalue=scaler.CLIP, loss_scale=loss_scale, **more)

        def step(carry, batch):
            w, state, _ = optimizer.minimize(loss, *carry, *batch)
            return (w, state), (w, state.loss_scale)

        start = scaler.START, optimizer.init(scaler.START)
        return jit(lambda *args: ew.scan(step, *args)[1])(start, scaler.batches())

    recorded = json.loads(scaler.RECORDED.read_text())[kind]
    weights, scales = train(optim.DynamicScale(growth_interval=scaler.GROWTH_INTERVAL))
    assert scales.tolist() == recorded["scales"]
    np.testing.assert_allclose(weights[9::10], recorded["every tenth"], rtol=0, atol=2e-6)
    assert np.abs(train(1)[0][-1] - weights[-1]).max() > 1e-3  # So the scale matters here.
