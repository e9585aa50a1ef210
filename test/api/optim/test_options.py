"""`accumulate`, `skip_non_finite` and `loss_scale`, alone and with all else that a step meets."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew
from edgewise import optim
from edgewise.optim import SGD, Adam, Adamax, DynamicScale

ONE = np.ones(1, np.float32)
NAN = ONE * np.nan


def run(optimizer, params, *grads, state=None):
    state = optimizer.init(params) if state is None else state
    for g in grads:
        params, state = optimizer.update(params, g, state)
    return params, state


def bits(tree):
    return [(x.dtype, np.asarray(x).tobytes()) for x in ew.tree.leaves(tree)]


def rows(indices, *values):
    return ew.IndexedSlices(np.float32(values)[:, None], np.array(indices))


@pytest.mark.parametrize("kind", [Adamax, Adam, SGD])
@pytest.mark.share(1)
def test_a_skipped_step_changes_no_bit(kind, on_target):
    optimizer = kind(
        0.1, 0.5, weight_decay=0.1, clipvalue=1, constraint=ew.relu, skip_non_finite=True
    )
    start = np.float32([[-0.0], [-2], [3]])
    params = [start, start.astype("float16"), start, np.zeros(0)]
    good = [start, start, rows([0, 2], 1, 1), np.zeros(0)]
    state = run(optimizer, params, good)[1]
    step = on_target(optimizer.update)
    for place, bad in enumerate([start + np.inf, start * np.nan, rows([1, 1], 3e38, 3e38)]):
        found, after = step(params, [*good[:place], bad, *good[place + 1 :]], state)
        assert bits((found, after)) == bits((params, state._replace(skipped=np.int64(1))))


@pytest.mark.share(3)
class TestAccumulation:
    def test_sparse_gradients_change_the_rows_that_any_of_them_named(self, jit):
        settings = {"weight_decay": 0.5, "clipnorm": 1, "constraint": lambda x: x + 1, "epsilon": 1}
        table = np.ones((5, 1), "bfloat16")
        parts = rows([0, 1, 1], 4, 2, -2), rows([0, -1], 2, 8), rows([2], 0), rows([2], 2)
        wholes = rows([0, 1, 4], 3, 0, 4), rows([2], 1)
        found = jit(lambda *xs: run(Adamax(0.1, accumulate=2, **settings), *xs))(table, *parts)
        expected = jit(lambda *xs: run(Adamax(0.1, **settings), *xs))(table, *wholes)
        assert bits((found[0], found[1][:4])) == bits(expected)
        assert found[0][3].item() == 1 and (found[0][[0, 1, 2, 4]] > 1.5).all()

    def test_a_gradient_that_only_some_calls_have(self, on_reference):
        column = np.ones((2, 1), np.float32)
        grads = [ONE, None, column, None], [None, ONE, rows([0], 1), None]
        found, _ = run(SGD(0.5, weight_decay=1, accumulate=2), [ONE, ONE, column, ONE], *grads)
        assert np.concatenate(found, axis=None).tolist() == [0.25, 0.25, 0, 0.25, 1]

    def test_the_mean_does_not_overflow(self, on_reference):
        optimizer = SGD(1, clipvalue=1, accumulate=3, skip_non_finite=True)
        state = run(optimizer, ONE, ONE * 3e38, ONE * 3e38, ONE * -3e38)[1]
        np.testing.assert_allclose(state.accumulated, 1e38, rtol=1e-6)

    def test_a_shorter_window_ends_at_once(self, on_reference):
        _, state = run(SGD(1, accumulate=10), ONE, ONE, 2 * ONE)
        found, state = run(SGD(1, accumulate=2), ONE, 6 * ONE, state=state)
        assert (found.item(), state.step.item(), state.pending.item()) == (-2, 1, 0)

    def test_the_update_has_a_gradient(self, on_reference):
        slopes = ew.grad(lambda grads: run(SGD(1, accumulate=2), ONE, *grads)[0].sum())
        assert np.ravel(slopes([0 * ONE, 0 * ONE])).tolist() == [-0.5, -0.5]


def tiny_loss(w, x):
    """Its gradient is x * 2**-30, which passes through float16."""
    return (w.astype("float16") * x).astype("float32").sum() * 2.0**-30


@pytest.mark.usefixtures("on_reference")
@pytest.mark.share(6)
class TestLossScale:
    X = np.float16([1])

    @pytest.mark.parametrize("clip", [None, "clipvalue", "clipnorm", "global_clipnorm"])
    @pytest.mark.parametrize(("scale", "accumulate"), [(2**20, 1), ("dynamic", 2)])
    def test_the_loss_the_gradient_and_the_limits_are_the_true_ones(self, scale, accumulate, clip):
        limit = {clip: 2.0**-31} if clip else {}
        optimizer = SGD(2.0**29, loss_scale=scale, accumulate=accumulate, **limit)
        state = optimizer.init(ONE)
        for _ in range(accumulate):
            w, state, loss = optimizer.minimize(tiny_loss, ONE, state, self.X)
        assert (w.item(), loss.item()) == (0.75 if clip else 0.5, 2.0**-30)

    def test_update_takes_true_gradients_and_adapts_the_scale(self):
        optimizer = SGD(0.25, loss_scale=DynamicScale(4, growth_interval=2))
        w, state, scales = ONE, None, []
        for g in (ONE, NAN, ONE, ONE, NAN, NAN, NAN):
            w, state = run(optimizer, w, g, state=state)
            scales.append(state.loss_scale.item())
        assert (scales, w.item(), state.skipped.item()) == ([4, 2, 2, 4, 2, 1, 1], 0.25, 4)

    def test_it_stops_growing(self):
        state = run(SGD(loss_scale=DynamicScale(2.0**63, 1)), ONE, ONE, ONE)[1]
        assert state.loss_scale.item() == 2.0**64

    def test_a_fixed_one_skips_and_stays(self):
        w, state = run(SGD(loss_scale=128), ONE, NAN)
        assert (w.item(), state.loss_scale.item(), state.finite_steps) == (1, 128, None)

    def test_a_half_precision_loss(self):
        def after_two(scale, dtype):
            optimizer, w = SGD(0.25, loss_scale=scale), np.ones(1, dtype)
            w, state, _ = optimizer.minimize(np.sum, w, optimizer.init(w))
            w, state, _ = optimizer.minimize(np.sum, w, state)
            return w.item() + state.remainder.item(), state.loss_scale.item()

        assert after_two("dynamic", "float16") == (0.75, 2**15)
        assert after_two(257, "bfloat16") == (0.5, 257)
        with pytest.raises(ew.GradientError, match="float16, can hold"):
            after_two(2**16, "float16")

    @pytest.mark.parametrize("inner", [False, True])
    def test_check_numerics_allows_an_overflow_but_no_nan_in_the_loss(self, inner):
        optimizer = SGD(loss_scale=DynamicScale(2.0**50))
        loss = ew.jit(tiny_loss, check_numerics=inner)
        step = ew.jit(lambda *xs: optimizer.minimize(loss, *xs), check_numerics=not inner)
        w, state, _ = step(ONE, optimizer.init(ONE), self.X)
        assert (w.item(), state.loss_scale.item()) == (1, 2.0**49)
        with pytest.raises(ew.NumericsError):
            step(w, state, self.X * np.nan)


@ew.jit(static_argnames="optimizer", donate_argnames=("params", "state"))
def donating_step(optimizer, params, state, ids):
    return optimizer.minimize(TestTogether.loss, params, state, ids, sparse=True)[:2]


@pytest.mark.share(1)
class TestTogether:
    SETTINGS = {  # noqa: RUF012
        "learning_rate": {"table": optim.CosineDecay(0.1, 9), "w": 0.01, "order": None},
        "weight_decay": {"table": 0, "w": 0.1, "order": 0},
        "frozen": {"table": False, "w": False, "order": True},
        "global_clipnorm": 1,
        "accumulate": 3,
        "loss_scale": DynamicScale(2**15, 2),
    }
    IDS = np.random.default_rng(0).integers(0, 6, (12, 4))

    @staticmethod
    def start():
        table = np.linspace(-1, 2, 21).reshape(7, 3).astype("float16")
        return {"table": table, "w": np.float32([1, -2, 3]), "order": np.int8([2, 0, 1])}

    @staticmethod
    def loss(params, ids):
        w = params["w"][params["order"]].astype("float16")
        return (params["table"][ids] * w).astype("float32").mean() ** 2

    def train(self, optimizer, params, state, batches):
        for ids in batches:
            params, state = donating_step(optimizer, params, state, ids)
        return params, state

    @pytest.mark.parametrize("kind", [Adamax, Adam, SGD])
    def test_a_run_resumes_within_a_window_to_the_same_bits(self, kind, tmp_path):
        optimizer, params, path = kind(**self.SETTINGS), self.start(), tmp_path / "x.safetensors"
        stopped = self.train(optimizer, params, optimizer.init(params), self.IDS[:5])
        assert stopped[1].pending > 0
        ew.save(path, stopped)
        pickled = pickle.dumps(stopped)
        whole = self.train(optimizer, *stopped, self.IDS[5:])
        assert whole[1].step > 1 and whole[1].skipped > 0
        assert bits(whole[0]["table"][6]) == bits(params["table"][6])
        again = kind.from_config(json.loads(json.dumps(optimizer.get_config())))
        like = params, again.init(params)
        for stored in (ew.load(path), ew.load(path, like), pickle.loads(pickled)):
            assert bits(self.train(again, *stored, self.IDS[5:])) == bits(whole)

    def test_in_a_loop_a_branch_and_an_export(self, on_reference, tmp_path):
        optimizer, params = Adamax(**self.SETTINGS), self.start()
        start = params, optimizer.init(params)

        def step(carry, ids):
            return optimizer.minimize(self.loss, *carry, ids, sparse=True)[:2]

        def in_branch(carry, ids):
            return ew.cond(ids[0] >= 0, lambda: step(carry, ids), lambda: carry), None

        ew.trace(step, start, self.IDS[0]).save(tmp_path / "step.ewx")
        exported, carry = ew.load_program(tmp_path / "step.ewx").compile("reference"), start
        for ids in self.IDS:
            carry = exported(carry, ids)
        assert bits(ew.scan(in_branch, start, self.IDS)[0]) == bits(carry)
        assert carry[1].step == (12 - carry[1].skipped) // 3

    def test_a_failed_call_keeps_the_window(self):
        optimizer, params = Adamax(**self.SETTINGS), self.start()
        kept = self.train(optimizer, params, optimizer.init(params), self.IDS[:2])
        before = bits(kept)
        with pytest.raises(ew.BoundsError):
            self.train(optimizer, *kept, self.IDS[:1] + 7)
        assert bits(kept) == before


@pytest.mark.usefixtures("on_reference")
class TestStates:
    OPTIONS = {"accumulate": 2, "loss_scale": DynamicScale(8)}  # noqa: RUF012

    def test_only_options_that_keep_something_extend_it(self):
        assert type(Adamax([1, 2], frozen=[True, False]).init([ONE, ONE])) is optim.AdamaxState
        state = Adamax(skip_non_finite=True).init(ONE)
        assert type(state) is optim.ExtendedAdamaxState and isinstance(state, optim.AdamaxState)
        assert [name for name, x in state._asdict().items() if x is not None] == [
            *("step", "m", "u", "skipped")
        ]

    @pytest.mark.parametrize("with_like", [False, True])
    def test_an_old_checkpoint_goes_on_with_new_options(self, with_like):
        path = Path(__file__).parents[2] / "fixtures/states1/steps.safetensors"
        params = {"half": np.ones(2, "bfloat16"), "full": ONE}
        optimizers = [kind(1e-3, **self.OPTIONS) for kind in (Adamax, Adam, SGD)]
        like = [(params, x.init(params)) for x in optimizers] if with_like else None
        for optimizer, (stored, state) in zip(optimizers, ew.load(path, like), strict=True):
            found, state = run(optimizer, stored, params, params, state=state)
            assert (state.step.item(), state.loss_scale.item()) == (2, 8)
            np.testing.assert_allclose(found["full"], 0.998, rtol=1e-6)

    def test_a_jitted_step_sees_an_option_set_on_an_old_pickle(self):
        path = Path(__file__).parents[2] / "fixtures/pickles1/optimizers.pickle"
        optimizer = pickle.loads(path.read_bytes())[2]
        step = ew.jit(lambda g: run(optimizer, ONE, g)[0])
        assert np.isnan(step(NAN))
        optimizer.skip_non_finite = True
        assert step(NAN) == 1

    def test_turning_an_option_off_loses_no_gradient(self):
        state = run(SGD(**self.OPTIONS), ONE, ONE)[1]
        assert SGD(1).update(ONE, 3 * ONE, state)[0].item() == -1
        assert type(SGD().update(ONE, ONE, state._replace(accumulated=None))[1]) is optim.SGDState


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"accumulate": 0}, "accumulate=0"),
        ({"accumulate": 2.5}, "whole number"),
        ({"accumulate": True}, "accumulate"),
        ({"skip_non_finite": "no"}, "True or False"),
        ({"loss_scale": 0}, "loss_scale=0"),
        ({"loss_scale": True}, "loss_scale"),
        ({"loss_scale": "auto"}, "dynamic"),
        ({"loss_scale": {"initial": 0.5}}, "initial=0.5"),
        ({"loss_scale": {"start": 2}}, "'start'"),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(ew.EdgewiseError, match=words):
        Adam.from_config(settings)
