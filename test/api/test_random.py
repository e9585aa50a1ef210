import jax
import numpy as np
import pytest
from scipy import special, stats

import edgewise as ew
from edgewise import random

pytestmark = pytest.mark.share(10)

KEY = np.array([0, 7], np.uint32)
COUNT = 20_000

# Key, counter and result, from the known-answer vectors of Random123 (threefry2x32, 20 rounds).
KNOWN_ANSWERS = [
    ((0, 0), 0, (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), 0xFFFFFFFF_FFFFFFFF, (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), 0x243F6A88_85A308D3, (0xC4923A9C, 0x483DF7A0)),
]


@pytest.mark.parametrize("backend", ["xla", "reference"])
def test_known_answers(backend):
    encrypt = ew.jit(random.fold_in, backend=backend)
    for key, counter, expected in KNOWN_ANSWERS:
        found = encrypt(np.array(key, np.uint32), np.array(counter, np.uint64))
        assert np.asarray(found).tolist() == list(expected)


def test_keys_and_bits_are_those_of_jax():
    keys, bits = ew.jit(lambda s: (random.split(random.key(s), 3), random.bits(KEY, (2, 5))))(7)
    with jax.threefry_partitionable(True):
        np.testing.assert_array_equal(keys, jax.random.split(jax.random.PRNGKey(7), 3))
        np.testing.assert_array_equal(bits, jax.random.bits(jax.random.PRNGKey(7), (2, 5)))
    assert np.asarray(random.key(-1)).tolist() == [2**32 - 1] * 2
    assert np.asarray(random.key(2**32 + 5)).tolist() == [1, 5]


LOGITS = np.array([0, 1, -np.inf, 2, -1], np.float32)


def draw_all(key):
    return {
        "uniform": random.uniform(key, COUNT, low=-2, high=3),
        "uniform64": random.uniform(key, COUNT, "float64"),
        "narrow": random.uniform(key, COUNT, "bfloat16", low=1, high=1.03125),
        "huge": random.uniform(key, 100, low=-3e38, high=3e38),
        "normal": random.normal(key, COUNT),
        "normal64": random.normal(key, COUNT, "float64"),
        "randint": random.randint(key, COUNT, -3, 4, "int8"),
        "wide": random.randint(key, COUNT, -(2**63), 2**62),
        "bernoulli": random.bernoulli(key, np.array([0, 0.25, 1]), (COUNT, 3)),
        "permutation": random.permutation(key, 1000),
        "shuffled": random.permutation(key, np.arange(2000).reshape(2, 1000), axis=1),
        "categorical": random.categorical(key, ew.broadcast_to(LOGITS, (COUNT, 5))),
    }


@pytest.fixture(scope="module")
def drawn():
    return {name: np.asarray(x) for name, x in ew.jit(draw_all)(KEY).items()}


def test_the_interpreter_draws_the_same(drawn):
    for name, expected in ew.jit(draw_all, backend="reference")(KEY).items():
        if name in ("uniform", "huge", "normal", "normal64"):
            scale = np.abs(drawn[name]).max()
            np.testing.assert_allclose(drawn[name], expected, rtol=0, atol=1e-6 * scale)
        else:
            np.testing.assert_array_equal(drawn[name], expected, err_msg=name)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("uniform", stats.uniform(-2, 5)),
        ("uniform64", stats.uniform()),
        ("normal", stats.norm()),
        ("normal64", stats.norm()),
        ("wide", stats.uniform(-(2.0**63), 1.5 * 2.0**63)),
    ],
)
def test_continuous_distributions(drawn, name, distribution):
    x = drawn[name].astype(np.float64)
    assert stats.kstest(x, distribution.cdf).pvalue > 0.001
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.03


def test_discrete_distributions(drawn):
    counts = np.bincount(drawn["randint"] + 3)
    assert drawn["randint"].dtype == np.int8 and len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.001
    counts, finite = np.bincount(drawn["categorical"]), np.isfinite(LOGITS)
    expected = COUNT * special.softmax(LOGITS[finite].astype(np.float64))
    assert counts[2] == 0 and stats.chisquare(counts[finite], expected).pvalue > 0.001
    never, sometimes, always = drawn["bernoulli"].sum(0)
    assert (never, always) == (0, COUNT) and stats.binomtest(sometimes, COUNT, 0.25).pvalue > 0.001


def test_randint_scales_a_128_bit_fraction(drawn):
    def word(counter):
        high, low = np.asarray(random.fold_in(KEY, np.array(counter, np.uint64))).tolist()
        return high << 32 | low

    fractions = [word(i) << 64 | word(2**63 + i) for i in range(20)]
    assert drawn["wide"][:20].tolist() == [(f * 3 * 2**62 >> 128) - 2**63 for f in fractions]


def test_uniform_stays_inside_its_bounds(drawn):
    assert set(drawn["narrow"].astype(float)) == {1, 1 + 1 / 128, 1 + 2 / 128, 1 + 3 / 128}
    assert np.isfinite(drawn["huge"]).all() and len(set(drawn["huge"])) == 100


def test_permutation(drawn):
    order = drawn["permutation"]
    assert sorted(order) == list(range(1000))
    assert abs(stats.spearmanr(order, np.arange(1000)).statistic) < 0.1
    np.testing.assert_array_equal(drawn["shuffled"], [order, order + 1000])


def test_a_named_size_draws_the_same(drawn):
    program = ew.trace(lambda k, x: random.normal(k, x.shape), KEY, ew.Spec(("n", 2), "float32"))
    found = program.compile()(KEY, np.zeros((5, 2), np.float32))
    np.testing.assert_allclose(np.ravel(found), drawn["normal"][:10], atol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.normal(7, 3), ew.DTypeError, "needs a key"),
        (lambda: random.normal(np.zeros((3, 2), np.uint32)), ew.ShapeError, "needs one key"),
        (lambda: random.key(0.5), ew.DTypeError, "one integer for the seed"),
        (lambda: random.normal(KEY, 3, "int32"), ew.DTypeError, "cannot make int32"),
        (lambda: random.uniform(KEY, -1), ew.ShapeError, "negative"),
        (lambda: random.uniform(KEY, 2, low=np.zeros(3)), ew.ShapeError, "broadcast"),
        (lambda: random.randint(KEY, 3, 5, 5), ew.BoundsError, "from 5 up to 5"),
        (ew.jit(lambda: random.randint(KEY, 3, 0, 300, "uint8")), ew.BoundsError, "uint8 from 0"),
        (lambda: random.randint(KEY, 3, 0, 1.5), ew.DTypeError, "bound"),
        (lambda: random.permutation(KEY, 2.5), ew.DTypeError, "integer"),
        (lambda: random.categorical(KEY, np.zeros((2, 0))), ew.ShapeError, "empty axis"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_common_offset_does_not_bias_categorical():
    drawn = np.asarray(random.categorical(KEY, np.full((3000, 3), -1e9, np.float32)))
    assert np.bincount(drawn, minlength=3).min() > 900


def test_a_bound_that_overflows_gives_no_plausible_numbers():
    assert not np.isfinite(random.uniform(KEY, 3, "float16", high=1e5)).any()
