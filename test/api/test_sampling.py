"""`categorical` with a temperature and filters, against the exact distribution."""

import re

import jax
import numpy as np
import pytest
from scipy import stats

import edgewise as ew
from edgewise import random
from edgewise.frontend.core.operands import value
from edgewise.frontend.core.tracer import Tracer
from edgewise.random import _categorical, _inversion

pytestmark = pytest.mark.share(6)

KEY = np.array([0, 7], np.uint32)
inf, nan = np.inf, np.nan
TIED = np.float32([0, 1, -inf, 1, 2, -0.0, 1, -3, 0, 1, -1])
METHODS = [{}, {"top_k": 2}, {"top_p": 0.9}, {"min_p": 0.1}]


def exact(row, temperature=1.0, top_k=None, top_p=1.0, min_p=0.0):
    row = np.asarray(row).astype(np.float64)
    order = np.argsort(-row, kind="stable")[: 1 if temperature == 0 else top_k]
    if np.isposinf(row).any():
        odds = np.isposinf(row[order]) * 1.0
    else:
        odds = np.exp((row[order] - row.max()) / (temperature or 1))
    enough = np.searchsorted(np.cumsum(odds), top_p * odds.sum()) + 1
    kept = min(enough, np.count_nonzero(odds >= min_p))
    return np.bincount(order[:kept], odds[:kept], len(row)) / odds[:kept].sum()


def assert_follows(drawn, probabilities):
    counts = np.bincount(np.ravel(drawn), minlength=len(probabilities))
    expected = probabilities * counts.sum()
    assert not counts[expected == 0].any() and counts[expected > 20].all()
    common = expected > 5
    counts, expected = (np.append(x[common], x[~common].sum()) for x in (counts, expected))
    if np.count_nonzero(expected) > 1:
        assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-4


def many(row, count=4000, **settings):
    return random.categorical(KEY, ew.broadcast_to(row, (count, len(row))), **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 2.5},
        {"top_k": 3},
        {"top_k": 99},
        {"top_p": 0.6},
        {"top_p": 0.9, "temperature": 3},
        {"top_p": 1},
        {"top_p": 1e-320},
        {"min_p": 0.1},
        {"min_p": 1},
        {"top_k": 6, "top_p": 0.7, "temperature": 0.5},
        {"top_k": 9, "top_p": 0.99, "min_p": 0.3},
        {"top_p": 0.75, "min_p": 0.3},  # top_p is a share of all tokens, not of min_p's.
        {"top_p": 0.99, "min_p": 0.3},
    ],
    ids=str,
)
def test_frequencies(on_reference, settings):
    assert_follows(many(TIED, **settings), exact(TIED, **settings))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    "settings",
    [{"top_k": 50, "top_p": 0.9, "temperature": 0.8}, {"top_p": 0.4}, {"min_p": 0.02}],
    ids=str,
)
def test_a_long_row_with_ties(dtype, settings):
    row = (np.random.default_rng(0).integers(-40, 8, 1237) / 4).astype(dtype)
    assert_follows(many(row, **settings), exact(row, **settings))


PER_ROW = {
    "temperature": np.array([1, 0, 2, 0.5]),
    "top_k": np.array([3, 5, 8, 1]),
    "top_p": np.array([1, 0.5, 0.8, 0.9], np.float32),
    "min_p": np.array([0, 0.5, 0.5, 0.1]),
}


@pytest.mark.share(1)
@pytest.mark.parametrize("names", ["temperature", "temperature top_p min_p", " ".join(PER_ROW)])
def test_traced_settings_for_each_row(on_target, names):
    def draw(logits, settings):
        return random.categorical(KEY, logits, 0, max_top_k=8, **settings)

    settings = {name: PER_ROW[name] for name in names.split()}
    drawn = on_target(draw)(np.tile(TIED[:, None, None], (1, 600, 4)), settings)
    for i, column in enumerate(drawn.T):
        assert_follows(column, exact(TIED, **{name: x[i] for name, x in settings.items()}))


