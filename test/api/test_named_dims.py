"""One trace serves every size, on every backend, and refuses what a static trace refuses."""

import functools

import numpy as np
import pytest
from table.cases import assert_close, leaves

import edgewise as ew
from edgewise.driver import backends
from edgewise.driver.targets import compile_for
from edgewise.ir.printer import print_function

pytestmark = pytest.mark.share(14)

BACKENDS = [
    pytest.param(name, marks=pytest.mark.xdist_group(f"named-dims-{name}"))
    for name in ("reference", "xla", "stablehlo", "iree")
]


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def loss(w, x):
    return ew.sum(ew.relu6(x @ w) ** 2)


def everything(x, w):
    n = x.shape[0]
    zeros = ew.zeros_like(x)
    return {
        "reshape": [x.reshape(-1, 2), x.reshape(n, 3, 2)],
        "slices": [x[1:], x[:-2, ::2], x[::-3], x[:4]],
        "concat": ew.concat([x, x[:1], w.T]),
        "mean": x.mean(0),
        "top_k": ew.top_k(x, 2),
        "grad": ew.grad(loss, (0, 1))(w, x),
        "adamax": ew.adamax(x, zeros, zeros, -x, step=1, learning_rate=0.5),
        "size": ew.asarray(2 * n + n // 2),
    }


def everything_in_numpy(x, w):
    n, hidden, best = len(x), x @ w, np.argsort(-x, stable=True)[:, :2]
    slope = 2 * hidden * ((hidden > 0) & (hidden < 6))
    return {
        "reshape": [x.reshape(3 * n, 2), x.reshape(n, 3, 2)],
        "slices": [x[1:], x[:-2, ::2], x[::-3], x[:4]],
        "concat": np.concat([x, x[:1], w.T]),
        "mean": x.mean(0) if n else np.full(6, np.nan, np.float32),
        "top_k": [np.take_along_axis(x, best, 1), best],
        "grad": [x.T @ slope, slope @ w.T],
        "adamax": [x + 0.5 * x / (abs(x) + 1e-7), -0.1 * x, abs(x)],
        "size": np.int64(2 * n + n // 2),
    }


def demanding(x, y, rows):
    total = x + y
    best = ew.argmax(x, axis=0)
    top = ew.top_k(x, 3, axis=0)
    pairs = x.reshape(-1, 4)
    return total, best, top, pairs, x[rows]


@functools.cache
def compiled(fn, backend):
    specs = {
        everything: [ew.Spec(("n", 6), "float32"), ew.Spec((6, 4), "float32")],
        demanding: [*(ew.Spec((n, 2), "float32") for n in "nm"), ew.Spec(("k",), "int64")],
    }
    return ew.trace(fn, *specs[fn]).compile(backend)


@pytest.mark.parametrize("n", [0, 1, 2, 37])
@pytest.mark.parametrize("backend", BACKENDS)
def test_values_at_every_size(backend, n):
    x, w = floats(n, 6), floats(6, 4)
    found, expected = compiled(everything, backend)(x, w), everything_in_numpy(x, w)
    for got, want in zip(leaves(found), leaves(expected), strict=True):
        assert_close(np.asarray(got), np.asarray(want), 10)


@pytest.mark.parametrize(
    ("n", "m", "rows", "error", "line"),
    [
        (4, 6, [0], ew.ShapeError, "total = x + y"),
        (0, 0, [0], ew.ShapeError, "best = ew.argmax(x, axis=0)"),
        (2, 2, [0], ew.ShapeError, "top = ew.top_k(x, 3, axis=0)"),
        (5, 5, [0], ew.ShapeError, "pairs = x.reshape(-1, 4)"),
        (4, 4, [1, -5, 9], ew.BoundsError, "return total, best, top, pairs, x[rows]"),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_errors_are_those_of_static_shapes(backend, n, m, rows, error, line):
    arguments = floats(n, 2), floats(m, 2), np.array(rows)
    with pytest.raises(error) as static:
        ew.jit(demanding, backend="reference")(*arguments)
    with pytest.raises(error) as named:
        compiled(demanding, backend)(*arguments)
    assert str(named.value) == str(static.value)
    assert named.value.location.text == line


@pytest.mark.parametrize("rows", [[3, -4], []])
@pytest.mark.parametrize("backend", BACKENDS)
def test_sizes_that_meet_the_constraints(backend, rows):
    x, rows = floats(4, 2), np.array(rows, np.int64)
    total, best, _, pairs, picked = compiled(demanding, backend)(x, 2 * x, rows)
    for got, want in [(total, 3 * x), (best, x.argmax(0)), (pairs, x.reshape(2, 4))]:
        assert_close(np.asarray(got), want)
    assert_close(np.asarray(picked), x[rows], 0)


@pytest.mark.parametrize("shape", [(4096, 8), (2, 200_000), (3, 50)])
def test_xla_gets_the_schedule_of_a_static_trace(monkeypatch, shape):
    traces, modules = [], []

    def select(x):
        traces.append(x.shape)
        return ew.argmax(x, 1), ew.top_k(x, 4), x.mean(1)

    def spy(*args):
        module = compile_for(*args)
        modules.append(module.function)
        return module

    monkeypatch.setattr(backends, "compile_for", spy)
    run, x = ew.trace(select, ew.Spec(("n", "m"), "float32")).compile("xla"), floats(*shape)
    np.testing.assert_array_equal(run(x)[0], x.argmax(1))
    run(x + 1)
    assert (len(traces), len(modules)) == (1, 1)
    ew.jit(select, backend="xla")(x)
    assert print_function(modules[0]) == print_function(modules[1])


def squeezed_mean(x):
    count = x.shape[0]
    return np.squeeze(x).sum(0) / (count if isinstance(count, int) else 1)


def test_a_named_size_is_an_int_that_squeeze_cannot_remove():
    run = ew.trace(squeezed_mean, ew.Spec(("n", 1, 3), "float64")).compile("reference")
    assert run(np.ones((2, 1, 3))).tolist() == [1, 1, 1]
    with pytest.raises(ew.ShapeError, match=r"squeeze of f64\[1,1,3\] would remove"):
        run(np.ones((1, 1, 3)))
