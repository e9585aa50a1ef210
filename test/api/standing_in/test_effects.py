"""What a jitted function does besides returning, it does at each call."""

import collections
import functools
import itertools
import logging
import queue
import random
import threading
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from oracles import assert_same

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

X = np.array([1.0, 2.0, 3.0])
NAMES = {"X": X, "np": np, "ew": ew} | {
    module.__name__: module for module in (collections, itertools, random, scipy, types)
}
SETUP = """
class Model:
    calls = 0
    def __init__(self): self.t, self.m, self.w, self.last = 0, np.zeros(3), np.ones(3), None

np.random.seed(0); random.seed(0)
rng, old, own = np.random.default_rng(0), np.random.RandomState(1), random.Random(2)
count, self, history, seen = 0, Model(), [], {}
scale, ticks, window = np.ones(3), itertools.count(1), collections.deque(maxlen=2)
layers = [(np.ones(3), 0.5)]
def state(): return count, vars(self), Model.calls, history, seen, scale, list(window), layers
"""
WITHOUT_SOURCE_TOO = [
    "return x + rng.normal(size=3) * rng.random() + rng.integers(9)",
    "return x * np.random.rand() + old.randn(3)",
    "return x * random.random() + own.gauss(0, 1)",
    "return x + scipy.stats.norm.rvs(size=3) + scipy.stats.norm.rvs(random_state=rng)",
    "np.random.seed(5); return x + np.random.rand()",
    "return x[rng.permutation(3)]",
    "global count; count += 1; return x * count",
    "self.t += 1; Model.calls += 2; return x / self.t",
    "self.m = 0.9 * self.m + x; return self.m * 2",
    "self.last = {'a': (x * 2, [x.sum()]), 'x': x}; self.new = x.max().item(); return x",
    "history.append(x.sum()); window.append(x[0]); return x * len(history)",
    "seen[len(seen)] = x * 2; return x",
    "scale[:] *= 2; return x * scale",
    "y = x * scale; scale[0] += 1; return y + scale",
    "return x * next(ticks)",
    "history.append(x.sum()); y = history[-1] * x; history.reverse(); return y",
    "self.new = [x * 2]; return x * len(vars(self))",
    "self.w -= 0.1 * x; return self.w.sum() * x",
    "for w, rate in layers: w *= x * rate\n    return x",
]
WITH_SOURCE = [
    "scale[:] *= 2; out = np.zeros(3); out[:] = x * scale; return out",
    "self.t += 1; history.append(0); y = rng.normal(size=3); y += x; return y * self.t",
    "self.m[1:] = x[:2] + self.m[:2]; return self.m.mean()",
    "np.add.at(scale, [0, 0], x[0]); return scale * x",
    "np.add.at(self.m.reshape(3, 1), (x.argsort(), x.argsort() * 0), 1.0); return x",
    "scale.flat = scale[0] + 1; return x * scale",
    "history.append(len(seen)); seen[len(seen)] = history.pop(0); y = X * 0; y += x; return y",
    "window.append(x); window.append(-x * 2); return np.mean(window, axis=0)",
    "history.append(f'{x.sum():.2f} at {len(history)}'); return x",
]


def assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_alike(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.share(24)
@pytest.mark.parametrize(
    ("body", "has_source"),
    [(x, True) for x in WITHOUT_SOURCE_TOO + WITH_SOURCE]
    + [(x, False) for x in WITHOUT_SOURCE_TOO],
)
def test_each_call_has_the_functions_effects(body, has_source, module_of, compiles):
    def run(wrap):
        names = module_of(f"{SETUP}\ndef fn(x):\n    {body}\n", NAMES, has_source)
        fn = wrap(names["fn"])
        results = [np.array(fn(X + i)) for i in range(3)]
        return results, names["state"](), np.random.rand()

    assert_alike(run(ew.jit), run(lambda fn: fn))
    assert len(compiles) == 1


def test_an_array_that_is_written_into_stays_the_same_object(jit):
    holder = types.SimpleNamespace(w=np.ones(3), device=ew.ones(3))
    w, device = holder.w, holder.device

    @jit
    def step(x):
        holder.w -= x
        holder.device[0] = x[2]
        return holder.w

    assert step(X) is w is holder.w and holder.device is device
    assert_same([w, device], [1 - X, np.array([3.0, 1, 1])])


def test_what_is_set_up_once_is_no_lasting_effect(traces):
    cache = {}

    @ew.jit
    def fn(x):
        if "mask" not in cache:
            cache["mask"] = np.arange(3)
        return x * cache["mask"]

    assert_same([fn(X) for _ in range(4)], [X * np.arange(3)] * 4)
    assert len(traces) == 2


def test_files_the_clock_and_unseeded_draws(tmp_path, compiles):
    path = tmp_path / "w.npy"
    fn = ew.jit(
        lambda x: (x * np.load(path), x + time.time(), x + np.random.default_rng().random())
    )
    results = []
    for scale in (2.0, 3.0):
        np.save(path, X * scale)
        before = time.time()
        product, clock, noise = fn(np.array([0.0, 1, 1]))
        assert product[1] == 2 * scale and before <= clock[0] <= time.time()
        results.append(noise[0])
    assert results[0] != results[1] and len(compiles) == 1


def test_a_checkpoint_is_read_at_each_call(tmp_path):
    path = tmp_path / "w.safetensors"
    fn = ew.jit(lambda x: x * ew.load(path)["w"])
    for scale in (2.0, 3.0):
        ew.save(path, {"w": X * scale})
        assert_same(fn(X), X * X * scale)


def test_the_effect_is_logged_once_with_its_line(caplog):
    holder = types.SimpleNamespace(t=0)

    def count(x):
        y = x * holder.t
        holder.t += 1
        return y

    with caplog.at_level(logging.INFO, "edgewise"):
        list(map(ew.jit(count), [X] * 3))
    (message,) = [text for text in caplog.messages if "each call" in text]
    assert f"test_effects.py:{count.__code__.co_firstlineno + 2}: count sets t" in message


def noisy(x, k):
    print("start", x.shape)
    print(x.sum(), [x, k], f"{x[0]:6.2f} {{}} {k!r}", "%5.1f%% of %d" % (x[1], k), sep=" | ")  # noqa: UP031
    y = np.zeros(3)
    y[:] = x
    print("{:.1e}".format(y.max()), str(y > 1), end="!\n")  # noqa: UP032
    print("end")
    return y


def test_prints_show_each_calls_values_in_order(jit, capsys, compiles):
    def printed(fn):
        for i in range(3):
            fn(X * i, i)
        return capsys.readouterr().out

    assert printed(jit(noisy)) == printed(noisy)
    assert len(compiles) == 1


def test_warnings_and_log_records(caplog):
    @ew.jit
    def fn(x):
        logging.getLogger("mine").log(logging.ERROR, "start")
        logging.getLogger("mine").warning("sum %.1f", x.sum())
        logging.getLogger("mine").debug(f"{x}")
        warnings.warn("old", FutureWarning, stacklevel=1)
        y = np.zeros(3)
        y += x

    for i in (1, 2):
        with pytest.warns(FutureWarning) as caught:
            fn(X * i)
        assert [x.filename for x in caught] == [__file__]
    assert [(x.getMessage(), x.funcName) for x in caplog.records] == [
        ("start", "fn"),
        ("sum 6.0", "fn"),
        ("start", "fn"),
        ("sum 12.0", "fn"),
    ]


def shown(x, i):
    ew.debug.print("first {:.1f}", x[0])
    y = x[i]
    ew.debug.print("picked {y} of {n}", y=y, n=len(x))
    return y * y


def test_debug_print_runs_no_python_and_stops_at_a_failed_check(jit, capsys, traces):
    fn = jit(shown)
    assert [fn(X, 1), fn(X + 1, 2)] == [4, 16]
    with pytest.raises(ew.BoundsError):
        fn(X, 3)
    lines = ["first 1.0", "picked 2.0 of 3", "first 2.0", "picked 4.0 of 3", "first 1.0"]
    assert capsys.readouterr().out.splitlines() == lines and len(traces) == 1


def test_debug_print_under_grad_in_text_and_in_an_export(capsys, tmp_path):
    program = ew.parse(str(ew.trace(shown, X, 1)))
    out, pullback = ew.vjp(lambda x: shown(x, 1), X)
    results = [ew.grad(shown)(X, 1)[1], program.compile()(X, 1), out, pullback(1.0)[0][1]]
    assert results == [4] * 4 and shown(X, 1) == 4
    assert capsys.readouterr().out == "first 1.0\npicked 2.0 of 3\n" * 4
    with pytest.warns(UserWarning, match="left out of an export"):
        program.save(tmp_path / "shown.ewx")
    assert ew.load_program(tmp_path / "shown.ewx").compile()(X, 1) == 4
    assert not capsys.readouterr().out


@pytest.mark.parametrize("field", ["{0.real}", "{1}", "{0:>999999999}", "{0:q}"])
def test_a_format_from_a_file_is_checked(field):
    text = str(ew.trace(lambda x: ew.debug.print("{}", x), 1.0))
    with pytest.raises(ew.EdgewiseError, match="print cannot fill in"):
        ew.parse(text.replace("{0}", field))


CONSTRUCTS = {
    "cond": lambda f, x: ew.cond(x[0] > 9, lambda: x * f(), lambda: x),
    "scan": lambda f, x: ew.scan(lambda c, y: (c + f(), y), x[0], x)[0],
    "while_loop": lambda f, x: ew.while_loop(lambda c: c < 0, lambda c: c + f(), x[0]),
    "vmap": lambda f, x: ew.vmap(lambda y: y * f())(x),
}


@pytest.mark.parametrize("construct", CONSTRUCTS)
@pytest.mark.parametrize("effect", ["draw", "append", "write", "log", "next", "clock"])
def test_an_effect_in_what_is_traced_once_is_refused(construct, effect):
    def fn(x):
        rng, history, array, ticks = np.random.default_rng(0), [], np.ones(2), iter(range(9))
        effects = {
            "draw": lambda: rng.random(),
            "append": lambda: history.append(1) or 1.0,
            "write": lambda: array.fill(2) or 1.0,
            "log": lambda: logging.getLogger("mine").error("hello") or 1.0,
            "next": lambda: next(ticks),
            "clock": lambda: time.time(),
        }
        return CONSTRUCTS[construct](effects[effect], x)

    for call in (ew.jit(fn), fn):
        with pytest.raises(ew.TraceError, match=f"in {construct} .*traced just once"):
            call(X)


def test_what_is_no_effect_there():
    class Window:
        @functools.cached_property
        def taps(self):
            return np.ones(3)

    def fn(x, seed=None):
        if seed is not None:
            np.random.seed(seed)
        return x * window.taps.sum() + np.random.RandomState(0).rand()

    window = Window()
    assert_same(ew.vmap(fn)(X), fn(X))


def test_a_store_under_a_lock_is_refused_among_threads():
    lock, totals = threading.Lock(), [0.0]

    @ew.jit
    def add(x):
        with lock:
            totals[0] += x.sum()

    with ThreadPoolExecutor(1) as pool, pytest.raises(ew.TraceError, match="after its lock"):
        pool.submit(add, X).result()
    assert totals == [0]


def test_a_container_that_is_stored_is_the_callers():
    holder, params = types.SimpleNamespace(), {"w": X}
    ew.jit(lambda params: setattr(holder, "params", params))(params)
    assert holder.params is params


def test_a_trace_that_cannot_start_again_is_refused():
    ticks = itertools.count()

    def fn(x):
        y = np.full(3, float(next(ticks)))
        y += x
        return y

    with pytest.raises(ew.TraceError, match="advances an iterator, and would do so twice"):
        ew.jit(fn)(X)


def test_no_tracer_is_left_by_a_snapshot_a_refusal_or_a_failed_check():
    holder = types.SimpleNamespace(m=X, t=0, history=[])

    def step(x, i, is_refused):
        holder.m = holder.m + x
        holder.history.append(x[i])
        return x.tolist() if is_refused else x

    ew.trace(step, X, 0, False)
    with pytest.raises(ew.TraceError, match="cannot make a Python number"):
        ew.jit(step)(X, 0, True)
    with pytest.raises(ew.BoundsError):
        ew.jit(step)(X, 5, False)
    assert holder.m is X and holder.history == []


def test_what_came_before_the_functions_own_exception_has_happened(capsys):
    history = []

    def fn(x):
        history.append(x.sum())
        print(x)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        ew.jit(fn)(X)
    assert history == [6] and capsys.readouterr().out == "[1. 2. 3.]\n"


def test_a_value_that_is_stored_in_a_librarys_container_or_in_a_closure():
    tasks, mapping, callbacks = queue.Queue(), collections.UserDict(), []

    def fn(x):
        y = x * 2
        tasks.put(y)
        mapping["y"] = y
        callbacks.append(lambda: y)

    ew.jit(fn)(X)
    assert_same([tasks.get(), mapping["y"], callbacks[0]()], [X * 2] * 3)


def test_a_container_that_changes_under_two_names_is_refused():
    outer = {"w": X}

    @ew.jit
    def through_argument(a, b):
        a["w"] = a["w"] + 1
        return b["w"] + outer["w"]

    @ew.jit
    def through_closure(a):
        outer["w"] = outer["w"] + 1
        return a["w"]

    assert_same(through_argument(one := {"w": X}, {"w": X}), X * 2)
    for fn, *args in [
        (through_argument, one, one),
        (through_argument, outer, one),
        (through_closure, outer),
    ]:
        with pytest.raises(ew.TraceError, match="under another name"):
            fn(*args)
    assert outer["w"] is X and one["w"].tolist() == [2, 3, 4]


def test_state_that_is_kept_by_an_arrays_id():
    def run(wrap):
        params, speeds = [np.ones(3)], {}

        @wrap
        def step(g):
            for p in params:
                speeds[id(p)] = 0.5 * speeds.get(id(p), 0) + g
                p -= speeds[id(p)]

        for _ in range(3):
            step(X)
        return params, list(speeds) == [id(params[0])]

    assert_alike(run(ew.jit), run(lambda fn: fn))


def test_a_ring_buffer_stops_compiling(compiles):
    def run(wrap):
        ring = types.SimpleNamespace(rows=np.zeros((12, 3)), count=0)

        @wrap
        def push(x):
            ring.rows[ring.count % 12] = x
            ring.count += 1
            ring.rows[(ring.count - 2) % 12] *= 2
            return ring.rows.sum(0)

        return [push(X * i) for i in range(14)], ring.rows

    assert_alike(run(ew.jit), run(lambda fn: fn))
    assert len(compiles) <= 6


def test_what_is_stored_in_an_argument_keeps_its_sharing():
    @ew.jit
    def fn(state, x):
        state["a"] = state["b"] = x * 2
        state["tail"] = state["a"][1:]
        return state["a"]

    for _ in range(2):
        fn(state := {}, X)[2] = 0
        assert [x.tolist() for x in state.values()] == [[2, 4, 0], [2, 4, 0], [4, 0]]


def test_a_stored_slice_stays_a_view():
    holder = types.SimpleNamespace()

    def fn(x):
        holder.whole = x * 2
        holder.tail = holder.whole[:, None].T[0, 1:]
        return holder.whole

    ew.jit(fn)(X)[1] = 0
    assert holder.tail.tolist() == [0, 6]


def test_the_callers_containers_change_as_the_function_changes_them(traces):
    def step(params, history, x):
        params["w"] = params["w"] - x
        params["inner"].append(params.pop("name"))
        history[1] += 1
        history.reverse()
        return params

    jitted = ew.jit(step)
    for fn in (step, jitted, jitted):
        inner, kept = [], np.ones(1)
        params, history = {"w": X, "inner": inner, "name": "a"}, [kept, 2]
        assert fn(params, history, X) is params and params["inner"] is inner
        assert_alike([params, history], [{"w": X * 0, "inner": ["a"]}, [3, kept]])
        assert history[1] is kept
    assert len(traces) == 1
