"""A learning rate and a weight decay for each group of parameters, and frozen parameters."""

import collections
import dataclasses
import json
import types

import numpy as np
import pytest

import edgewise as ew
from edgewise import optim
from edgewise.ir.calls import inline_calls
from edgewise.optim import SGD, Adam, Adamax

pytestmark = pytest.mark.usefixtures("on_reference")

ONE = np.ones(1, np.float32)
Pair = collections.namedtuple("Pair", "w b")
Dense = dataclasses.make_dataclass("Dense", ["w", "b"])
HALVING = optim.ExponentialDecay(0.5, 1, 0.5)


def first_step(optimizer, params, grads=None):
    return optimizer.update(params, params if grads is None else grads, optimizer.init(params))


def through_json(optimizer):
    text = json.dumps(optimizer.get_config(), allow_nan=False)
    return type(optimizer).from_config(json.loads(text))


@pytest.mark.parametrize(
    "nest",
    [
        lambda w, b: {"w": w, "b": b},
        lambda w, b: (w, b),
        Pair,
        Dense,
        lambda w, b: types.MappingProxyType({"w": w, "b": b}),
        lambda w, b: {0: w, 1: b},
        lambda w, b: {("layer", 0): w, None: b},
        lambda w, b: {"w": w, "b": b, "schedule": "relu", "unused": None, "empty": {}},
    ],
)
def test_groups_in_any_container_and_through_json(nest):
    optimizer, params = SGD(nest(HALVING, 0.25), weight_decay=nest(0, 2)), nest(ONE, ONE)
    for same in (optimizer, through_json(optimizer)):
        found = first_step(same, params)[0]
        assert type(found) is type(params) and np.ravel(ew.tree.leaves(found)).tolist() == [
            0.5,
            0.25,
        ]
    assert through_json(optimizer).get_config() == optimizer.get_config()


def test_a_group_is_all_that_is_below_it():
    params = {"body": [Pair(ONE, ONE), Pair(ONE, ONE)], "head": Pair(ONE, ONE)}
    rates = {"head": {"b": 0.5, "w": lambda n: 1 / (n + 8)}, "body": np.float32(0.25)}
    found, _ = first_step(SGD(rates), params)
    assert np.ravel([*found["body"], found["head"]]).tolist() == [0.75] * 4 + [0.875, 0.5]


@dataclasses.dataclass(frozen=True)
class Model:
    layers: list
    ids: object
    activation: object = np.tanh
    width: int = dataclasses.field(default=-1, metadata={"static": True})

    def __call__(self):
        return self.activation(self.layers[0].w * self.layers[0].b)[self.ids].reshape(self.width)


@dataclasses.dataclass
class Scaled:
    by: float

    def __call__(self, x):
        return (x + 1) * self.by


def test_settings_mapped_from_a_model_that_can_be_called():
    model = Model([Dense(ONE * 0, ONE)], np.arange(1))
    settings = {
        "weight_decay": ew.tree.map(lambda x: 0.5, model),
        "frozen": ew.tree.map(lambda x: x.dtype.kind == "i", model),
    }
    rates = Model([Dense(HALVING, 0.25)], None)
    by_name = SGD({"layers": rates.layers, "ids": None}, **settings)
    for optimizer in (SGD(rates, **settings), through_json(by_name)):
        step = ew.jit(lambda *xs: optimizer.minimize(lambda m: m().sum(), *xs))  # noqa: B023
        found, state, _ = step(model, optimizer.init(model))
        assert (found.layers[0].w.item(), found.layers[0].b.item()) == (-0.5, 0.875)
        assert type(found) is Model and (found.activation, state.step) == (np.tanh, 1)


def test_a_dataclass_may_be_a_schedule_or_a_constraint():
    optimizer = SGD(Scaled(0.5), constraint=Dense(Scaled(2), None))
    found = first_step(optimizer, Dense(ONE, ONE))[0]
    assert (found.w.item(), found.b.item()) == (3, 0.5)
    with pytest.raises(ew.TraceError, match="learning_rate is your own function"):
        optimizer.get_config()


def test_new_values_for_groups_do_not_compile_again(compiles):
    def step(rate):
        optimizer = SGD(
            [rate, 0.5], weight_decay=[0, rate], accumulate=int(1 / rate), loss_scale=rate
        )
        params = [ONE, ONE]
        optimizer.minimize(lambda p: (p[0] + p[1]).sum(), params, first_step(optimizer, params)[1])

    step(0.5)
    count = len(compiles)
    step(0.25)
    assert len(compiles) == count


def test_a_jitted_step_follows_changes_to_a_group():
    optimizer = SGD({"w": 0.5, "b": 0.5}, weight_decay=Dense(0, 0), frozen={"w": False, "b": False})
    step = ew.jit(lambda params: first_step(optimizer, params)[0])
    assert step({"w": ONE, "b": ONE})["w"].item() == 0.5
    optimizer.learning_rate["w"] = 0.25
    assert step({"w": ONE, "b": ONE})["w"].item() == 0.75
    optimizer.weight_decay.w = 1
    assert step({"w": ONE, "b": ONE})["w"].item() == 0.5
    optimizer.frozen["w"] = True
    assert step({"w": ONE, "b": ONE})["w"].item() == 1


