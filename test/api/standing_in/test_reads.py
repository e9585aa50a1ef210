"""What a jitted function reads from outside is read anew at each call."""

import argparse
import collections
import copy
import cProfile
import dataclasses
import enum
import functools
import logging
import operator
import os
import pickle
import sys
import types
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.sparse
from oracles import assert_same

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")

X = np.array([1.0, 2.0, 3.0])

# Each is an expression in x, and statements that change what it reads.
SETUP = """
@dataclasses.dataclass
class Config:
    rate: float = 2.0

class Slots:
    __slots__ = ("rate",)

class Base:
    gain = 2.0
    def scaled(self, x): return x * self.gain

class Model(Base):
    def __init__(self): self.w, self.__b = np.ones(3), 1.0
    def __call__(self, x): return x + self.__b
    def __mul__(self, x): return self.w.sum() * x
    @property
    def doubled(self): return self.w * 2

def make(k):
    def get(): return k
    def put(new):
        nonlocal k
        k = new
    return get, put

def helper(x, k=2.0, *, j=1.0): return x * k + j
def rows():
    yield from layers

rate, name, W, M = 2.0, "rate", np.array([1.0, 2, 3]), np.arange(9.0).reshape(3, 3)
config, sizes, layers = {"rate": 1, "inner": {"k": [1.0]}}, [1, 2], [np.ones(3), np.ones(3)]
model, data, slots, (get, put) = Model(), Config(), Slots(), make(2.0)
slots.rate, order, keep = 2.0, np.array([2, 0, 1]), np.array([True, False, True])
args, module = argparse.Namespace(rate=2.0), types.ModuleType("settings")
module.rate, queue, flags = 2.0, collections.deque([1.0]), {"a"}
table, user = pd.DataFrame({"a": [1.0, 2, 3]}), collections.UserDict(k=2.0)
sparse, spline = scipy.sparse.csr_array(M), scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])
cached, proxy = functools.cache(lambda n: np.ones(n) * rate), weakref.proxy(model)
bound = functools.partial(helper, k=W)
dotted = type("Dotted", (dict,), {"__getattr__": dict.__getitem__})(k=2.0)
frozen, members = types.MappingProxyType(config), {model}
record = np.ones(1, [("a", float)])[0]
device, weighted, logger = ew.asarray(W), functools.partial(np.multiply, W), logging.Logger("l")
"""
CASES = {
    "x * rate": ["rate = 3.0", "rate = -0.0", "rate = W"],
    "x.astype(np.int8) * config['rate']": ["config['rate'] = 1.0", "config = {'rate': 5}"],
    "x * config.get('new', 1) * ('old' in config)": ["config['old'] = 0", "config['new'] = 4"],
    "x * config['inner']['k'][-1]": ["config['inner']['k'].append(3.0)"],
    "x * sum(sizes) + len(sizes)": ["sizes.append(4)", "sizes[0] = 9"],
    "x + 1 if sizes else x": ["sizes.clear()"],
    "x[sizes]": ["sizes[0] = 0"],
    "x * len(flags) * queue[0]": ["flags.add('b')", "queue.appendleft(3.0)"],
    "x * model.w": ["model.w -= 0.5", "model.w = model.w * 3", "model.w = 5.0"],
    "model.scaled(x)": ["Base.gain = 3", "Model.gain = 4", "model.gain = 5", "model.scaled = abs"],
    "model(x)": ["model._Model__b = 2.0", "Model.__call__ = lambda self, x: -x"],
    "model * x + model.doubled": ["model.w[0] = 7"],
    "x * getattr(data, name) * hasattr(data, 'on')": ["data.on = 1", "data.rate = 3.0"],
    "x * dataclasses.asdict(data)['rate']": ["data.rate = 3.0", "data = Config(4.0)"],
    "x * vars(data)[name] * operator.attrgetter('rate')(slots)": ["data.rate = slots.rate = 3.0"],
    "x * args.rate * module.rate": ["args.rate = 3.0", "module.rate = 5.0"],
    "x * get()": ["put(3.0)", "get, put = make(4.0)"],
    "helper(x)": ["helper.__defaults__ = (3.0,)", "helper.__kwdefaults__['j'] = 5.0"],
    "x * globals()[name]": ["rate = 3.0"],
    "x * max(1, 2)": ["max = min"],
    "x * W": ["W[0] = 9", "W = W + 1", "W = np.float32([1, 2, 4])", "W = M"],
    "x @ M.T + M[1] + M.reshape(9)[2:5]": ["M[1, 0] = 9", "M = M * 2", "M = np.asfortranarray(M)"],
    "x * (W * 2) - np.sum(W)": ["W[0] = 9", "W[:][1] = 4"],
    "x * -W + W[0] + W.max()": ["W[0] = 9"],
    "x * [w for w in W][1] + (lambda a, b, c: c)(*W)": ["W[1] = 9", "W[2] = 8"],
    "x * sum(a * c for a, b, c in M)": ["M[2, 2] = 1"],
    "x * sum(layers) + sum(w for w in layers)": ["layers[0][0] = 9", "layers.pop()"],
    "x * sum(rows())": ["layers[1][0] = 9"],
    "x * sum(map(lambda i: layers[i], [0, 1]))": ["layers[1][0] = 9"],
    "x * len(f'{W}')": ["W[0] = 1000.5"],
    "x[order] + x[keep].sum()": ["order[0] = 1", "keep[1] = True"],
    "x * cached(3)": ["cached(3)[0] = 9", "rate = 3.0", "cached.cache_clear()"],
    "bound(x)": ["W[0] = 9", "bound.keywords['j'] = 5.0"],
    "x * dotted.k * frozen['rate']": ["dotted['k'] = 4.0", "config['rate'] = 3"],
    "x * sum(m.gain for m in members) * record['a']": ["model.gain = 3", "record['a'] = 4"],
    "x * (layers[0] is W)": ["layers[0] = W"],
    "x * proxy.gain": ["model.gain = 3"],
    "x * weighted(2.0)": ["W[0] = 9"],
    "x * table['a'].to_numpy() * user['k']": ["table.loc[0, 'a'] = 9", "user['k'] = 3.0"],
    "x * (sparse @ np.ones(3)) + spline(0.5)": ["sparse.data *= 2", "spline.c[-1] += 1"],
    "x * device": ["device += 1", "device = ew.asarray(W * 5)"],
    "x * float(np.asarray(device)[0])": ["device[0] = 9"],
    "x * float(os.environ.get('STANDING_IN', 1))": ["os.environ['STANDING_IN'] = '3'"],
    "x * logger.isEnabledFor(10)": ["logger.disabled = True"],
    "ew.cond(x[0] > 0, lambda: x * W * rate, lambda: x)": ["W[0] = 9", "rate = 3.0"],
    "ew.grad(lambda y: (y * y * W).sum())(x)": ["W[0] = 9"],
}