@pytest.mark.parametrize("filters", METHODS, ids=str)
def test_the_ends_of_the_range(jit, filters):
    rows = np.float32(
        [
            [inf, 6e4, inf, inf, -inf],
            [-inf, -inf, -3e38, -inf, -inf],
            [3e38, -3e38, 3e38, 0, 1],
            [-1e9, -1e9, -1e9, -2e9, -1e9],
        ]
    )
    draw = jit(lambda x, t: random.categorical(KEY, x, temperature=t, **filters))
    for temperature in (1.0, 1e-60, 0.0, -0.0):
        drawn = draw(np.tile(rows, (500, 1, 1)), temperature)
        for row, column in zip(rows, drawn.T, strict=True):
            assert_follows(column, exact(row, temperature, **filters))


@pytest.mark.parametrize("filters", [{"top_p": 0.5}, {"top_k": 4, "top_p": 0.5}], ids=str)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_top_p_stops_where_it_is_reached_and_in_the_true_order(filters, dtype):
    rows = np.array([[0, -0.0, 0, -0.0], [0, 1e-39, 0, 2e-39]], dtype)
    drawn = np.asarray(random.categorical(KEY, np.tile(rows, (200, 1, 1)), **filters))
    assert [set(column) for column in drawn.T] == [{0, 1}, {1, 3}]


@pytest.mark.parametrize(
    "filters", [{"top_k": 2}, {"top_p": 1.0}, {"top_p": 1 - 1e-13}, {"min_p": 1e-13}], ids=str
)
def test_a_token_of_probability_1e_12_gets_that_share_of_the_bits(jit, monkeypatch, filters):
    def chosen(key, like, count):
        return Tracer(value(fractions[:, None], shape=(2, count)))

    fractions = np.array([1 - 0.9e-12, 1 - 1.1e-12])
    for module in (_categorical, _inversion):
        monkeypatch.setattr(module, "uniforms", chosen)
    logits = np.full((2, 64), -inf, np.float32)
    logits[:, 0], logits[:, 8] = 0, np.log(1e-12)
    assert jit(lambda x: random.categorical(KEY, x, **filters))(logits).tolist() == [8, 0]


def test_without_a_filter_a_key_draws_what_it_always_did():
    logits = np.sin(np.arange(60)).reshape(5, 12)
    recorded = {
        "bfloat16": [0, 0, 1, 4, 2, 3, 2, 1, 1, 3, 4, 2],
        "float32": [0, 0, 1, 4, 2, 3, 2, 1, 1, 3, 4, 2],
        "float64": [1, 2, 2, 3, 3, 4, 3, 0, 3, 4, 3, 4],
    }
    for dtype, expected in recorded.items():
        for settings in ({}, {"temperature": 1.0}):
            assert random.categorical(KEY, logits.astype(dtype), 0, **settings).tolist() == expected


@pytest.mark.parametrize("settings", [{"top_k": 5, "top_p": 0.9}, {"top_p": 0.7}], ids=str)
@pytest.mark.share(0)
def test_a_key_draws_the_same_however_it_is_called(settings, tmp_path):
    def draw(logits, settings=settings):
        return random.categorical(KEY, logits, temperature=0.9, **settings)

    logits = np.random.default_rng(0).standard_normal((20, 700), np.float32)
    expected = draw(logits).tolist()
    assert ew.jit(draw)(logits, settings).tolist() == expected
    assert jax.jit(ew.to_jax(draw))(logits).tolist() == expected
    ew.trace(lambda x: draw(x), ew.Spec(("batch", "n"), "float32")).save(tmp_path / "draw.ewx")
    loaded = ew.load_program(tmp_path / "draw.ewx").compile()
    assert loaded(logits).tolist() == expected
    assert loaded(logits[:2, :3]).tolist() == draw(logits[:2, :3]).tolist()


@pytest.mark.parametrize("name", ["top_k", "top_p"])
def test_vmap_over_keys_and_settings(jit, name):
    def draw(key, setting):
        return random.categorical(key, TIED, **{name: setting})

    keys, settings = np.asarray(random.split(KEY, 12)), np.tile(PER_ROW[name], 3)
    one_by_one = list(map(jit(draw), keys, settings))
    assert jit(ew.vmap(draw))(keys, settings).tolist() == one_by_one


