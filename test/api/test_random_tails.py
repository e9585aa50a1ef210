"""Rare events come as often as they should, and a row with nothing to draw is an error."""

import numpy as np
import pytest
from scipy import stats

import edgewise as ew
from edgewise import random
from edgewise.random import _distributions, _fractions

KEY = np.array([0, 7], np.uint32)
inf, nan = np.inf, np.nan
SMALL = 1.37 * 10.0 ** -np.arange(1, 13)
FRACTIONS = np.concatenate([SMALL, 1 - SMALL])


@pytest.fixture
def chosen_bits(monkeypatch):
    """A "key" is then the generator's two words for each element, so no event has to be awaited."""

    def words(key, counter):
        return [x._value for x in key]

    for module in (_distributions, _fractions):
        monkeypatch.setattr(module, "threefry", words)


def key_for(fractions):
    scaled = (fractions * 2.0**64).astype(np.uint64)
    high, low = (scaled >> 32).astype(np.uint32), scaled.astype(np.uint32)
    return [high ^ low, low]


@pytest.mark.share(2)
def test_each_draw_is_the_quantile_of_its_bits(on_target, chosen_bits):
    def draw(key, around_half, for_normal, pairs, logits, p):
        shape = FRACTIONS.shape
        return (
            [random.uniform(key, shape, dtype) for dtype in ("float32", "bfloat16")],
            random.uniform(key, shape, low=-1, high=0),
            random.uniform(around_half, SMALL.shape, low=-1, high=1),
            random.normal(for_normal, shape),
            [random.bernoulli(key, x) for x in p],
            [random.categorical(pairs, x) for x in logits],
        )

    areas = (FRACTIONS * 2.0**40).astype(np.uint64)  # With the angle 0, a draw is the radius.
    for_normal = [(areas >> 8).astype(np.uint32), (areas & 255).astype(np.uint32)]
    # Against noise of 0, a token wins if log(1 - u) > -exp(logit).
    pairs = key_for(np.stack([np.full(24, np.exp(-1)), FRACTIONS], axis=1))
    even = np.stack([np.zeros(24), np.log(-np.log(FRACTIONS))], axis=1)
    logits = [(even + np.array([0, shift])).astype(np.float32) for shift in (0.01, -0.01)]
    p = [FRACTIONS + sign * np.tile(SMALL, 2) / 100 for sign in (1, -1)]
    uniform, negative, centred, normal, bernoulli, tokens = on_target(draw)(
        key_for(FRACTIONS), key_for(0.5 + SMALL), for_normal, pairs, logits, p
    )
    for found, spacing in zip(uniform, [2.0**-23, 2.0**-7], strict=True):
        assert (found.astype(float) <= FRACTIONS).all()
        np.testing.assert_allclose(found.astype(float), FRACTIONS, rtol=spacing, atol=2.0**-52)
    np.testing.assert_allclose(negative, FRACTIONS - 1, rtol=2.0**-23, atol=2.0**-52)
    np.testing.assert_allclose(centred, 2 * SMALL, rtol=2.0**-23, atol=2.0**-51)
    np.testing.assert_allclose(normal, stats.rayleigh.ppf((areas + 0.5) / 2**40), rtol=1e-5)
    assert bernoulli[0].all() and not bernoulli[1].any()
    assert tokens[0].all() and not tokens[1].any()


def test_dropout_at_a_rate_near_0_or_1(chosen_bits, on_reference):
    key, x = key_for(np.array([1e-10, 1e-8, 1 - 1e-8, 1 - 1e-10])), np.ones(4, np.float32)
    assert ew.nn.dropout(key, x, 1e-9, training=True).tolist() == [1, 1, 1, 0]
    np.testing.assert_allclose(ew.nn.dropout(key, x, 1 - 1e-9, training=True), [1e9, 0, 0, 0], 1e-6)


def count(event, rounds):
    """How often it comes in so many draws of an array."""

    def step(total, i):
        return total + event(random.fold_in(KEY, i)).sum(), None

    return int(ew.scan(step, 0, np.arange(rounds))[0])


@pytest.mark.share(0)
def test_rare_tokens_come():
    logits = np.full((64, 65536), -19, np.float32)
    logits[:, 0] = 0
    assert 6 <= count(lambda key: random.categorical(key, logits) > 0, 640) <= 28  # 15 expected


@pytest.mark.parametrize(
    "event",
    [
        lambda key: random.bernoulli(key, 1e-12, 2**20),
        lambda key: ~random.bernoulli(key, 1 - 1e-12, 2**20),
        lambda key: random.uniform(key, 2**20) < 1e-12,
        lambda key: random.uniform(key, 2**20, "bfloat16") < 1e-12,
    ],
)
@pytest.mark.share(1)
def test_what_has_odds_of_1e_12_does_not_come_in_1e8_draws(event):
    assert count(event, 100) == 0


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.share(1)
def test_half_precision_has_small_numbers(dtype):
    found = count(lambda key: random.uniform(key, 2**20, dtype) < 2.0**-13, 1)
    assert stats.binomtest(found, 2**20, 2.0**-13).pvalue > 0.001


def test_equal_bounds_are_not_rounded_down(on_reference):
    assert (random.uniform(KEY, 1000, low=0.1, high=0.1) == np.float32(0.1)).all()


def test_the_gradient_reaches_the_bounds_of_uniform(on_reference):
    slope = ew.grad(lambda high: random.uniform(KEY, 5, high=high).sum())(np.float32(3))
    np.testing.assert_allclose(slope, random.uniform(KEY, 5).sum(), rtol=1e-6)


@pytest.mark.share(2)
def test_a_row_with_nothing_to_draw(on_target):
    draw = on_target(lambda logits: random.categorical(KEY, logits, axis=0))
    assert draw(np.float32([[-inf, 3], [0, -inf]])).tolist() == [1, 0]
    for row in ([-inf, -inf], [0, nan], [-nan, inf], [inf, -inf]):
        with pytest.raises(ew.NumericsError, match="has NaN, or none that is finite"):
            draw(np.float32([[0, 1], row]).T)


def test_infinite_logits_share_the_draws(on_reference):
    drawn = random.categorical(KEY, np.tile(np.float16([inf, 6e4, inf]), (1000, 1)))
    first, finite, last = np.bincount(np.asarray(drawn))
    assert finite == 0 and min(first, last) > 440