@pytest.mark.share(40)
@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("expression", CASES)
def test_a_change_between_calls(expression, has_source, module_of, monkeypatch):
    monkeypatch.setattr(os, "environ", copy.copy(os.environ))
    monkeypatch.setattr(os.environ, "_data", dict(os.environ._data))
    used = (argparse, collections, dataclasses, functools, logging, operator, os, types, scipy)
    used += (weakref,)
    names = {"np": np, "pd": pd, "ew": ew} | {module.__name__: module for module in used}
    names = module_of(f"{SETUP}\ndef fn(x): return {expression}\n", names, has_source)
    jitted = ew.jit(names["fn"])
    for change in ["", *CASES[expression]]:
        exec(change, names)
        for _ in range(2):
            assert_same(jitted(X), np.asarray(names["fn"](X)), change)


class Linear:
    def __init__(self):
        self.params, self.epoch = {"w": np.ones((3, 3)), "b": [np.zeros(3)]}, 0

    def predict(self, x):
        return x @ self.params["w"].T + self.params["b"][0]

    @ew.jit
    def decorated(self, x):
        return self.predict(x)


def test_new_weights_and_what_is_not_read_need_no_new_trace(jit, traces):
    model = Linear()
    predict = jit(model.predict)
    for step in range(3):
        model.params = {"w": model.params["w"] * 2, "b": [np.full(3, 0.5)], "other": step}
        model.params["w"][0, 1] += 1
        model.epoch += 1
        assert_same(predict(X), model.predict(X))
    assert traces == ["predict"]


def test_an_array_that_numpy_computes_on_needs_no_new_compile(traces, compiles):
    w = np.ones(3)
    scaled = ew.jit(lambda x: x * (w / w.sum()) + float(w.max()))
    for step in (0, 0, 1, 2):
        w[0] += step
        assert_same(scaled(X), X * (w / w.sum()) + w.max())
    assert (len(traces), len(compiles)) == (3, 1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda fn: ew.grad(lambda x: fn(x).sum()),
        lambda fn: ew.vmap(fn, out_axes=1),
        lambda fn: lambda x: ew.scan(lambda c, y: (c, fn(y)), 0, x),
        lambda fn: functools.partial(ew.jit(lambda x, g: g(x), static_argnames="g"), g=fn),
        lambda fn: ew.trace(fn, np.eye(3)).compile(),
    ],
)
def test_a_transformed_function_is_traced_once(wrap, traces):
    jitted = ew.jit(wrap(Linear().predict))
    traces.clear()
    for _ in range(3):
        jitted(np.eye(3))
    assert len(traces) == 1


def test_what_is_closed_over_is_never_donated():
    w = ew.ones(3)
    step = ew.jit(lambda hidden: hidden * w, donate_argnames="hidden", backend="xla")
    assert_same([step(step(ew.asarray(X))), w], [X, np.ones(3)])


def test_weights_that_were_tied_can_part():
    w = [np.ones(3)] * 2
    both = ew.jit(lambda x: x * w[0] + w[1])
    assert_same(both(X), X + 1)
    w[1] = np.zeros(3)
    assert_same(both(X), X)


def test_a_method_reads_its_own_instance(compiles):
    a, b = Linear(), Linear()
    b.params["w"] *= 2
    for _ in range(2):
        a.params["b"][0] += 1
        assert_same([a.decorated(X), b.decorated(X)], [a.predict(X), b.predict(X)])
    assert len(compiles) == 1


