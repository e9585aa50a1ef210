"""vmap against a Python loop over the lanes."""

import collections
import itertools

import numpy as np
import pytest

import edgewise as ew
from edgewise.ir import ops
from edgewise.ir.core import OPS
from edgewise.passes.transforms.vmap import rule_for

pytestmark = pytest.mark.share(18)

rng = np.random.default_rng(0)
LANES = 5


def floats(*shape):
    return rng.standard_normal((LANES, *shape))


def indices(size, *shape):
    return rng.integers(-size, size, (LANES, *shape))


def reference(fn):
    return ew.jit(fn, backend="reference")


def looped(fn, args, axes):
    rows = [
        reference(fn)(*(x if a is None else x[lane] for x, a in zip(args, axes, strict=True)))
        for lane in range(LANES)
    ]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12, strict=True)


def layout(x, y):
    return (
        x.T[::-2, 1:] + y[0, 0],
        np.concatenate([x, y], -1).reshape(-1),
        np.broadcast_to(x[:, None], (3, 2, 4)),
        x.at[::2, 1:].set(y[0, :3]),
    )


def ordering(x, y):
    z = x * y
    found = *ew.top_k(z, 2), *ew.max_with_index(z, 0), *ew.min_with_index(z, -1)
    return z.argmax(), z.argmin(0), z.max(-1), z.min(), z.sum(0), np.argsort(z, 0), *found


def products(a, b):
    return a @ b, a[0] @ b[0], a[0, 0] @ b[0, :, 0], a @ b[0]


def lookups(x, i, v):
    return x[i], x[:, i], x[i, i], x.at[i].set(v[0]), x.at[:, i].add(v[0]), x.at[i, i].max(v)


def adamax(var, rate):
    return ew.adamax(var, var / 2, abs(var), var * var, step=2, learning_rate=rate)


def branch(x, y):
    return ew.cond(x.sum() > 0, lambda: (x * y, 1), lambda: (y - 1, x.argmax()))


def recurrence(start, xs, w):
    (h, count), ys = ew.scan(
        lambda c, x: ((np.tanh(c[0] * w + x), c[1] + 1), (c[0], x)), (start, 0), xs, reverse=True
    )
    return h, count, *ys


def doubling(x, bound):
    return ew.while_loop(
        lambda c: abs(c[0]).sum() < 20 * abs(bound),
        lambda c: (c[0] * 2, c[1] + 1),
        (x, 0),
        max_iterations=4,
    )


def nested(x, bound):
    def turn(total, item):
        grown = ew.cond(item > 0, lambda: doubling(item, bound)[0], lambda: -item * bound)
        return total + grown, grown

    return ew.scan(turn, 0.0, x)


CASES = {
    layout: [floats(3, 4), floats(3, 4)],
    ordering: [floats(3, 4), floats(3, 4)],
    products: [floats(2, 3, 4), floats(2, 4, 6)],
    lookups: [floats(4, 4), indices(4, 3), floats(3)],
    adamax: [floats(3), floats()],
    branch: [floats(3), floats(3)],
    recurrence: [floats(3), floats(4, 3), floats(3)],
    doubling: [floats(3), floats()],
    nested: [floats(3), floats()],
}


def every_choice_of_axes(fn):
    for axes in itertools.product([0, None], repeat=len(CASES[fn])):
        if 0 in axes:
            yield axes, [x if a == 0 else x[0] for x, a in zip(CASES[fn], axes, strict=True)]


def test_every_op_with_operands_has_a_rule():
    for kind in OPS.values():
        if (kind.arity or kind.variadic) and kind is not ops.print_:  # Lanes print one by one.
            assert callable(rule_for(kind))


@pytest.mark.parametrize("fn", CASES)
def test_values(fn):
    for axes, args in every_choice_of_axes(fn):
        assert_same(reference(ew.vmap(fn, axes))(*args), looped(fn, args, axes))


@pytest.mark.parametrize("fn", CASES)
def test_compiled_with_a_named_number_of_lanes(fn):
    args = CASES[fn]
    program = ew.trace(ew.vmap(fn), *(ew.Spec(("n", *x.shape[1:]), x.dtype) for x in args))
    assert_same(program.compile()(*args), looped(fn, args, [0] * len(args)))


@pytest.mark.parametrize("fn", CASES)
@pytest.mark.share(3)
def test_gradients_inside_and_outside(fn):
    def loss(*args):
        return sum(np.sin(y).sum() for y in fn(*args) if y.dtype.kind == "f")

    for axes, args in every_choice_of_axes(fn):
        wrt = [i for i, x in enumerate(args) if x.dtype.kind == "f"]
        each = looped(ew.grad(loss, wrt), args, axes)
        assert_same(reference(ew.vmap(ew.grad(loss, wrt), axes))(*args), each)
        total = ew.grad(lambda *xs, axes=axes: ew.vmap(loss, axes)(*xs).sum(), wrt)
        expected = [g if axes[i] == 0 else g.sum(0) for i, g in zip(wrt, each, strict=True)]
        assert_same(reference(total)(*args), expected)


