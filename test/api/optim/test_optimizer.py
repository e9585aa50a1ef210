"""What the optimizers share: the order of a step, schedules, configs and refusals."""

import json

import numpy as np
import pytest

import edgewise as ew
from edgewise import optim
from edgewise.ir.calls import inline_calls
from edgewise.optim import SGD, Adam, Adamax
from edgewise.runtime import xla

ONES = np.ones((4, 2), np.float32)


def f32(*values):
    return np.array(values, np.float32)


def first_step(optimizer, params, grads):
    return optimizer.update(params, grads, optimizer.init(params))


@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm"])
def test_order_of_a_step(jit, clip):
    """A large epsilon keeps the size of the gradient in the result."""
    settings = {"weight_decay": 0.5, "clipvalue": 0.7, clip: 1, "constraint": lambda x: x * x}
    optimizer = Adamax(0.1, epsilon=1, **settings)
    grads = {"table": ew.IndexedSlices(f32([5, 1], [-2, 3]), np.array([3, -1])), "b": f32(12)}
    params, state = jit(lambda *xs: first_step(optimizer, *xs))({"table": ONES, "b": f32(2)}, grads)
    row, b = (f32(0.6, 0.7), 0.7) if clip == "clipnorm" else (f32(3, 4) / 13, 0.7)
    expected = ONES.copy()
    expected[3] = (0.95 - 0.1 * row / (row + 1)) ** 2
    np.testing.assert_allclose(params["table"], expected, rtol=1e-6)
    np.testing.assert_allclose(params["b"], (1.9 - 0.1 * b / (b + 1)) ** 2, rtol=1e-6)
    np.testing.assert_allclose(state.u["table"], [[0, 0]] * 3 + [row], rtol=1e-6)


def test_repeated_half_precision_rows_are_summed_and_clipped_in_float32(jit):
    rows = ew.IndexedSlices(np.full((3000, 1), 100, "f2"), np.zeros(3000, np.uint8))
    step = jit(lambda x, g: [first_step(Adamax(clipnorm=c), x, g)[1].u for c in (None, 2)])
    np.testing.assert_allclose(step(np.ones((1, 1), "f2"), rows), [[[300000]], [[2]]], rtol=1e-6)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 3), (37,)])
def test_indices_of_any_shape(shape, on_reference):
    rng = np.random.default_rng(0)
    indices, values = rng.integers(-4, 4, shape), rng.integers(9, size=(*shape, 2)).astype("f4")
    expected = ONES.copy()
    np.subtract.at(expected, indices, values)
    found, _ = first_step(SGD(1), ONES, ew.IndexedSlices(values, indices))
    np.testing.assert_array_equal(found, expected)


def test_a_sparse_step_only_scatters_into_the_tables():
    optimizer = Adamax(weight_decay=0.1, global_clipnorm=1, constraint=ew.relu)
    table = ew.Spec((10**9, 8), "float32")

    def step(table, state, ids):
        return optimizer.minimize(lambda t: (t[ids] ** 2).sum(), table, state, sparse=True)

    state = optim.AdamaxState(np.int64(0), table, table)
    program = ew.trace(step, table, state, ew.Spec(("n",), "int32"))
    large = [
        op for op in inline_calls(program._function).walk() for x in op.results if 10**9 in x.shape
    ]
    assert [op.kind.name for op in large] == ["scatter"] * 3