def test_a_static_argument_is_guarded_and_an_equal_one_is_read_itself(traces):
    fields = [("name", str), ("sizes", list, dataclasses.field(compare=False))]
    config = dataclasses.make_dataclass("Config", fields, frozen=True)
    scaled = ew.jit(lambda x, c: x * c.sizes[0], static_argnames="c")
    assert [scaled(1, config("a", [size])) for size in (2, 2, 3)] == [2, 2, 3]
    assert len(traces) == 2


def test_an_optimizers_settings():
    optimizer = ew.optim.SGD(1.0)
    state = optimizer.init(X)
    for step in (ew.jit(optimizer.update), ew.jit(lambda *args: optimizer.update(*args))):
        for rate in (1.0, 0.5, 0.25):
            optimizer.learning_rate = rate
            assert_same(step(X, X, state)[0], X * (1 - rate))


def test_a_program_is_a_snapshot():
    w = np.ones(3)
    run = ew.trace(lambda x: x * w, X).compile()
    w[0] = 5
    assert_same(run(X), X)


def test_an_infinity_that_is_closed_over_is_literal_until_it_is_gone():
    mask = np.array([0, -np.inf, 0])
    masked = ew.jit(lambda x: x + mask, check_numerics=True)
    assert_same(masked(X), X + mask)
    mask[1] = np.nan
    with pytest.raises(ew.NumericsError):
        masked(X)


TABLE_USES = {
    "rows": lambda t, x: t[np.argmax(x) + np.arange(3)],
    "product": lambda t, x: np.stack([x, -x]) @ t.T,
    "product over the rows": lambda t, x: (np.arange(len(t)) % 3 + x[0]).astype(t.dtype) @ t,
    "nearest row": lambda t, x: np.abs(t - x).sum(1).argmin(),
    "largest of columns": lambda t, x: (t * x).max(0),
    "in a loop": lambda t, x: ew.scan(lambda c, i: (c + t[i], (t @ c).max()), x, np.arange(2))[1],
    "sums of columns": lambda t, x: (t * x).sum(0),
}


@pytest.mark.share(2)
@pytest.mark.parametrize("use", TABLE_USES.values(), ids=TABLE_USES)
def test_a_large_table_is_read_where_it_lies(use, monkeypatch):
    def table_at(offset):
        memory = np.random.default_rng(offset).integers(0, 3, 64 * 40003).astype(np.float32)
        return memory[(offset - memory.ctypes.data) % 64 // 4 :][: 64 * 40001].reshape(-1, 64)

    holder, x = [table_at(16)], np.arange(64, dtype=np.float32) % 3
    jitted = ew.jit(lambda x: use(holder[0], x), backend="xla", target="cpu")
    with monkeypatch.context() as patch:
        patch.delattr("edgewise.runtime.memory.aligned_block")
        got = jitted(x)
    assert_same(got, use(holder[0], x))
    (runner,) = jitted._executables.runners()
    sizes = runner.built.executable.loaded.get_compiled_memory_stats()
    assert sizes.temp_size_in_bytes < holder[0].nbytes / 2
    holder[0] = table_at(32)
    assert_same(jitted(x), use(holder[0], x))
    assert jitted._executables.runners() == [runner]


@ew.jit(static_argnames="k")
def at_the_top(x, k):
    return x[:k]


def test_a_jitted_function_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(at_the_top)) is at_the_top
    model = Linear()
    model.fast = ew.jit(model.predict)
    model.fast(X)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.params["w"] *= 0
        assert_same([twin.fast(X), model.fast(X)], [X * 0, np.full(3, 6.0)])


def test_the_users_profiler_goes_on():
    seen = []
    sys.setprofile(profiler := lambda frame, event, _: seen.append(frame.f_code.co_name))
    try:
        ew.jit(lambda x: x + 1)(X)
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)
    with cProfile.Profile() as profile:
        ew.jit(lambda x: x + 1)(X)
        Linear()
    assert any(getattr(x.code, "co_qualname", "") == "Linear.__init__" for x in profile.getstats())


class Mode(enum.IntEnum):
    ADD = 1
    NEGATE = 2


class Doubling(dict):
    def __getitem__(self, key):
        return super().__getitem__(key) * 2


def test_enums_and_subclasses_of_dict_keep_their_class():
    chosen = ew.jit(lambda x, mode: (-x if mode is Mode.NEGATE else x + mode, mode))
    assert chosen(1, Mode.ADD) == (2, Mode.ADD) and chosen(1, Mode.NEGATE)[0] == -1
    assert chosen(1, Mode.ADD)[1] is Mode.ADD
    read = ew.jit(lambda d: d["a"] + d["b"])
    given = [Doubling(a=1, b=2), {"a": 1, "b": 2}, collections.Counter(a=5)]
    given.append(collections.defaultdict(lambda: 7, a=1))
    assert [read(d) for d in given] == [6, 3, 5, 8]
    assert given[-1] == {"a": 1, "b": 7}
