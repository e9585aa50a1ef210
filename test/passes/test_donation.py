"""A step that raises leaves the parameters, the moments and the count usable and unchanged."""

import numpy as np
import pytest

import edgewise as ew
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import TARGETS, compile_for
from edgewise.frontend.core import trees

OPTIMIZERS = {
    "adamax": ew.optim.Adamax(0.1),
    "adamax with everything": ew.optim.Adamax(
        ew.optim.CosineDecay(0.1, 9), weight_decay=0.1, global_clipnorm=1, constraint=ew.relu6
    ),
    "adam": ew.optim.Adam(0.1),
}
IDS, SCALE = np.array([1, 5, 1]), np.full(4, 2, np.float32)


def loss(params, ids, scale):
    return (params["table"][ids] * params["half"] * params["w"] * np.log(scale)).sum()


def start(optimizer):
    shapes = {
        "table": ((6, 4), "f4"),
        "w": ((4,), "f4"),
        "half": ((4,), "f2"),
        "idle": ((4,), "f4"),
    }
    rng = np.random.default_rng(0)
    params = {k: ew.asarray(rng.uniform(1, 2, shape).astype(t)) for k, (shape, t) in shapes.items()}
    return params, optimizer.init(params)


def bits(tree):
    return [np.array(x).tobytes() for x in trees.flatten(tree)[0]]


@pytest.mark.parametrize(
    ("name", "sparse"), [("adamax", False), ("adamax with everything", True), ("adam", True)]
)
@pytest.mark.share(1)
def test_failed_donating_step(jit, name, sparse):
    optimizer = OPTIMIZERS[name]

    @jit(donate_argnames=("params", "state"), check_numerics=True)
    def step(params, state, ids, scale):
        return optimizer.minimize(loss, params, state, ids, scale, sparse=sparse)[:2]

    undisturbed = bits(step(*step(*start(optimizer), IDS, SCALE), IDS, SCALE))
    carry = step(*start(optimizer), IDS, SCALE)
    before = bits(carry)
    for ids, scale, error in [
        (np.array([1, 6, 2]), SCALE, ew.BoundsError),
        (np.array([-7, 0, 2]), SCALE, ew.BoundsError),
        (IDS, SCALE * 0, ew.NumericsError),
        (IDS, SCALE * np.nan, ew.NumericsError),
        (IDS, SCALE[:3], ew.ShapeError),
    ]:
        with pytest.raises(error):
            step(*carry, ids, scale)
        assert bits(carry) == before
    assert bits(step(*carry, IDS, SCALE)) == undisturbed
    with pytest.raises(ew.BackendError, match="donated"):
        np.asarray(carry[0]["table"])


def test_failure_that_shows_only_in_the_new_values(jit):
    optimizer = ew.optim.SGD(1e30, 0.5)
    update = jit(optimizer.update, donate_argnames=("params", "state"), check_numerics=True)
    params, state = start(optimizer)
    before = bits((params, state))
    rows = ew.IndexedSlices(np.full((3, 4), 1e30, np.float32), IDS)
    with pytest.raises(ew.NumericsError, match="update result is not finite"):
        update(params, {"table": rows, "w": SCALE, "half": None, "idle": None}, state)
    assert bits((params, state)) == before


def test_bare_update_consumes_nothing_whether_it_fails_or_not():
    optimizer = OPTIMIZERS["adamax"]
    table = np.ones((6, 4), np.float32)
    params = [table, ew.asarray(SCALE)]
    state = optimizer.init(params)
    before = bits((params, state))
    with pytest.raises(ew.BoundsError, match="index 6 is out of range for axis 0 of size 6"):
        optimizer.update(params, [ew.IndexedSlices(table[:3], IDS + 1), SCALE], state)
    optimizer.update(params, [ew.IndexedSlices(table[:3], IDS), SCALE], state)
    assert bits((params, state)) == before


def test_own_step_with_swapped_and_chained_updates(jit):
    @jit(donate_argnames=("a", "b", "count"))
    def step(a, b, count, i, j):
        return b.at[i].add(1.0).at[j].set(7.0), a * 2, count + 1

    carry = ew.asarray(np.arange(40.0)), ew.asarray(-np.arange(40.0)), ew.asarray(0)
    before = bits(carry)
    for i, j in [(0, 40), (40, 0)]:
        with pytest.raises(ew.BoundsError, match="index 40"):
            step(*carry, np.array([i]), np.array([j]))
        assert bits(carry) == before
    b, a, count = step(*carry, np.array([0]), np.array([1]))
    assert (b.tolist()[:3], a.tolist()[:2], count.item()) == ([1, 7, -2], [0, 2], 1)


def test_a_checked_sparse_step_keeps_its_donation_and_selects_no_table():

    optimizer, table = ew.optim.Adamax(), ew.Spec((10**6, 4), "float32")
    state = ew.optim.AdamaxState(np.int64(0), table, table)
    program = ew.trace(optimizer.update, table, ew.IndexedSlices(np.ones((3, 4), "f4"), IDS), state)
    prepared = compile_for(program._function, TARGETS["cpu"], Convention(donated=[0, 3, 4, 5]))
    assert prepared.aliases == {0: 0, 3: 1, 4: 2, 5: 3}
    large = [op for op in prepared.function.walk() for x in op.results if 10**6 in x.shape]
    assert [op.kind.name for op in large] == ["scatter"] * 3