@pytest.mark.parametrize("fn", CASES)
def test_nested(fn):
    first, *rest = CASES[fn]
    inner = ew.vmap(fn, (None, *[0] * len(rest)))
    axes = (0, *[None] * len(rest))
    assert_same(reference(ew.vmap(inner, axes))(first, *rest), looped(inner, CASES[fn], axes))


def test_reduce_with_an_init_for_each_lane():
    x, init = floats(4), floats()
    total = ew.vmap(lambda x, init: ew.reduce(x, init, lambda a, b: a + b, 0))
    assert_same([total(x, init)], [x.sum(1) + init])


def test_axes_in_containers():
    x, w = floats(3), rng.standard_normal((3, LANES))
    fn = ew.vmap(
        lambda p, scale: {"y": p["x"] * p["w"] * scale, "same": scale},
        ({"w": -1, "x": 0}, None),
        {"y": 1, "same": None},
    )
    result = fn({"x": x, "w": w}, 2.0)
    assert_same([result["y"], result["same"]], [x.T * w * 2, np.float64(2)])


TABLE = np.array([10.0, 20.0, 30.0])


def test_a_lane_out_of_range_fails():
    with pytest.raises(ew.BoundsError, match="index 7"):
        ew.vmap(lambda t, i: t[i], (None, 0))(TABLE, np.array([0, 7, 1]))


def test_an_untaken_branch_never_fails():
    def lookup(t, i, j):
        return ew.cond(i < 3, lambda: t[i], lambda: ew.cond(i > 8, lambda: t[j], lambda: -1.0))

    guarded = ew.jit(ew.vmap(lookup, (None, 0, None)))
    assert guarded(TABLE, np.array([0, 7, 2]), 5).tolist() == [10, -1, 30]
    with pytest.raises(ew.BoundsError, match="index 5"):
        guarded(TABLE, np.array([0, 9, 2]), 5)


def test_a_finished_lane_never_fails():
    def tail_sum(t, start):
        return ew.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + t[c[0]]), (start, 0.0))

    assert ew.vmap(tail_sum, (None, 0))(TABLE, np.array([0, 2, 9]))[1].tolist() == [60, 30, 0]


def test_an_untaken_loop_never_spins():
    def count_down(n):
        return ew.cond(
            n >= 0, lambda: ew.while_loop(lambda i: i != 0, lambda i: i - 1, n), lambda: n
        )

    assert ew.vmap(count_down)(np.array([3, -1])).tolist() == [0, -1]


def test_an_untaken_branch_leaks_no_nan_into_gradients():
    def safe(x, w):
        return ew.cond(x[0] > 0, lambda: np.sqrt(np.sqrt(x) @ w) + np.log(x[0] * w[0]), lambda: 0.0)

    gradient = ew.grad(lambda x, w: ew.vmap(safe, (0, None))(x, w).sum(), (0, 1))
    got = reference(gradient)(np.array([[4.0], [-1.0], [0.0]]), np.array([2.0]))
    assert_same(got, [np.array([[0.375], [0], [0]]), np.array([1.0])])


@pytest.mark.parametrize(
    ("options", "args", "error", "words"),
    [
        ({}, [np.ones(2), np.ones(3)], ew.ShapeError, "2 in a, 3 in b"),
        ({}, [np.ones(2), 1.0], ew.ShapeError, "cannot map over b"),
        ({"in_axes": None}, [np.ones(2)] * 2, ew.ShapeError, "no array"),
        ({"in_axes": 1}, [np.ones(2)] * 2, ew.ShapeError, "no axis 1"),
        ({"in_axes": (0,)}, [np.ones(2)] * 2, ew.TraceError, "a tuple of 2"),
        ({"in_axes": "0"}, [np.ones(2)] * 2, ew.DTypeError, "needs an integer"),
        ({"out_axes": None}, [np.ones(2)] * 2, ew.ShapeError, "depends on a mapped"),
        ({"out_axes": 2}, [np.ones(2)] * 2, ew.ShapeError, "no axis 2"),
    ],
)
def test_mistakes(options, args, error, words):
    with pytest.raises(error, match=words):
        ew.vmap(lambda a, b: a + b, **options)(*args)


def test_axes_in_a_namedtuple_go_by_their_fields(on_reference):
    layer, axes = collections.namedtuple("Layer", "w b"), collections.namedtuple("Axes", "b w")
    mapped = ew.vmap(lambda p: p.w * 10 + p.b.sum(), in_axes=(axes(b=None, w=0),))
    assert mapped(layer(np.array([1, 2]), np.array([100, 200]))).tolist() == [310, 320]