@pytest.mark.usefixtures("on_reference")
class TestTrees:
    def test_none_leaves_a_parameter_alone(self):
        optimizer = Adamax(0.5, weight_decay=1, constraint=lambda x: x + 10)
        params = {"a": f32(1), "frozen": [f32(2), f32(3)]}
        params, state = first_step(optimizer, params, {"frozen": None, "a": f32(1)})
        assert params["a"].item() == pytest.approx(10)
        assert [x.item() for x in params["frozen"] + state.m["frozen"]] == [2, 3, 0, 0]

    def test_constraint_for_each_parameter(self):
        optimizer = SGD(1, constraint={"a": ew.relu, "b": None, "c": abs})
        params = {"a": 1.0, "b": 1.0, "c": (1.0, 2.0)}
        found, _ = first_step(optimizer, params, {"a": 4.0, "b": 4.0, "c": (4.0, 4.0)})
        assert [x.item() for x in (found["a"], found["b"], *found["c"])] == [0, -3, 3, 2]

    def test_a_list_of_arrays_is_several_parameters(self):
        found, state = first_step(SGD(1, 0.5), [f32(1), f32(2)], [f32(1), f32(3)])
        assert [x.tolist() for x in found + state.velocity] == [[0], [-1], [1], [3]]

    def test_minimize_skips_what_has_no_path(self):
        def loss(params, x):
            return (params["a"] * x).sum() + params["b"].argmax(), "aux"

        optimizer, params = Adamax(0.5, weight_decay=0.5), {"a": f32(1, 1), "b": f32(1)}
        args = loss, params, optimizer.init(params), f32(2, -3)
        found, state, (value, aux) = optimizer.minimize(*args, has_aux=True)
        np.testing.assert_allclose(found["a"], [0.25, 1.25], rtol=1e-6)
        assert (found["b"].item(), state.step.item(), value.item(), aux) == (1, 1, -1, "aux")
        with pytest.raises(ew.GradientError, match=r"params\.b has no gradient: argmax blocks it"):
            optimizer.minimize(*args, has_aux=True, strict=True)
        with pytest.raises(ew.GradientError, match="no parameter has a gradient"):
            optimizer.minimize(lambda p: np.round(p["a"]).sum(), *args[1:3])


def test_new_values_do_not_compile_again(monkeypatch):
    def steps(x):
        optimizer = Adamax(x, x, np.float32(x), x, weight_decay=x, clipvalue=x, global_clipnorm=x)
        found = [first_step(optimizer, ONES, ONES)[0]]
        optimizer.learning_rate = optim.ExponentialDecay(x, 10 * x, x)
        found.append(optimizer.minimize(lambda w: w.sum(), ONES, optimizer.init(ONES))[0])
        return [*found, traced(ONES, x)]

    traced = ew.jit(lambda w, x: first_step(Adamax(x, beta_2=x), w, w)[0])
    before = steps(0.5)
    monkeypatch.setattr(xla, "compile_module", lambda *_, **__: pytest.fail("compiled again"))
    for old, new in zip(before, steps(0.25), strict=True):
        assert (np.asarray(old) < np.asarray(new)).all()


SCHEDULES = [
    (optim.InverseTimeDecay(1, 2, 0.5), [1, 1 / 1.25, 1 / 1.5, 1 / 1.75, 0.5, 1 / 2.25]),
    (optim.InverseTimeDecay(1, 2, 1, staircase=True), [1, 1, 1 / 2, 1 / 2, 1 / 3, 1 / 3]),
    (optim.ExponentialDecay(1, 2, 0.25), [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32]),
    (optim.ExponentialDecay(2, 3, 0.5, staircase=True), [2, 2, 2, 1, 1, 1]),
    (optim.PiecewiseConstant([1, 4], np.array([3, 2, 1])), [3, 2, 2, 2, 1, 1]),
    (optim.CosineDecay(1, 3), [1, 0.75, 0.25, 0, 0, 0]),
    (optim.CosineDecay(4, 2, warmup_steps=2, final_rate=1), [0, 2, 4, 2.5, 1, 1]),
]


@pytest.mark.parametrize(
    ("schedule", "rates"), [*SCHEDULES, (lambda t: t + 0.5, np.arange(0.5, 6))]
)
def test_a_schedule_is_called_with_the_steps_taken(schedule, rates, on_reference):
    np.testing.assert_allclose(schedule(np.arange(6)), rates, atol=1e-15)
    optimizer = SGD(schedule)
    for update in (optimizer.update, ew.jit(optimizer.update)):
        x, state = 0.0, optimizer.init(0.0)
        for total in np.cumsum(rates):
            x, state = update(x, -1.0, state)
            assert x.item() == pytest.approx(total, abs=1e-14)


@pytest.mark.parametrize(
    "optimizer",
    [
        Adamax(np.float32(0.5), 0.8, 0.9, 0.1, variant="torch", weight_decay=0.1, clipvalue=0.5),
        Adam(0.1, 0.7, clipnorm=np.array(0.25)),
        SGD(0.1, 0.9, nesterov=True, global_clipnorm=2),
        *(Adamax(schedule) for schedule, _ in SCHEDULES),
    ],
)
def test_config_round_trips_through_json(optimizer, on_reference):
    config = optimizer.get_config()
    copy = type(optimizer).from_config(json.loads(json.dumps(config)))
    assert copy.get_config() == config
    state = optimizer.init(ONES)._replace(step=3)
    np.testing.assert_array_equal(*(o.update(ONES, ONES, state)[0] for o in (optimizer, copy)))


