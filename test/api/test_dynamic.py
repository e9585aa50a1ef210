"""`jit(dynamic=...)` and `precompile`: NumPy's answers at every size, from few compiles."""

import collections
import inspect
import logging
import operator
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import assert_same

import edgewise as ew
from edgewise.driver import backends
from edgewise.driver.dynamic import pieces
from edgewise.driver.dynamic.buckets import bucket_of, buckets_up_to
from edgewise.driver.runner import Runner


@pytest.fixture
def interpreted(monkeypatch):
    """Runs the padded function in the interpreter, which the `reference` backend would not pad."""
    backend = backends.BACKENDS["reference"]._replace(name="padded")
    monkeypatch.setitem(backends.BACKENDS, "padded", backend)
    monkeypatch.setenv("EDGEWISE_BACKEND", "padded")


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "edgewise")
    return caplog


def numbers(*shape):
    """Whole and negative, so that sums are exact and a zero from the padding would win."""
    return np.random.default_rng(shape).integers(-9, 0, shape).astype(np.float32)


def assert_like_numpy(fn, fast, *args):
    got, want = fast(*args), fn(*args)
    assert type(got) is type(want)
    assert_same(*([*map(np.asarray, x if type(x) is tuple else [x])] for x in (got, want)))


def test_buckets_cover_each_size_once_and_at_most_double_it():
    buckets = buckets_up_to(5000)[::-1]
    assert [x.low for x in buckets] == [1, *(x.high + 1 for x in buckets[:-1])]
    assert [x.high for x in buckets[:12]] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 768]
    assert all(n <= bucket_of(n).high < 2 * n and bucket_of(n).low <= n for n in range(1, 5000))