class TestFrozen:
    PARAMS = {"ids": np.array([1, 0]), "table": np.float32([2, 3]), "w": np.float32([1, 1])}  # noqa: RUF012
    FROZEN = {"ids": True, "table": np.True_, "w": None}  # noqa: RUF012

    @staticmethod
    def loss(params):
        return (np.sin(params["table"])[params["ids"]] * params["w"]).sum()

    def test_they_have_no_state_and_come_back_as_they_are(self):
        optimizer = Adam(0.5, weight_decay=1, frozen=self.FROZEN, accumulate=2)
        state = optimizer.init(self.PARAMS)
        grads = {"ids": None, "table": np.float32([np.nan, 1]), "w": np.float32([1, 1])}
        params, state = optimizer.update(self.PARAMS, grads, state)
        params, state, _ = optimizer.minimize(self.loss, params, state, strict=True)
        assert params["ids"] is self.PARAMS["ids"] and params["table"] is self.PARAMS["table"]
        np.testing.assert_allclose(params["w"], 0, atol=1e-6)
        for tree in (state.m, state.v, state.accumulated):
            assert (tree["ids"], tree["table"], tree["w"].shape) == (None, None, (2,))

    def test_no_gradient_is_built_for_them(self):
        def kinds(frozen):
            optimizer = SGD(frozen={**self.FROZEN, "table": frozen})
            state = optimizer.init(self.PARAMS)
            program = ew.trace(lambda p: optimizer.minimize(self.loss, p, state), self.PARAMS)
            return {op.kind.name for op in inline_calls(program._function).walk()}

        assert {"cos", "scatter"} <= kinds(False) - kinds(True)

    def test_their_gradients_count_for_no_norm_and_no_skip(self):
        optimizer = SGD(1, frozen=[True, False], global_clipnorm=0.5, skip_non_finite=True)
        found, state = first_step(optimizer, [ONE, ONE], [ONE * np.inf, ONE])
        assert (found[1].item(), state.skipped.item()) == (0.5, 0)

    def test_one_that_thaws_starts_from_zero(self):
        optimizer, half = SGD(0.25, 0.5, frozen=[True, False]), ONE.astype("bfloat16")
        params, state = first_step(optimizer, [half, ONE])
        assert state.remainder is None
        optimizer.frozen = [False, True]
        params, state = optimizer.update(params, [ONE, ONE], state)
        assert [x.item() for x in params] == [0.75, 0.75]
        assert (state.velocity[0].item(), state.velocity[1], state.remainder[0].item()) == (
            1,
            None,
            0,
        )


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Adamax({"w": [0.1, -1]}), ew.GradientError, r"learning_rate\.w\.1=-1"),
        (lambda: Adamax(weight_decay={"w": np.ones(2)}), ew.ShapeError, r"for weight_decay\.w"),
        (lambda: Adamax(weight_decay=HALVING).init(ONE), ew.DTypeError, "weight_decay"),
        (lambda: SGD({"w": "fast"}).init({"w": ONE}), ew.DTypeError, r"learning_rate\.w"),
        (lambda: SGD({"w": 1}).init({"w": ONE, "b": ONE}), ew.TraceError, r"keys \['w', 'b'\]"),
        (lambda: SGD({"w": 1, "c": 1}).init({"w": ONE}), ew.TraceError, r"keys \['w', 'c'\]"),
        (lambda: SGD([0.1]).init(ONE), ew.TraceError, "the parameters have an array"),
        (lambda: first_step(SGD([1, None]), [ONE, ONE]), ew.TraceError, "params.1 has no learning"),
        (lambda: SGD(frozen={"w"}), ew.TraceError, "True and False"),
        (lambda: SGD(frozen=["w"]).init([ONE]), ew.TraceError, r"frozen\.0 is 'w'"),
        (lambda: SGD(frozen=True).init(ONE), ew.GradientError, "every parameter is frozen"),
        (lambda: SGD().init([np.arange(2)]), ew.DTypeError, "mark it as frozen"),
        (lambda: SGD({"w": abs}).get_config(), ew.TraceError, r"learning_rate\.w is your own"),
        (lambda: SGD({int: 1}).get_config(), ew.TraceError, "JSON cannot hold"),
        (
            lambda: SGD.from_config({"frozen": {"pairs of key and value": 1}}),
            ew.ParseError,
            "config",
        ),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_loss_that_assigns_to_a_frozen_field_is_refused():
    def loss(params):
        params.b = params.b + 1
        return params.w.sum()

    optimizer, params = SGD(frozen=Dense(False, True)), Dense(ONE, ONE)
    with pytest.raises(ew.TraceError, match="changes a Dense that is an argument"):
        optimizer.minimize(loss, params, optimizer.init(params))