def test_default_config():
    numbers = {"learning_rate": 1e-3, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7}
    unset = dict.fromkeys(["clipvalue", "clipnorm", "global_clipnorm", "constraint"])
    assert Adamax().get_config() == {**numbers, "variant": "keras", "weight_decay": 0, **unset}


def sparse(values, indices, params=ONES):
    return first_step(Adamax(), params, ew.IndexedSlices(values, indices))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Adamax(f32(1)), ew.ShapeError, "scalar for learning_rate"),
        (lambda: Adamax(clipnorm=[1, 2]), ew.ShapeError, "scalar for clipnorm"),
        (lambda: Adamax("fast"), ew.DTypeError, "learning_rate holds strings"),
        (lambda: Adamax(-1), ValueError, "learning_rate=-1"),
        (lambda: Adamax(beta_2=1.5), ValueError, "beta_2=1.5"),
        (lambda: setattr(Adam(), "epsilon", np.nan), ValueError, "epsilon=nan"),
        (lambda: Adamax(variant="jax"), ew.DTypeError, "no variant 'jax'"),
        (lambda: SGD(clipnorm=1, global_clipnorm=1), ValueError, "both"),
        (lambda: SGD(constraint={"a": "relu"}), ew.TraceError, "constraint"),
        (lambda: SGD(constraint=abs).get_config(), ew.TraceError, "constraint is your own"),
        (lambda: SGD(lambda t: 1.0).get_config(), ew.TraceError, "learning_rate is your own"),
        (lambda: SGD.from_config({"lr": 1}), ew.ParseError, "'lr'"),
        (lambda: SGD.from_config({"learning_rate": {}}), ew.ParseError, "no schedule"),
        (lambda: optim.PiecewiseConstant([2, 1], [1, 2, 3]), ew.ShapeError, "boundaries"),
        (lambda: optim.CosineDecay(1, 0), ValueError, "decay_steps=0"),
        (lambda: Adamax().init({"n": np.arange(2)}), ew.DTypeError, "cannot train params.n"),
        (lambda: Adamax().update(ONES, ONES, Adam().init(ONES)), ew.TraceError, "AdamState"),
        (lambda: SGD(1, 0.5).update(ONES, ONES, SGD().init(ONES)), ew.TraceError, "SGDState"),
        (lambda: Adam().update(ONES, ONES, Adam().init(ONES[0])), ew.ShapeError, "state.m of"),
        (lambda: first_step(SGD(), {"a": ONES}, {"b": ONES}), ew.TraceError, "grads must be"),
        (lambda: first_step(SGD(), ONES, ONES[0]), ew.ShapeError, "gradient of params is"),
        (lambda: first_step(SGD(), ONES, ONES > 0), ew.DTypeError, "gradient of params"),
        (lambda: first_step(SGD(), [ONES], [None]), ew.GradientError, "no parameter"),
        (lambda: first_step(SGD(lambda t: ONES), ONES, ONES), ew.ShapeError, "learning_rate"),
        (lambda: first_step(SGD(constraint=ew.sum), ONES, ONES), ew.ShapeError, "constraint's"),
        (lambda: sparse(ONES, [0, 1]), ew.ShapeError, "for indices"),
        (lambda: sparse(ONES[:1, :1], [0]), ew.ShapeError, "gradient of params is"),
        (lambda: sparse(ONES[0], [0, 1]), ew.ShapeError, "gradient of params is"),
        (lambda: sparse(ONES[:1], [0.0]), ew.DTypeError, "cannot index"),
        (lambda: sparse(ONES[:1], [-5]), ew.BoundsError, "index -5 .* size 4"),
        (lambda: sparse(f32(1), [0], 1.0), ew.ShapeError, "no rows"),
    ],
)
def test_refusals(call, error, words, on_reference):
    with pytest.raises(error, match=words) as caught:
        call()
    assert isinstance(caught.value, ew.EdgewiseError)
    assert caught.value.location.file.endswith("test_optimizer.py")