IDIOMS = {
    "mean": lambda x: x.mean(),
    "flat argmax": lambda x: x.argmax(),
    "last": lambda x: x[-1, -2:],
    "negative indices": lambda x: x[np.array([-1, 0]), x.argmax(1)[0] - x.shape[1]],
    "best two": lambda x: np.argsort(x, kind="stable")[:, ::-1][:, :2],
    "worst two": lambda x: np.argsort(x, 0, kind="stable")[-2:],
    "reversed part of a sort": lambda x: np.sort(x.ravel())[: 2 * x.size // 3][::-1],
    "median": lambda x: np.median(x, 1),
    "gram": lambda x: x @ x.T,
    "merged axes": lambda x: (x.reshape(-1) * np.arange(x.size)).reshape(x.shape[::-1]),
    "joined": lambda x: np.concatenate([x, -x, x[:, :1]], 1).cumsum(1),
    "first column": lambda x: x - x[:, :1],
    "rolled": lambda x: np.roll(x, 2, 1),
    "triangle": lambda x: np.where(np.tri(*x.shape, dtype=bool), x, 0).sum(0),
    "sizes": lambda x: (len(x), x.size / 2),
    "a part's share": lambda x: (y := x * 2)[: len(x) // 2 * 2].sum() - y.sum(),
    "NumPy's sizes": lambda x: (
        x.astype(np.int8) * np.prod(x.shape) * 9,
        x / -(np.maximum(len(x), 1) + 1),
        x * np.zeros(np.prod(x.shape)).size,
        x.astype(np.int8) * (np.int16(300) * len(x)),
        np.int64(2) * len(x),
    ),
    "edited": lambda x: (np.insert(x, 0, 7), np.insert(x, -1, x[0], 0), np.delete(x, -1, 1)),
    "middle": lambda x: np.partition(x, len(x) // 2, 0)[len(x) // 2],
    "repeated list": lambda x: x * np.array([1.5] * x.shape[1]),
}


@pytest.mark.parametrize("name", IDIOMS)
@pytest.mark.usefixtures("interpreted")
def test_results_are_numpys_at_every_size(name, compiles):
    fast = ew.jit(IDIOMS[name], dynamic={"x": (0, 1)})
    for shape in [(5, 7), (8, 7), (6, 7)]:
        assert_like_numpy(IDIOMS[name], fast, numbers(*shape))
    assert len(compiles) == 1
    for shape in [(1, 1), (1, 5), (3, 1), (2, 9), (7, 6)]:
        assert_like_numpy(IDIOMS[name], fast, numbers(*shape))


def everything(x):
    return tuple(fn(x) for name, fn in IDIOMS.items() if name != "repeated list")


@pytest.mark.share(2)
def test_each_target_agrees(on_target):
    fast = on_target(everything, dynamic={"x": (0, 1)})
    for shape in [(5, 7), (8, 8)]:
        assert_same(*(ew_leaves(f(numbers(*shape))) for f in (fast, everything)))


def ew_leaves(results):
    return [np.asarray(x) for part in results for x in (part if type(part) is tuple else [part])]


def test_padding_and_cutting_compile_nothing_and_arrays_give_arrays(compiles):
    fast = ew.jit(lambda x: (x * 2, x.max(0)), dynamic={"x": 0})
    for n in (1100, 1536, 1025):  # Over 1 MiB, and so padded in the staging pool.
        x = numbers(n, 256)
        for given in (x, ew.asarray(x), np.asfortranarray(x), x[::-1].copy()[::-1]):
            doubled, best = fast(given)
            assert isinstance(doubled, ew.Array) == isinstance(given, ew.Array)
            assert_same([np.asarray(doubled), np.asarray(best)], [x * 2, x.max(0)])
    assert len(compiles) == 1


@pytest.mark.usefixtures("interpreted")
def test_a_function_is_traced_at_its_first_call_only(traces):
    fast = ew.jit(lambda x: x.sum(), dynamic=True)
    for n in range(40):
        assert fast(np.ones(n)) == n
    assert len(traces) == 2  # For the exact shape, which shows any effect, and then with names.


@pytest.fixture
def small_pieces(monkeypatch):
    """Of eight rows of three float32, on any machine."""
    monkeypatch.setattr(pieces, "BYTES_PER_CORE", 0)
    monkeypatch.setattr(pieces, "SMALLEST_PIECE", 96)


@pytest.mark.parametrize(
    ("fn", "count"),
    [
        (lambda x: (x.argmax(1), x.T * 2, x.ravel(), np.arange(2)), 1),
        (lambda x: x[np.arange(len(x)), x.argmin(1)] + np.linalg.norm(x * 0, axis=1), 1),
        (lambda x: np.take_along_axis(x, np.argsort(x, kind="stable"), 1), 1),
        (lambda x: x - x.max(0), 3),
        (lambda x: x * len(x), 3),
        (lambda x: x * np.arange(len(x))[:, None], 3),
        (lambda x: x[::-1], 3),
        (lambda x: x.T.ravel(), 3),
        (lambda x: x.cumsum(0), 3),
        (lambda x: x + np.pad(np.ones(2, np.float32), (0, len(x) - 2))[:, None], 3),
        (lambda x: x.ravel()[: len(x)], 3),
        (lambda x: x[x.argmin(1)], 3),
    ],
)
@pytest.mark.usefixtures("interpreted", "small_pieces")
def test_only_rows_that_stay_apart_run_in_pieces(fn, count, compiles):
    fast = ew.jit(fn, dynamic={"x": 0})
    for n in (9, 24, 37):
        assert_like_numpy(fn, fast, numbers(n, 3))
    assert len(compiles) == count


@pytest.mark.usefixtures("small_pieces")
def test_pieces_give_arrays_and_raise():
    fast, table = ew.jit(lambda i, table: table[i], dynamic={"i": 0}), np.arange(5) * 2
    index = np.arange(50) % 5
    found = fast(ew.asarray(index), table)
    assert isinstance(found, ew.Array)
    assert found.tolist() == table[index].tolist()
    with pytest.raises(ew.BoundsError, match="index 7 is"):
        fast(np.append(index, 7), table)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("edge", [0, -1000, 1000, np.inf, -np.inf, np.nan])
@pytest.mark.usefixtures("interpreted")
def test_attention_has_numpys_nans(edge):
    def attend(scores, values):
        powers = np.exp(scores)
        return powers / powers.sum(1, keepdims=True) @ values

    fast = ew.jit(attend, dynamic={"scores": 1, "values": 0})
    scores = np.array([[edge, 0, 0], [edge, edge, edge], [1, 2, 3]], float)
    for n in (3, 0):
        args = scores[:, :n], np.array([[1, np.inf], [2, 1], [3, 1]])[:n]
        np.testing.assert_allclose(fast(*args), attend(*args), 1e-14)


def test_a_subnormal_softmax_stays_right_under_masks():
    fast = ew.jit(lambda x: np.exp(x) / np.exp(x).sum(), dynamic=True)
    np.testing.assert_allclose(fast(np.float32([-90, -91, -200])), [0.731059, 0.268941, 0], 1e-5)


@pytest.mark.usefixtures("interpreted")
def test_a_branch_on_a_size_is_traced_once_for_each_side(traces):
    def fn(x, y):
        if x.shape != y.shape:
            raise AssertionError
        return x - y if len(x) > 5 else x[0] * y if len(x) != 3 else y

    fast = ew.jit(fn, dynamic=True)
    for n in [*range(1, 20), *range(1, 20)]:
        assert_like_numpy(fn, fast, numbers(n), -numbers(n))
    assert len(traces) == 2 * 4
    with pytest.raises(AssertionError):
        fast(numbers(7), numbers(8))


@pytest.mark.usefixtures("interpreted")
def test_a_size_of_one_broadcasts_and_others_must_agree():
    fast = ew.jit(np.subtract, dynamic=True)
    for n, m in [(5, 5), (5, 1), (1, 6), (1, 1), (7, 1), (0, 1)]:
        assert_like_numpy(np.subtract, fast, numbers(n), numbers(m))
    with pytest.raises(ew.ShapeError, match=r"f32\[5\] with f32\[6\]"):
        fast(numbers(5), numbers(6))


@pytest.mark.usefixtures("interpreted")
def test_checks_see_true_sizes_and_no_padding():
    take = ew.jit(lambda x, i: x[i - 4], dynamic=True)
    assert take(np.arange(3), np.array([4, 6, 1])).tolist() == [0, 2, 0]
    with pytest.raises(ew.BoundsError, match="index 3 is out of range for axis 0 of size 3"):
        take(np.arange(3), np.array([4, 7, 4]))
    logs = ew.jit(np.log, dynamic=True, check_numerics=True)
    assert logs(np.ones(3)).tolist() == [0, 0, 0]
    with pytest.raises(ew.NumericsError):
        logs(np.arange(3.0))
    best = ew.jit(np.argmax, dynamic=True)
    assert best(numbers(5)) == numbers(5).argmax()
    with pytest.raises(ew.ShapeError, match="it is empty"):
        best(numbers(0))


@pytest.mark.usefixtures("interpreted")
def test_scans_draws_and_convolutions_are_those_of_the_exact_shape(compiles):
    def fn(x):
        carry, steps = ew.scan(lambda c, row: (c * 0.5 + row, c), x[0, 0], x[0], reverse=True)
        noise = ew.random.uniform(ew.random.key(0), x.shape)
        return carry, steps, noise, ew.nn.conv({"weight": numbers(3, 2, 2)}, x, padding="same")

    fast, exact = ew.jit(fn, dynamic={"x": (0, 1)}), ew.jit(fn, backend="reference")
    got = [fast(numbers(3, n, 2)) for n in (5, 6)]
    assert len(compiles) == 1
    assert_same(got, [exact(numbers(3, n, 2)) for n in (5, 6)])


def test_a_training_step_keeps_its_donation(compiles):
    def step(w, x):
        return w - ew.grad(lambda w: (x @ w).max() + (x * w).sum())(w)

    fast = ew.jit(step, dynamic=True, donate_argnames="w")
    w, want = ew.asarray(np.ones(3, np.float32)), np.ones(3, np.float32)
    for n in (5, 7, 6):
        x = numbers(n, 3) + np.float32(np.arange(n) / 8)[:, None]
        old, w, want = w, fast(w, x), want - x[(x @ want).argmax()] - x.sum(0)
        assert "donated" in repr(old)
    assert_same(np.asarray(w), want)
    assert len(compiles) == 1


def test_a_padded_result_never_passes_for_a_donors_new_value(monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    fast = ew.jit(lambda w, x: (x + w[: len(x)], w * 0 + 7), dynamic={"x": 0}, donate_argnames="w")
    assert fast(ew.asarray(np.zeros(8)), np.ones(7))[0].tolist() == [1] * 7
    monkeypatch.setattr("edgewise.driver.jit.handed_back", interrupted)
    w = ew.asarray(np.zeros(8))
    with pytest.raises(KeyboardInterrupt):
        fast(w, np.ones(7))
    assert w.tolist() == [7] * 8


@pytest.mark.usefixtures("interpreted")
def test_a_counter_outside_stops_compiling(compiles):
    held = {}
    fast = ew.jit(lambda x, table: x + table[held["row"]], dynamic={"x": 0})
    for held["row"] in range(12):
        assert fast(np.zeros(3), np.arange(12.0)).tolist() == [held["row"]] * 3
    assert len(compiles) <= 5


def test_a_donated_array_that_is_padded_is_copied():
    x = ew.ones(3)
    assert ew.jit(lambda x: x + 1, dynamic={"x": 0}, donate_argnames="x")(x).tolist() == [2] * 3
    assert x.tolist() == [1] * 3


@pytest.mark.usefixtures("interpreted")
def test_what_it_reads_stays_live_in_old_and_new_buckets():
    held = {"w": np.ones(3), "shift": np.zeros(3), "scale": 1.0}

    def fn(x):
        return (x * held["w"] + np.exp(held["shift"])).sum(0) * held["scale"]

    fast, first = ew.jit(fn, dynamic=True), held["shift"]
    changes = [
        lambda: held["w"].fill(2),
        lambda: held.update(w=np.arange(3.0)),
        lambda: (held.update(shift=first.copy()), first.fill(9)),
        lambda: held.update(scale=2.0),
    ]
    assert_like_numpy(fn, fast, np.ones((3, 3)))
    for n, change in zip((5, 9, 17, 33), changes, strict=True):
        change()
        assert_like_numpy(fn, fast, np.ones((n, 3)))
        assert_like_numpy(fn, fast, np.ones((3, 3)))


@pytest.mark.usefixtures("interpreted")
def test_true_finds_the_axes_that_change(compiles):
    fast = ew.jit(lambda params, batch: batch["x"].sum(1) @ params["w"], dynamic=True)
    params = {"w": numbers(3, 5)}
    for n, t in [(5, 5), (6, 5), (7, 6), (5, 7), (8, 8), (6, 5)]:
        x = numbers(n, t, 3)
        assert_same(fast(params, {"x": x}), x.sum(1) @ params["w"])
    assert [len(names) for names in compiles] == [2, 3, 4]  # One more size for each that changed.


def test_a_named_size_is_itself():
    def fn(x):
        n = same = len(x)
        return x * (n is same)

    assert ew.trace(fn, ew.Spec("n", "float64")).compile("reference")(np.ones(2)).tolist() == [1, 1]


def _by_class(n):
    match n:
        case int(number):
            return number
    return 0


@pytest.mark.parametrize(
    "factor",
    [
        lambda n: sum(map(operator.eq, [n], [5])),
        lambda n: len({"5": "five"}.get("".join(map(str, [n])), "")),
        lambda n: collections.defaultdict(int, {(5, 0): 2})[n, 0],
        lambda n: np.hanning(n)[-2],
        lambda n: (n + 2).bit_length(),
        _by_class,
        lambda n: 10 // (n - 5),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_python_never_takes_a_name_for_another_number(factor):
    fast = ew.jit(lambda x: x.sum() * factor(len(x)), dynamic=True)
    assert fast(np.ones(6)) == 6 * factor(6)
    try:
        want = 5 * factor(5)
    except ZeroDivisionError:
        with pytest.raises(ZeroDivisionError):
            fast(np.ones(5))
    else:
        assert fast(np.ones(5)) == want


def _counts(calls):
    return lambda x: (calls.append(len(x)), x.sum(0))[1]


@pytest.mark.parametrize(
    ("fn", "why"),
    [
        (lambda x: sum(x[i] for i in range(len(x))), "needs the size x_0 as a number"),
        (lambda x: (x.sum(0), str(x.shape)), "as a number"),
        (lambda x: x[: int(len(x) * 0.5)], "exact sizes"),
        (lambda x: x.sum(0) * {5: 1, 6: 2}[len(x)], "as a number"),
        (lambda x: x.sum(0) * {5: 2}.get(len(x), 1), "cannot look up the size"),
        (lambda x: x.sum(0) * {"5": 2}.get(str(len(x)), 1), "as a number"),
    ],
)
@pytest.mark.usefixtures("interpreted")
def test_what_cannot_be_padded_is_exact_and_says_why(fn, why, log):
    fast = ew.jit(fn, dynamic=True)
    for n in (5, 6, 5):
        np.testing.assert_equal(fast(numbers(n, 2)), fn(numbers(n, 2)))
    assert why in log.text
    assert "test_dynamic.py" in log.text


@pytest.mark.usefixtures("interpreted")
def test_an_effect_happens_once_and_sees_numbers(log):
    calls = []
    fast = ew.jit(_counts(calls), dynamic=True)
    assert [fast(np.ones(n)) for n in (3, 4, 3)] == calls == [3, 4, 3]
    assert "exact sizes" in log.text


@pytest.mark.usefixtures("interpreted")
def test_other_axes_stay_padded_beside_an_exact_one(compiles, log):
    def fn(x):
        return ew.nn.conv({"weight": numbers(3, 1, 1)}, x, stride=2, padding="same")

    fast = ew.jit(fn, dynamic={"x": (0, 1)})
    got = [fast(numbers(n, t, 1)) for n, t in [(5, 5), (6, 5), (7, 6)]]
    assert len(compiles) == 2
    assert "conv cannot ignore padding" in log.text
    assert_same(got[2], ew.jit(fn)(numbers(7, 6, 1)))


@pytest.mark.usefixtures("interpreted")
def test_a_print_shows_no_padding(capsys):
    ew.jit(lambda x: ew.debug.print("{}", x + 1), dynamic=True)(np.arange(3))
    assert capsys.readouterr().out == "[1 2 3]\n"


@pytest.mark.usefixtures("interpreted")
def test_only_unplanned_compiles_warn(caplog):
    ew.jit(lambda x: x.sum(), dynamic={"x": (0, 1)}).precompile(ew.Spec((16, 16), "float32"))
    assert not caplog.text
    for dynamic, fn in [(False, np.sum), (True, lambda x: x[list(range(len(x)))[-1]])]:
        fast = ew.jit(fn, dynamic=dynamic)
        for n in range(1, 17):
            fast(np.ones(n))
    first, second = caplog.messages
    assert "dynamic=" in first
    assert "as a number" in second


@pytest.mark.parametrize(
    ("dynamic", "message"),
    [
        ("x", "dynamic cannot be 'x'"),
        ({"y": 0}, "no parameter"),
        ({"k": 0}, "both static and dynamic"),
        ({"x": "rows"}, "for the axes of x"),
        ({"x": True}, "for the axes of x"),
        ({"x": (0, -2)}, r"axis -2 of x, which has only f64\[3\]"),
    ],
)
def test_bad_axes_are_refused(dynamic, message):
    with pytest.raises(ew.EdgewiseError, match=message):
        ew.jit(lambda x, k=1: x, static_argnames="k", dynamic=dynamic)(np.ones(3))


@pytest.mark.usefixtures("interpreted")
def test_a_pickle_stays_dynamic(compiles):
    fast = pickle.loads(pickle.dumps(ew.jit(np.cumsum, dynamic={"a": -1})))
    assert [fast(np.ones(n))[-1] for n in (5, 6)] == [5, 6]
    assert len(compiles) == 1


@pytest.mark.parametrize("dynamic", [True, {"x": (0, 1), "mask": (0, 1)}])
@pytest.mark.usefixtures("interpreted")
def test_precompile_leaves_nothing_to_compile_or_trace(dynamic, compiles, traces, monkeypatch):
    places = numbers(12)

    def fn(x, mask):
        if len(x) == 5:
            raise ValueError
        y = (places[: x.shape[1]] + x) * mask
        return ew.top_k(y, 6)[0] if x.shape[1] >= 6 else y

    fast = ew.jit(fn, dynamic=dynamic)
    with monkeypatch.context() as patch:
        patch.delattr(Runner, "__call__")
        fast.precompile(ew.Spec((7, 12), "float32"), mask=ew.Spec((7, 12), "bool"))
    before = len(compiles), len(traces)
    for shape in np.ndindex(8, 13):
        if all(shape) and shape[0] != 5:
            assert fast(numbers(*shape), mask=np.ones(shape, bool)).shape[1] == min(shape[1], 6)
    assert (len(compiles), len(traces)) == before


@pytest.mark.parametrize("size", [3, 2**17])
def test_a_spec_stands_for_numpys_arrays_and_for_arrays(size, compiles):
    fast, x = ew.jit(lambda x, scale: x.argmax() * scale), numbers(size)
    fast.precompile(ew.Spec(size, "float32"), 1)
    count = len(compiles)
    assert fast(x, 2) == fast(ew.asarray(x), 2).item() == 2 * x.argmax()
    assert len(compiles) == count


@pytest.mark.usefixtures("interpreted")
def test_precompile_finds_the_sizes_that_fit_and_leaves_weights_alone(compiles, caplog):
    triples = ew.jit(lambda x: x.reshape(-1, 3).sum(0), dynamic=True)
    triples.precompile(ew.Spec(63, "float64"))
    count = len(compiles)
    assert all(triples(np.ones(3 * n))[0] == n for n in range(1, 22))
    assert len(compiles) == count
    ew.jit(lambda w, x: x @ w, dynamic=True).precompile(np.eye(8), ew.Spec((8, 8), "float64"))
    assert len(compiles) == count + 4
    assert not caplog.text
    ew.jit(lambda x: sum([*x]), dynamic=True).precompile(ew.Spec(3, "float64"))
    assert "for some sizes only" in caplog.text


class Model:
    @ew.jit(dynamic={"x": 0})
    def total(self, x):
        """The sum."""
        return x.sum()


@pytest.mark.usefixtures("interpreted")
def test_a_method_precompiles_for_its_instance(compiles):
    model = Model()
    model.total.precompile(np.ones(8))
    assert model.total(np.ones(3)) == 3
    assert len(compiles) == 4
    assert weakref.WeakMethod(model.total)() == model.total
    assert (model.total.__doc__, model.total.__func__) == ("The sum.", Model.total)
    assert list(inspect.signature(model.total).parameters) == ["x"]


@pytest.mark.usefixtures("interpreted")
def test_what_precompile_refuses():
    calls = []
    with pytest.raises(ew.TraceError, match="cannot be compiled without being called"):
        ew.jit(_counts(calls)).precompile(ew.Spec(3, "float32"))
    assert not calls
    with pytest.raises(ew.ShapeError, match="a number for each size of a"):
        ew.jit(np.sum, dynamic=True).precompile(ew.Spec("n", "float32"))
    with pytest.raises(ew.TraceError, match="make 4096 buckets"):
        ew.jit(np.sum, dynamic=True).precompile(ew.Spec((128,) * 4, "bool"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ew.jit(np.sum),
        lambda: ew.jit(np.sum, dynamic=True),
        lambda: ew.trace(np.sum, ew.Spec("n", "float64")).compile(),
    ],
)
def test_threads_compile_once_and_ready_shapes_do_not_wait(make, compiles, monkeypatch):
    fast, build = make(), Runner.__init__
    is_compiling, may_finish = threading.Event(), threading.Event()

    def held_up(*args):
        is_compiling.set()
        assert may_finish.wait(60)
        build(*args)

    assert fast(np.ones(3)) == 3
    monkeypatch.setattr(Runner, "__init__", held_up)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(fast, [np.ones(50)] * 8)
        assert is_compiling.wait(60)
        assert fast(np.ones(3)) == 3
        may_finish.set()
        assert list(results) == [50] * 8
    assert len(compiles) == 2
