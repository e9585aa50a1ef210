"""Adamax, SGD and Adam against recurrences in NumPy, and Adamax against optax."""

import numpy as np
import pytest

import edgewise as ew
from edgewise.optim import SGD, Adam, Adamax

FLOATS = ["float16", "bfloat16", "float32", "float64"]
SPACING = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
SETTINGS = {"learning_rate": 0.02, "beta_1": 0.8, "beta_2": 0.95, "epsilon": 0.01}


def wide(*arrays):
    return [np.asarray(x).astype(np.float64) for x in arrays]


def recurrence(var, m, u, g, t, learning_rate, beta_1, beta_2, epsilon, variant="keras"):
    m = beta_1 * m + (1 - beta_1) * g
    u = np.maximum(beta_2 * u, abs(g) + epsilon * (variant == "torch"))
    return var - learning_rate / (1 - beta_1**t) * m / (u + epsilon * (variant == "keras")), m, u


def assert_rounded_once(got, exact, dtype):
    """Within half a unit of its own type, plus the error of working in float32 or float64."""
    working = SPACING["float64" if dtype == "float64" else "float32"]
    assert got.dtype.name == dtype
    rtol = SPACING[dtype] / 2 + 4 * working
    np.testing.assert_allclose(*wide(got, exact), rtol=rtol, atol=4 * working)


