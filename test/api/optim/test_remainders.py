"""Half-precision parameters learn from steps that are smaller than their spacing."""

import numpy as np
import pytest
import safetensors.numpy

import edgewise as ew
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import TARGETS, compile_for
from edgewise.optim import SGD, Adam, Adamax

HALVES = ["bfloat16", "float16"]
ONE = np.ones(1, "bfloat16")


def run(optimizer, params, grads, steps, state=None):
    def step(carry, _):
        return optimizer.update(carry[0], grads, carry[1]), None

    state = optimizer.init(params) if state is None else state
    return ew.scan(step, (params, state), length=steps)[0]


def exact(var, remainder):
    return np.asarray(var, np.float64) + np.asarray(remainder)


@pytest.mark.share(2)
def test_adamax_with_its_defaults(on_target):
    params = {dtype: np.ones(70, dtype) for dtype in HALVES}
    found, state = on_target(lambda x: run(Adamax(), x, x, 200))(params)
    for dtype in HALVES:
        np.testing.assert_array_equal(found[dtype], np.full(70, 0.8, dtype), strict=True)
        np.testing.assert_allclose(exact(found[dtype], state.remainder[dtype]), 0.8, atol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "gradient", "wanted"),
    [
        (Adam(1e-4), 1, 0.99),
        (SGD(1e-4), -1, 1.01),
        (SGD(1e-4, 0.5, nesterov=True), 1, 1 - 1e-4 * (200 - 1)),
        (Adamax(weight_decay=0.1), 0, 0.9999**100),
        (SGD(1e-4, constraint=ew.relu), 1, 0.99),
    ],
    ids=["adam", "sgd", "momentum", "decay", "constraint"],
)
@pytest.mark.share(2)
def test_every_optimizer_on_dense_and_sparse_gradients(jit, optimizer, gradient, wanted):
    params = [np.ones((3, 2), dtype) for dtype in HALVES * 2]
    dense = np.full((3, 2), gradient, np.float32)
    rows = ew.IndexedSlices(dense[:2] / 2, np.array([2, -1]))
    found, state = jit(lambda x: run(optimizer, x, [dense, dense, rows, rows], 100))(params)
    for var, remainder, first in zip(found, state.remainder, [wanted, wanted, 1, 1], strict=True):
        expected = np.array([[first] * 2, [first] * 2, [wanted] * 2])
        np.testing.assert_allclose(exact(var, remainder), expected, atol=1e-5)
        np.testing.assert_array_equal(var, expected.astype(var.dtype))


@pytest.mark.usefixtures("on_reference")
class TestStates:
    def test_wider_parameters_have_no_remainder(self):
        params = [np.ones(2, np.float32), np.ones(2)]
        assert run(Adamax(), params, params, 1)[1].remainder is None
        remainder = run(Adamax(), [*params, ONE], [*params, None], 1)[1].remainder
        assert remainder[:2] == [None, None] and remainder[2].tolist() == [0]

    def test_a_constraint_that_moves_a_value_drops_its_remainder(self):
        optimizer = SGD(0.01, constraint=lambda x: np.minimum(x, 1))
        var, state = run(optimizer, ONE, -ONE, 1)
        assert (var.item(), state.remainder.item()) == (1, 0)

    def test_a_value_that_the_user_replaced_does_not_get_the_old_remainder(self):
        state = run(SGD(1e-3), ONE, ONE, 1)[1]
        var, state = SGD(1e-3).update(ONE * 0, ONE * 0, state)
        assert (var.item(), state.remainder.item()) == (0, 0)

    def test_an_overflow_stays_infinite(self):
        var, state = run(SGD(1e3), np.float16([65000]), np.float16([-1]), 3)
        assert (var.item(), state.remainder.item()) == (np.inf, 0)

    def test_a_loop_takes_a_state_without_remainder(self):
        old = Adamax().init(ONE)._replace(remainder=None)
        assert run(Adamax(), ONE, ONE, 200, old)[0].item() == np.array(0.8, "bfloat16")

    @pytest.mark.parametrize("order", [1, -1])
    @pytest.mark.parametrize("choice", [True, False])
    def test_a_branch_takes_a_state_without_remainder(self, order, choice):
        old = SGD().init(ONE)._replace(remainder=None)
        branches = [lambda state: SGD(1e-3).update(ONE, ONE, state)[1], lambda state: state]
        state = ew.cond(np.bool_(choice), *branches[::order], old)
        stepped = choice == (order == 1)
        assert state.remainder.item() == pytest.approx(-1e-3 * stepped, abs=1e-7)

    def test_another_tools_file_may_lack_the_remainder(self, tmp_path):
        path, like = tmp_path / "state.safetensors", SGD().init(ONE)
        safetensors.numpy.save_file({"step": np.array(3)}, path)
        assert ew.load(path, like).remainder.tolist() == [0]
        safetensors.numpy.save_file({"step": np.array(3), "remainder": np.float32([0.25])}, path)
        assert ew.load(path, like).remainder.tolist() == [0.25]

    def test_a_remainder_of_another_shape_is_refused(self):
        with pytest.raises(ew.ShapeError, match=r"state\.remainder of params"):
            SGD().update(ONE, ONE, SGD().init(np.ones(2, "bfloat16")))


def test_a_sparse_step_only_scatters_into_the_tables():
    table, wide = ew.Spec((10**6, 4), "bfloat16"), ew.Spec((10**6, 4), "float32")
    rows = ew.IndexedSlices(np.ones((3, 4), "f4"), np.arange(3))
    program = ew.trace(Adamax().update, table, rows, ew.optim.AdamaxState(np.int64(0), *[wide] * 3))
    module = compile_for(program._function, TARGETS["cpu"], Convention(donated=[0, 3, 4, 5, 6]))
    assert module.aliases == {0: 0, 3: 1, 4: 2, 5: 3, 6: 4}
    large = [op for op in module.function.walk() for x in op.results if 10**6 in x.shape]
    assert [op.kind.name for op in large if op.kind.name != "bitcast"] == ["scatter"] * 4
