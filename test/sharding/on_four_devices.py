"""Run by test_sharding.py, in a process that has four CPU devices."""

import re
import resource

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import edgewise as ew
from edgewise.passes.rewriter import recording

pytestmark = pytest.mark.share(3)

DEVICES = np.array(jax.devices("cpu"))
LINE, GRID = (
    jax.make_mesh((4,), ("d",), devices=DEVICES),
    Mesh(DEVICES[::-1].reshape(2, 2), ("a", "b")),
)


def on(mesh, *spec):
    return NamedSharding(mesh, P(*spec))


def exchanged(jitted):
    """The number of elements in each result of a collective, in XLA's compiled module."""
    (runner,) = jitted._executables.runners()
    pattern = r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)\S*\("
    types = " ".join(re.findall(pattern, runner.built.executable.hlo()))
    return [
        int(np.prod([int(n) for n in re.findall(r"\d+", s)]))
        for s in re.findall(r"\[(.*?)\]", types)
    ]


def hard_rows(length=20000):
    x = np.random.default_rng(0).integers(0, 9, (8, length)).astype(np.float32)
    x[1, [length // 2 + 5, length - 1]] = -np.nan, np.nan
    x[2], x[3] = -np.inf, -0.0
    x[3, length - 7] = 0.0
    x[4], x[4, -1] = 0, 1e-45
    return x


def selections(x):
    return [ew.argmax(x, 1), ew.argmin(x), ew.max(x, 1), *ew.min_with_index(x, 1), *ew.top_k(x, 5)]


@pytest.mark.parametrize(
    "sharding", [on(LINE, None, "d"), on(LINE, "d"), on(GRID, "a", "b"), on(GRID, None, ("b", "a"))]
)
@pytest.mark.parametrize(
    ("target", "rules"),
    [("cpu", {"select_by_blocks", "top_k_by_blocks"}), (None, {"reduce_kernel", "top_k_kernel"})],
)
def test_selections_give_the_one_device_answer_and_exchange_only_candidates(
    sharding, target, rules
):
    x, jitted = hard_rows(), ew.jit(selections, target=target)
    with recording() as applied:
        results = jitted(jax.device_put(x, sharding))
    for got, expected in zip(results, ew.jit(selections, backend="reference")(x), strict=True):
        got, expected = np.asarray(got), np.asarray(expected)
        np.testing.assert_array_equal(got, expected)
        assert (np.signbit(got) == np.signbit(expected))[got == 0].all()
    assert rules <= dict(applied).keys()
    assert 0 < max(exchanged(jitted)) <= 8 * 4 * 5


def test_logits_of_a_sharded_vocabulary_stay_where_they_are():
    rng = np.random.default_rng(1)
    h, w = (rng.integers(-2, 3, shape).astype(np.float32) for shape in [(2, 3, 8), (8, 8192)])
    decode = ew.jit(
        lambda h, w: ew.relu(h @ w + 1)[:, -1].argmax(-1), in_shardings=(None, on(LINE, None, "d"))
    )
    assert decode(h, w).tolist() == np.maximum(h @ w + 1, 0)[:, -1].argmax(-1).tolist()
    assert max(exchanged(decode)) <= 2


def test_rows_are_rescaled_without_a_word_between_devices():
    def run(x):
        return np.prod(x, 1), np.cumprod(x, 1)[:, -1], np.std(x, 1), np.linalg.norm(x, axis=1)

    rows = np.float32([[1], [1.5]] * 4) + np.linspace(-0.1, 0.1, 100, dtype=np.float32)
    x, jitted = ew.asarray(rows, device=on(LINE, "d")), ew.jit(run)
    for got, want in zip(jitted(x), run(rows), strict=True):
        assert got.sharding == on(LINE, "d")
        np.testing.assert_allclose(got, want, 1e-5)
    assert not exchanged(jitted)
    inside = jax.jit(ew.to_jax(run)).lower(jax.device_put(rows, on(LINE, "d")))
    assert not re.search(r" all-gather\(|pred\[\] all-reduce\(", inside.compile().as_text())


def test_k_larger_than_a_shard():
    x = np.array([3, 1, 3, 0, 2, 3, 1, 2], np.int64)
    values, indices = ew.top_k(ew.asarray(x, device=on(LINE, "d")), 5)
    assert (values.tolist(), indices.tolist()) == ([3, 3, 3, 2, 2], [0, 2, 5, 4, 7])


def test_results_are_sharded_like_their_arguments_or_as_asked():
    x = np.arange(32.0).reshape(4, 8)
    y = ew.jit(lambda x: x.T * 2)(ew.asarray(x, device=on(GRID, "a", "b")))
    assert (y.sharding, y.dtype, y.tolist()) == (on(GRID, "b", "a"), np.float64, (x.T * 2).tolist())
    both = ew.jit(
        lambda x: {"p": x, "q": x + 1}, out_shardings={"p": on(LINE, None, "d"), "q": None}
    )(x)
    assert (both["p"].sharding, both["q"].sharding) == (on(LINE, None, "d"), on(LINE))
    assert both["p"].tolist() == x.tolist()


def test_shardings_that_do_not_fit():
    x = np.zeros((6, 4), np.float32)
    with pytest.raises(
        ew.ShapeError, match=r"cannot shard x, f32\[6,4\].*4 parts do not divide axis 0"
    ):
        ew.jit(lambda x: x, in_shardings=on(LINE, "d"))(x)
    with pytest.raises(ew.ShapeError, match="cannot shard result 0"):
        ew.jit(lambda x: x.sum(), out_shardings=on(LINE, "d"))(x)
    with pytest.raises(ew.BackendError, match="another mesh"):
        ew.asarray(x, device=on(LINE)) + ew.asarray(x, device=on(GRID))
    with pytest.raises(ew.BackendError, match="use jax.sharding.NamedSharding"):  # noqa: RUF043
        ew.jit(lambda x: x, in_shardings=P("d"))(x)
    with pytest.raises(ew.TraceError, match="in_shardings has 2 entries"):
        ew.jit(lambda x: x, in_shardings=(on(LINE), None))(x)


def loss(params, x, labels):
    logits = ew.relu(x @ params["hidden"]) @ params["out"]
    return -ew.take_along_axis(ew.nn.log_softmax(logits), labels[:, None], 1).mean()


def problem():
    rng = np.random.default_rng(2)
    params = {"hidden": rng.normal(size=(8, 16)), "out": rng.normal(size=(16, 4))}
    return (
        {k: v.astype(np.float32) for k, v in params.items()},
        rng.normal(size=(64, 8)).astype(np.float32),
        rng.integers(0, 4, 64),
    )


OPTIMIZER = ew.optim.Adamax(0.01, global_clipnorm=0.5)


def step(params, state, x, labels):
    return OPTIMIZER.minimize(loss, params, state, x, labels)


def test_data_parallel_training_matches_one_device_and_a_failed_step_loses_nothing():
    start, x, labels = problem()
    runs, rows = [], on(LINE, "d")
    parallel = ew.jit(
        step, donate_argnames=("params", "state"), in_shardings=(None, None, rows, rows)
    )
    for train in (ew.jit(step), parallel):
        params, state = start, OPTIMIZER.init(start)
        for _ in range(20):
            params, state, _ = train(params, state, x, labels)
        runs.append({name: np.array(w) for name, w in params.items()})
    with pytest.raises(ew.BoundsError, match="index 9 is out of range"):
        parallel(params, state, x, np.where(np.arange(64) == 60, 9, labels))
    assert state.step.item() == 20
    for name in start:
        np.testing.assert_allclose(runs[1][name], runs[0][name], atol=1e-5)
        assert (np.asarray(params[name]) == runs[1][name]).all()


@pytest.mark.share(1)
def test_a_call_that_runs_out_of_memory_keeps_what_was_donated():
    """It needs 16 TiB, and the limit sees to it that no system promises that much."""

    def wasteful(w):
        return w + np.sort(w[:, None] * ew.arange(2**22, dtype="float32"), axis=0)[:, 5]

    weights = ew.asarray(np.ones(2**20, np.float32), device=on(LINE, "d"))
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**40, before[1]))
    try:
        with pytest.raises(ew.BackendError, match="out of device memory"):
            ew.jit(wasteful, donate_argnames="w")(weights).block_until_ready()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert (np.asarray(ew.jit(lambda w: w + 1, donate_argnames="w")(weights)) == 2).all()


def test_sharded_state_loads_on_another_number_of_devices(tmp_path):
    start, x, labels = problem()
    params = {name: ew.asarray(w, device=on(LINE, "d")) for name, w in start.items()}
    params, state, _ = step(params, OPTIMIZER.init(params), x, labels)
    assert params["out"].sharding == on(LINE, "d")
    ew.save(tmp_path / "state", (params, state))
    pair = on(Mesh(DEVICES[:2], ("d",)), None, "d")
    like = {name: ew.asarray(w, device=pair) for name, w in start.items()}
    loaded, _ = ew.load(tmp_path / "state", (like, OPTIMIZER.init(start)))
    assert loaded["out"].sharding == pair
    assert (
        loaded["out"].tolist()
        == params["out"].tolist()
        == ew.load(tmp_path / "state")[0]["out"].tolist()
    )


def test_saving_gathers_every_layout_and_leaves_the_arrays_fit_to_donate(tmp_path):
    x = np.arange(32).reshape(4, 8)
    specs = [(), ("a",), (None, "b"), ("b", "a"), (("b", "a"),)]
    cases = list(zip(specs, ["f8", "bfloat16", "c16", "i8", "f4"], strict=True))
    tree = [ew.asarray(x.astype(dtype), device=on(GRID, *spec)) for spec, dtype in cases]
    ew.save(tmp_path / "state", tree)
    loaded = [(y.dtype, y.tolist()) for y in ew.load(tmp_path / "state")]
    assert loaded == [(dtype, x.tolist()) for _, dtype in cases]
    assert ew.jit(lambda w: w + 1, donate_argnames="w")(tree[-1]).tolist() == (x + 1).tolist()


def test_a_device_other_than_the_first():
    y = ew.asarray([1, 5, 2], device="cpu:2").argmax()
    assert (y.device, y.item()) == ("cpu:2", 1)
    assert y._buffer.devices() == {DEVICES[2]}


@pytest.mark.parametrize("manual", [{"a"}, {"a", "b"}])
def test_to_jax_has_kernels_only_where_jax_does_not_partition_it(manual):
    x, rows = hard_rows(), jax.P(tuple(sorted(manual)))
    best = ew.to_jax(lambda x: x.argmax(1))
    mapped = jax.jit(
        jax.shard_map(best, mesh=GRID, in_specs=rows, out_specs=rows, axis_names=manual)
    )
    placed = jax.device_put(x, on(GRID, ("a", "b")))
    assert ("custom_call @edgewise_" in mapped.lower(placed).as_text()) == (len(manual) == 2)
    np.testing.assert_array_equal(mapped(placed), x.argmax(1))