@pytest.mark.parametrize("variant", ["keras", "torch"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.share(1)
def test_every_step_of_a_long_run(variant, sparse):
    """All float types at once. The settings are scalar arrays, which must reach every element."""
    rng = np.random.default_rng(0)
    optimizer = Adamax(**{k: ew.asarray(x) for k, x in SETTINGS.items()}, variant=variant)
    params = {dtype: rng.normal(size=(67, 65)).astype(dtype) for dtype in FLOATS}
    state = optimizer.init(params)
    for t in range(1, 101):
        rows = rng.integers(-67, 67, 40) if sparse else np.arange(67)
        # Eighths add up exactly, in any order.
        values = rng.integers(-16, 17, (len(rows), 65)) / 8 * (rng.random() < 0.9)
        grads = {dtype: values.astype(dtype) for dtype in FLOATS}
        if sparse:
            grads = {dtype: ew.IndexedSlices(g, rows) for dtype, g in grads.items()}
        dense, named = np.zeros((67, 65)), np.isin(np.arange(67), rows % 67)
        np.add.at(dense, rows, values)
        before = {dtype: wide(params[dtype], state.m[dtype], state.u[dtype]) for dtype in FLOATS}
        lost = {dtype: 0 if x is None else np.asarray(x) for dtype, x in state.remainder.items()}
        params, state = optimizer.update(params, grads, state)
        assert state.step.item() == t
        for dtype in FLOATS:
            var, m, u = before[dtype]
            exact = recurrence(var + lost[dtype], m, u, dense, t, **SETTINGS, variant=variant)
            after = [np.asarray(x[dtype]) for x in (params, state.m, state.u)]
            types = [dtype] + ["float64" if dtype == "float64" else "float32"] * 2
            for got, want, old, kept in zip(after, exact, before[dtype], types, strict=True):
                assert_rounded_once(got[named], want[named], kept)
                assert (got[~named] == old[~named]).all()


def test_a_long_run_does_not_drift_from_numpy_or_optax():
    import optax

    rng = np.random.default_rng(1)
    start, grads = rng.normal(size=4099).astype("f4"), rng.normal(size=(200, 4099)).astype("f4")
    ours = Adamax(0.01, epsilon=1e-3, variant="torch", weight_decay=0.1)
    theirs = optax.adamaxw(0.01, eps=1e-3, weight_decay=0.1)

    def turn(carry, g):
        carry = ours.update(carry[0], g, carry[1])
        return carry, carry[0]

    history = np.asarray(
        ew.jit(lambda x, gs: ew.scan(turn, (x, ours.init(x)), gs)[1])(start, grads)
    )
    peer, state, (var, m, u) = start, theirs.init(start), (*wide(start), 0, 0)
    plain, theirs_plain = Adamax(0.01, epsilon=1e-3, variant="torch"), optax.adamax(0.01, eps=1e-3)
    mine, other = (start, plain.init(start)), (start, theirs_plain.init(start))
    for t, g in enumerate(grads, 1):
        change, state = theirs.update(g, state, peer)
        peer = peer + np.asarray(change)
        var, m, u = recurrence(var * 0.999, m, u, *wide(g), t, 0.01, 0.9, 0.999, 1e-3, "torch")
        mine = plain.update(mine[0], g, mine[1])
        change, other_state = theirs_plain.update(g, other[1])
        other = other[0] + np.asarray(change), other_state
        for got, want in [(history[t - 1], peer), (history[t - 1], var), (mine[0], other[0])]:
            np.testing.assert_allclose(got, want, atol=2e-5)


@pytest.mark.parametrize("size", [1, 4099])
def test_worked_examples(jit, size):
    def run(optimizer, var, *grads):
        state = optimizer.init(var)
        for g in grads:
            var, state = optimizer.update(var, g, state)
        return var

    def examples(one, half):
        repeated = ew.IndexedSlices(ew.stack([3 * one[0], -one[0]]), np.array([0, 0]))
        both_ends = repeated._replace(indices=np.array([-1, 0]))
        return [
            run(Adamax(0.001, beta_2=0.5, epsilon=1), one, one, 0 * one),
            run(Adamax(0.001, beta_2=0.5, epsilon=1, variant="torch"), one, one, 0 * one),
            *(run(Adamax(0.1), one, g) for g in (repeated, both_ends, 2 * one)),
            run(Adamax(), half, 0 * half),
            run(Adamax(epsilon=0), one, 0 * one),
            run(Adamax(epsilon=0, variant="torch"), one, 0 * one),
            run(Adamax(beta_1=1), one, one),
            run(Adamax(0.5, beta_1=0, epsilon=0), one, one),
        ]

    found = jit(examples)(np.ones((1, size), "f4"), np.ones(size, "f2"))
    expected = [0.9991842, 0.9990263, 0.9, 0.9, 0.9, 1, 1, 1, 1, 0.5]
    for got, want in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, np.full(got.shape, want), rtol=0, atol=1.2e-7)


def test_the_op_keeps_each_type_and_rounds_once(jit):
    rng = np.random.default_rng(2)
    types = ["bfloat16", "float16", "float32", "float16"]
    arrays = [rng.uniform(0.5, 2, 4099).astype(dtype) for dtype in types]
    found = jit(lambda xs, settings: ew.adamax(*xs, step=7, **settings))(arrays, SETTINGS)
    for got, want, dtype in zip(
        found, recurrence(*wide(*arrays), 7, **SETTINGS), types, strict=False
    ):
        assert_rounded_once(got, want, dtype)


@pytest.mark.parametrize("name", ["step", *SETTINGS])
def test_the_op_refuses_a_hyperparameter_that_is_no_scalar(name):
    x = np.ones(3, "f4")
    with pytest.raises(ew.ShapeError, match=f"scalar for {name}"):
        ew.adamax(x, x, x, x, **{"step": 1, **SETTINGS, name: x})


def test_bfloat16_keeps_its_moments_and_loses_a_small_step(on_reference):
    optimizer, var = Adamax(), np.ones(2, "bfloat16")
    var, state = optimizer.update(var, var, optimizer.init(var))
    var, state = optimizer.update(var, var * 0, state)
    assert var.tolist() == [1, 1]
    np.testing.assert_allclose(state.u, 0.999, rtol=1e-7)


def test_sgd_and_adam_against_numpy():
    rng = np.random.default_rng(3)
    start, grads = rng.normal(size=(1, 4099)), rng.normal(size=(50, 1, 4099))
    optimizers = [SGD(0.1), SGD(0.1, 0.9), SGD(0.1, 0.9, nesterov=True), Adam(0.1, 0.8, 0.95, 0.01)]

    @ew.jit
    def step(carries, g):
        forms = [g, ew.IndexedSlices(ew.concat([g, g]) / 2, np.array([0, -1]))]
        pairs = zip(optimizers * 2, carries, strict=True)
        return [o.update(x, forms[i // 4], state) for i, (o, (x, state)) in enumerate(pairs)]

    carries = [(start, o.init(start)) for o in optimizers] * 2
    expected, velocity, m, v = [start] * 4, 0, 0, 0
    for t, g in enumerate(grads, 1):
        carries = step(carries, g)
        velocity, m, v = 0.9 * velocity + g, 0.8 * m + 0.2 * g, 0.95 * v + 0.05 * g**2
        adam = m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.95**t)) + 0.01)
        moves = [g, velocity, g + 0.9 * velocity, adam]
        expected = [x - 0.1 * move for x, move in zip(expected, moves, strict=True)]
        np.testing.assert_allclose([x for x, _ in carries], expected * 2, rtol=0, atol=1e-12)
    assert carries[0][1].velocity is None


def test_adam_leaves_float16_alone_without_a_gradient(on_reference):
    optimizer, var = Adam(epsilon=0), np.ones(2, "f2")
    assert optimizer.update(var, var * 0, optimizer.init(var))[0].tolist() == [1, 1]