@pytest.mark.parametrize("filters", METHODS, ids=str)
def test_no_rows_and_gradients_beside_a_draw(on_reference, filters):
    assert random.categorical(KEY, np.zeros((0, 3)), **filters).shape == (0,)
    slope = ew.grad(lambda x: x[random.categorical(KEY, x, **filters)])(np.array([0.0, 99, 0]))
    assert slope.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("settings", "selected"),
    [
        ({"top_k": 50, "top_p": 0.9}, ["50"]),
        ({"top_k": [2, 7, 3]}, ["7"]),
        ({"max_top_k": 64}, ["64"]),
        ({"top_p": 0.9, "min_p": 0.1}, []),
        ({"temperature": 0}, []),
    ],
    ids=str,
)
def test_it_sorts_no_more_than_it_must_and_makes_no_noise_for_each_token(settings, selected):
    def draw(x, k):
        traced = {"top_k": k} if "max_top_k" in settings else {}
        return random.categorical(KEY, x, **settings, **traced)

    program = ew.trace(draw, ew.Spec((3, 5000), "float32"), ew.Spec((3,), "int64"))
    assert re.findall(r"= (?:sort |top_k .*?\bk = (\d+))", str(program)) == selected
    assert "3x5000xui32" not in program.stablehlo()


def test_with_top_k_only_kernels_read_the_logits():
    draw = ew.jit(
        lambda x: random.categorical(KEY, x, top_k=50, top_p=0.9), target="native", device="cpu"
    )
    assert draw(np.eye(2, 8192, 5, np.float32) * 99).tolist() == [5, 6]
    (runner,) = draw._executables.runners()
    assert "[2,8192]" not in runner.built.executable.hlo()


@pytest.mark.parametrize("filters", METHODS, ids=str)
def test_a_row_with_nothing_to_draw(jit, filters):
    draw = jit(lambda x: random.categorical(KEY, x, **filters))
    for row in ([-inf] * 3, [2, 1, -nan], [inf, inf, nan], [inf, inf, -inf]):
        with pytest.raises(ew.NumericsError, match="has NaN, or none that is finite"):
            draw(np.float32([[0, 1, 2], row]))


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        *[("temperature", x) for x in (-1.0, nan, inf)],
        *[("top_k", x) for x in (0, -1, 5)],
        *[("top_p", x) for x in (0.0, 1.5, nan)],
        *[("min_p", x) for x in (-0.1, 2.0, nan)],
    ],
)
def test_a_setting_out_of_range(jit, name, bad):
    def draw(setting):
        return random.categorical(KEY, [TIED, TIED], max_top_k=4, **{name: setting})

    with pytest.raises(ew.BoundsError, match=f"needs {name} to be .*, but it is {bad}"):
        ew.trace(lambda: draw([1, bad]))
    with pytest.raises(ew.BoundsError, match=f"needs {name} to be"):
        jit(draw)(np.array([1, bad]))


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"top_k": 2.0}, ew.DTypeError, "integers for top_k"),
        ({"top_k": True}, ew.DTypeError, "integers for top_k"),
        ({"top_p": 1j}, ew.DTypeError, "real numbers for top_p"),
        ({"temperature": None}, ew.DTypeError, "not numbers"),
        ({"temperature": np.ones((2, 1))}, ew.ShapeError, r"\(2, 1\) for rows of shape \(2,\)"),
        ({"min_p": np.ones(3)}, ew.ShapeError, "one for each row"),
        ({"top_k": 1, "max_top_k": 0}, ew.BoundsError, "max_top_k is 0"),
        ({"top_k": 1, "max_top_k": 1.5}, ew.DTypeError, "integer for max_top_k"),
    ],
)
def test_a_setting_of_the_wrong_kind(settings, error, words):
    with pytest.raises(error, match=words):
        random.categorical(KEY, np.zeros((2, 3)), **settings)


@pytest.mark.parametrize(("name", "values"), [("top_k", [1, 1, 0, 3]), ("top_p", [0.1, 1, 0, nan])])
def test_in_jax_a_bad_row_or_setting_gives_no_token(name, values):
    def draw(logits, setting):
        tokens = random.categorical(KEY, logits, max_top_k=2, **{name: setting})
        return tokens, logits[0, tokens[0]]  # An index that needs no check.

    logits = np.float32([[0, 7, 1], [0, nan, 0], [0, 1, 2], [0, 1, 2]])
    tokens, picked = jax.jit(ew.to_jax(draw))(logits, np.array(values))
    assert (tokens.tolist(), picked) == ([1, -1, -1, -1], 7)
