"""`custom_jvp`, `custom_vjp` and `straight_through`.

Most rules here are not their function's true derivative, so a rule that got lost would show.
"""

import dataclasses
import functools
import pickle

import jax
import numpy as np
import pytest
from api.derivatives.peers import OURS, THEIRS, W, X, assert_close, assert_like_jax

import edgewise as ew
from edgewise.testing import check_grads

pytestmark = pytest.mark.usefixtures("on_reference")


def with_jvp(m):
    @m.custom_jvp
    def f(x, w):
        return m.np.sin(w @ x)

    @f.defjvp
    def rule(primals, tangents):
        (x, w), (dx, dw) = primals, tangents
        y = f(x, w)
        return y, y * (w @ dx) + 3 * m.np.cos(x) * dw.sum(0)

    return f


def with_vjp(m):
    @m.custom_vjp
    def f(x, w):
        return m.np.sin(w @ x)

    def backward(kept, g):
        y, x, w = kept
        return (g * y) @ w, 3 * m.np.outer(m.np.ones(3), g * m.np.cos(x))

    f.defvjp(lambda x, w: (y := f(x, w), (y, x, w)), backward)
    return f


def total(f):
    return lambda *args: (f(*args) ** 2).sum()


PLACES = {
    "alone": lambda m, f: f,
    "vmap": lambda m, f: lambda x, w: m.vmap(f, (0, None))(w * x, w),
    "vmap of all": lambda m, f: lambda x, w: m.vmap(f)(w * x, m.np.stack([w, w.T, -w])),
    "scan": lambda m, f: lambda x, w: m.scan(lambda h, r: (f(h + r, w), f(r, w)), x, w)[0],
    "cond": lambda m, f: lambda x, w: m.cond(x[0] > 0, f, lambda x, w: x, x, w),
    "cond by lane": lambda m, f: (
        lambda x, w: m.vmap(lambda r: m.cond(r[0] > 0, f, lambda x, w: x, r * x, w))(w)
    ),
    "remat": lambda m, f: m.remat(lambda x, w: f(f(x, w), w)),
    "one argument fixed": lambda m, f: lambda x, w: f(x, W) * w[0],
}
ORDERS = {
    "grad": lambda m, f: m.grad(total(f), (0, 1)),
    "twice": lambda m, f: m.grad(total(m.grad(total(f))), (0, 1)),
    "per example": lambda m, f: lambda x, w: m.vmap(m.grad(total(f), 1), (0, None))(w, w),
}


@pytest.mark.share(5)
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("custom", [with_jvp, with_vjp])
def test_like_jax(custom, place, order):
    def theirs(m):
        """JAX loses a rule in a scan's second derivative, so its loop is written out."""
        f = custom(m)
        if place == "scan" and m is THEIRS:
            return lambda x, w: functools.reduce(lambda h, r: f(h + r, w), w, x)
        return PLACES[place](m, f)

    assert_like_jax(lambda m: ORDERS[order](m, theirs(m)), X, W)


@pytest.mark.share(4)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("custom", [with_jvp, with_vjp])
def test_forward_mode_of_either_rule(custom, place):
    """The two rules are each other's transposes. JAX has forward mode for only one."""
    with jax.enable_x64():
        want = jax.jit(jax.jacfwd(PLACES[place](THEIRS, with_jvp(THEIRS)), (0, 1)))(X, W)
    assert_close(ew.jacfwd(PLACES[place](OURS, custom(OURS)), (0, 1))(X, W), want)


def as_text(f):
    return ew.parse(str(ew.trace(f, X, W))).compile()


def exported(f, folder):
    ew.trace(f, ew.Spec((3,), "float64"), ew.Spec(("n", 3), "float64")).save(folder / "f.ewx")
    return ew.load_program(folder / "f.ewx").compile()


KEEPERS = {
    "jit": lambda f, _: ew.jit(f),
    "checked": lambda f, _: ew.jit(f, check_numerics=True),
    "text": lambda f, _: as_text(f),
    "pickle": lambda f, _: pickle.loads(pickle.dumps(ew.trace(f, X, W))).compile(),
    "export": exported,
}


@pytest.mark.share(4)
@pytest.mark.parametrize("keeper", KEEPERS)
@pytest.mark.parametrize("custom", [with_jvp, with_vjp])
def test_rules_survive(custom, keeper, tmp_path):
    with jax.enable_x64():
        want = jax.jit(jax.hessian(total(with_jvp(THEIRS)), (0, 1)))(X, W)
    f = KEEPERS[keeper](custom(OURS), tmp_path)
    assert_close(f(X, W), np.sin(W @ X))
    assert_close(ew.hessian(total(f), (0, 1))(X, W), want)


def test_compiled():
    assert_like_jax(lambda m: m.grad(total(PLACES["vmap"](m, with_vjp(m))), 1), X, W, backend="xla")


def test_any_order_in_a_trace_and_two_in_a_program():
    @ew.custom_jvp
    def sin(x):
        return np.sin(x)

    @ew.custom_jvp
    def cos(x):
        return np.cos(x)

    sin.defjvps(lambda t, y, x: 2 * cos(x) * t)
    cos.defjvps(lambda t, y, x: -2 * sin(x) * t)
    third = lambda f: ew.grad(ew.jacfwd(ew.grad(f)))  # noqa: E731
    assert np.isclose(third(sin)(0.5), -8 * np.cos(0.5))
    with pytest.raises(ew.GradientError, match="not traced for a derivative of this order"):
        third(ew.trace(sin, 0.5).compile())(0.5)


@pytest.mark.share(0)
def test_a_true_rule_agrees_with_differences():
    @ew.custom_jvp
    def softplus(x):
        return np.log1p(np.exp(x))

    softplus.defjvps(lambda t, y, x: t / (1 + np.exp(-x)))

    @ew.custom_vjp
    def solve(w, x):
        return np.linalg.solve(w, x)

    def backward(kept, g):
        w, y = kept
        return -np.outer(of_x := solve(w.T, g), y), of_x

    solve.defvjp(lambda w, x: (y := solve(w, x), (w, y)), backward)
    check_grads(lambda w, x: softplus(solve(w, x)), W, X, order=3, backend="reference")
    assert_close(ew.jacfwd(solve, 1)(W, X), np.linalg.inv(W))
    assert ew.grad(softplus)(1000.0) == 1


def test_a_fixed_point_is_differentiated_implicitly():
    @functools.partial(ew.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(f, a, x):
        last, x = x, f(a, x)
        while abs(x - last) > 1e-13:
            last, x = x, f(a, x)
        return x

    def backward(f, kept, g):
        a, x = kept

        def step(given, u):
            a, x, g = given
            return g + ew.vjp(lambda x: f(a, x), x)[1](u)[0]

        return ew.vjp(lambda a: f(a, x), a)[1](fixed_point(step, (a, x, g), g))[0], None

    fixed_point.defvjp(lambda f, a, x: (y := fixed_point(f, a, x), (a, y)), backward)

    def root(a):
        return fixed_point(lambda a, x: (x + a / x) / 2, a, a)

    assert np.isclose(root(2.0), 2**0.5) and np.isclose(ew.jit(root)(2.0), 2**0.5)
    assert np.allclose(ew.vmap(ew.grad(root))(np.array([1.0, 4.0])), [0.5, 0.25])
    assert np.isclose(ew.grad(ew.grad(root))(4.0), -1 / 32)


def clipping():
    @ew.custom_vjp
    def clip_gradient(x, limit=1):
        return x

    clip_gradient.defvjp(lambda x, limit: (x, limit), lambda n, g: (np.clip(g, -n, n), None))
    return clip_gradient


def test_a_rule_need_not_be_linear_for_its_own_mode():
    clipped = clipping()
    assert ew.grad(lambda x: (clipped(x, limit=2) * [1, 5, -5]).sum())(X).tolist() == [1, 2, -2]
    each_lane = ew.vmap(lambda x, row: clipped(x, 1 + 0 * row) * row * 4, (None, 0))
    assert_close(ew.grad(lambda x: each_lane(x, W).sum())(X), np.clip(4 * W, -1, 1).sum(0))
    with pytest.raises(ew.GradientError, match="it gives them to clip"):
        ew.jvp(clipped, (X,), (X,))
    with jax.enable_x64():
        assert jax.grad(lambda x: 5 * ew.to_jax(clipped)(x).sum())(X).tolist() == [1, 1, 1]


NOT_LINEAR = [
    np.square,
    lambda t: np.where(t > 0, t, 0),
    lambda t: 1 / t,
    lambda t: np.round(t, 2),
    lambda t: t.astype(np.int32) * 1.0,
    lambda t: ew.stop_gradient(t) * 2,
    lambda t: t + 1,
    lambda t: t + np.floor(t),
    lambda t: ew.scan(lambda t, _: (t * t, None), t, length=1)[0],
    lambda t: ew.cond(t > 1, lambda: t, lambda: 2 * t),
    lambda t: np.full_like(t, 7),
    lambda t: ew.vjp(clipping(), t * 0)[1](t)[0],
]


@pytest.mark.share(4)
@pytest.mark.parametrize("slope", NOT_LINEAR)
def test_a_rule_that_is_not_linear_is_not_transposed(slope):
    f = ew.custom_jvp(lambda x: x)
    f.defjvps(lambda t, y, x: slope(t))
    assert ew.jvp(f, (1.0,), (2.0,))[1] == slope(np.float64(2))
    with pytest.raises(ew.GradientError, match="not known to be linear"):
        ew.grad(f)(1.0)


LINEAR = [
    lambda t: np.linalg.solve(W, t),
    lambda t: t.mean() - np.cumsum(t) / 3,
    lambda t: np.fft.fft(t).imag + np.convolve(t, X, "same"),
    lambda t: np.einsum("i,ij", t, W) + np.roll(t, 1) + np.pad(np.diff(t), (1, 0)),
    lambda t: ew.zeros(3).at[np.array([0, 0, 2])].add(t).astype(np.complex128).real,
    lambda t: ew.jvp(lambda x: 2 / x + x**x + np.sort(x), (abs(X),), (t,))[1],
    lambda t: ew.vjp(lambda x: ew.scan(lambda c, x: (c / x, c), 1.0, x)[1], X)[1](t)[0],
    lambda t: clipping()(t),
    lambda t: np.zeros(3) + sum(t[i] * W[i] for i in range(3)) + np.trace(np.outer(t, X)),
    lambda t: np.interp(X, np.arange(3.0), t) + np.gradient(t) + np.polyval(t, X),
    lambda t: (t / (X + 1j)).real + np.average(t, weights=abs(X)) + np.cross(t, X),
    lambda t: ew.vmap(lambda t, x: ew.cond(x > 0, lambda: t * x, lambda: -t))(t, X),
    lambda t: ew.scan(lambda c, t: (c / 2 + t, c), 0.0, t)[1] + np.bincount([0, 2, 2], t, 3),
]


@pytest.mark.share(3)
@pytest.mark.parametrize("linear", LINEAR)
def test_linear_rules_are_transposed(linear):
    f = ew.custom_jvp(lambda x: np.round(x))
    f.defjvps(lambda t, y, x: linear(t))
    assert_close(ew.jacrev(f)(X), np.stack([np.asarray(linear(t)) for t in np.eye(3)], 1))


def test_arguments_of_all_kinds():
    @functools.partial(ew.custom_vjp, nondiff_argnames=("how", "gain"))
    def f(p, how, index, gain, axis=0):
        return {"y": how(p["x"][index]).sum(axis) * gain, "index": index, "name": "f"}

    def forward(p, how, index, gain, axis):
        return f(p, how, index, gain, axis), (p["x"].shape, index, "kept")

    def backward(how, gain, kept, g):
        shape, index, word = kept
        assert word == "kept" and g["index"].dtype == index.dtype
        return {"x": ew.zeros(shape).at[index].add(g["y"] * gain), "w": None}, None, None

    f.defvjp(forward, backward)
    loss = lambda p: f(p, np.floor, np.array([2, 2, 0]), gain=p["w"][0, 0])["y"]  # noqa: E731
    value, found = ew.value_and_grad(loss)({"x": X, "w": W})
    assert value == 1 and found["x"].tolist() == [0.5, 0, 1] and not found["w"].any()


def test_what_a_rule_closes_over():
    def loss(x, scale, inside):
        f = ew.custom_jvp(lambda x: x * (scale if inside else 1))
        f.defjvps(lambda t, y, x: t * scale * W[0])
        return f(x).sum()

    assert_close(ew.vmap(ew.grad(loss), (None, 0, None))(X, X, True), np.outer(X, W[0]))
    assert ew.grad(loss, 1)(X, 2.0, False) == 0
    for derivative in (ew.grad, ew.jacfwd):
        with pytest.raises(ew.GradientError, match="closes over a value that is differentiated"):
            derivative(loss, 1)(X, 2.0, True)


def test_a_new_rule_is_seen():
    f, slope = ew.custom_jvp(lambda x: x), np.array(2.0)
    gradient = ew.jit(ew.grad(lambda x: f(x)))
    f.defjvps(lambda t, y, x: slope * t)
    assert gradient(1.0) == 2
    slope[...] = 3
    assert gradient(1.0) == 3
    f.defjvps(lambda t, y, x: 4 * t)
    assert gradient(1.0) == 4


def test_sizes_that_depend_on_the_data():
    @ew.custom_vjp
    def f(x):
        return x * x

    f.defvjp(lambda x: (x * x, x), lambda x, g: (np.cumsum(g * x),))

    def loss(x):
        return f(x[x > 0]).sum()

    want = np.where(W > 0, np.cumsum(np.maximum(W, 0), 1), 0)
    assert_close(ew.grad(loss)(W[2]), want[2])
    assert_close(ew.grad(lambda w: ew.vmap(loss)(w).sum())(W), want)
    assert_close(ew.vjp(loss, W[0])[1](1.0)[0], want[0])


def test_without_a_derivative_it_is_the_function():
    @ew.custom_vjp
    def double_in_place(x):
        x *= 2
        return x[x > 0]

    for f in (double_in_place, ew.jit(double_in_place)):
        assert f(x := X.copy()).tolist() == [0.6, 2.2] and x[1] == -1.4


def test_an_export_holds_what_the_rules_read_and_no_more(tmp_path):
    rows = ew.asarray(np.random.default_rng(0).normal(size=(5000, 3)))
    f = ew.custom_jvp(lambda x: x - rows.mean(0))
    f.defjvps(lambda t, y, x: t * rows.std(0))
    ew.trace(ew.remat(lambda x: f(x) / rows.max(0)), X).save(path := tmp_path / "f.ewx")
    assert path.stat().st_size < rows.nbytes / 5
    found = ew.jacrev(ew.load_program(path).compile())(X)
    assert_close(found, np.diag(np.std(rows, 0) / np.max(rows, 0)))


PRINTING = {
    "alone": lambda f: lambda x: f(f(x[0])) * 3,
    "scan": lambda f: lambda x: ew.scan(lambda h, _: (f(h), None), x[0], length=2)[0] * 3,
    "remat": lambda f: ew.remat(lambda x: f(f(x[0])) * 3),
    "vmap": lambda f: lambda x: ew.vmap(f)(ew.vmap(f)(x)).sum() * 3,
}


@pytest.mark.parametrize("place", PRINTING)
def test_each_rule_prints_once(place, capsys):
    @ew.custom_vjp
    def f(x):
        ew.debug.print("there {}", x)
        return x + 1

    f.defvjp(lambda x: (f(x), None), lambda _, g: (ew.debug.print("back {}", g) or g * 2,))
    assert ew.grad(PRINTING[place](f))(np.zeros(1)) == 12
    assert capsys.readouterr().out == "there 0.0\nthere 1.0\nback 3.0\nback 6.0\n"


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: x, None, ew.GradientError, "forward rule of same must return a pair"),
        (lambda x: (x[:2], None), None, ew.ShapeError, r"forward rule of same is f64\[2\]"),
        (None, lambda _, g: g, ew.GradientError, "must return a tuple of 1"),
        (None, lambda _, g: (g.sum(),), ew.ShapeError, r"the cotangent of x is f64\[\]"),
        (None, lambda _, g: (g * 1j,), ew.DTypeError, "the cotangent of x is c128"),
        (None, lambda _, g: ({"x": g},), ew.TraceError, "the cotangent of x is a container"),
        (None, lambda _, g: (g + np.random.rand(),), ew.TraceError, "is traced just once"),
    ],
)
def test_faulty_rules(forward, backward, error, message):
    @ew.custom_vjp
    def same(x):
        return x

    with pytest.raises(ew.GradientError, match="same has no rule yet"):
        ew.jacrev(same)(X)
    same.defvjp(forward or (lambda x: (x, None)), backward or (lambda _, g: (g,)))
    with pytest.raises(error, match=message):
        ew.jacrev(same)(X)


def test_straight_through_has_exactly_the_second_value(jit):
    x = np.float32([1e8, np.inf, -0.2, 2.5])
    y = np.float32([1, 127, -0.0, 2])
    value, pull_back = ew.vjp(jit(ew.straight_through), x, y)
    assert value.tobytes() == y.tobytes()
    assert [g.tolist() for g in pull_back(y)] == [y.tolist(), [0, 0, 0, 0]]


def test_straight_through_broadcasts_and_promotes():
    x = X.astype(np.float32)
    for y, dtype in [(W.astype(np.float16), np.float16), (np.int8(W * 9), np.float32)]:
        assert ew.straight_through(x, y).dtype == dtype
        assert ew.grad(lambda x, y: ew.straight_through(x, y).sum())(x, y).tolist() == [3, 3, 3]
    rounded = ew.hessian(lambda x: ew.straight_through(x, np.round(x)) ** 3)
    assert rounded(2.4) == 12


def test_an_assignment_to_a_field_is_not_lost():
    @dataclasses.dataclass
    class Counter:
        w: np.ndarray
        calls: float = 0.0

    def count(c):
        c.calls += 1
        return c.w.sum()

    custom = ew.custom_jvp(count)
    custom.defjvps(lambda t, y, c: t.w.sum())
    for derivative in (ew.grad(count), ew.jacfwd(count), ew.grad(lambda c: custom(Counter(c.w)))):
        with pytest.raises(ew.TraceError, match="changes a Counter that is an argument"):
            derivative(Counter(X))


def test_a_change_to_a_container_is_not_lost():
    custom = ew.custom_jvp(lambda items: items.pop())
    custom.defjvps(lambda t, y, items: t[-1])
    with pytest.raises(ew.TraceError, match="changes a list that is an argument"):
        ew.grad(lambda x: custom([x, x]))(1.0)


def unchanged(fn):
    custom = ew.custom_jvp(fn)
    custom.defjvp(lambda xs, ts: ew.jvp(fn, xs, ts))
    return custom


@pytest.mark.parametrize("wrap", [unchanged, ew.remat])
def test_results_that_share_memory(wrap):
    def written(x, reads_it_again):
        a = x * 1
        b = wrap(lambda a: a.reshape(3, 1))(a)
        b *= 3
        return (a if reads_it_again else b).sum()

    def two_views(x):
        a, b = wrap(lambda x: (y := x * 1, y[:2]))(x)
        a += 1
        return b.sum()

    assert ew.grad(written)(X, False).tolist() == [3, 3, 3]
    for program in (lambda x: written(x, True), two_views):
        with pytest.raises(ew.TraceError, match="has changed it"):
            ew.grad(program)(X)
    with pytest.raises(ew.TraceError, match="cannot write into the argument x"):
        ew.grad(lambda x: wrap(lambda a: a[:2])(x).fill(0))(X)


@pytest.mark.parametrize("wrap", [unchanged, ew.remat])
def test_pythons_numbers_stay_so_in_results(wrap):
    def loss(x):
        y, extra, size = wrap(lambda x: (x * 2, 0.5, len(x)))(x)
        return (y.reshape(size, 1) + extra).sum()

    value, gradient = ew.value_and_grad(loss)(np.float32([1, 2]))
    assert value == 7 and value.dtype == np.float32 and gradient.tolist() == [2, 2]


def test_residuals_may_be_closures():
    @ew.custom_vjp
    def f(x):
        return np.sin(x)

    def forward(x):
        y, pull_back = ew.vjp(np.sin, x)
        return y, lambda g: pull_back(g * y)

    f.defvjp(forward, lambda pull_back, g: pull_back(g))
    assert_close(ew.vmap(ew.grad(f))(X), np.sin(X) * np.cos(X))
    assert_close(ew.vmap(ew.hessian(f))(X), np.cos(2 * X))


def test_numpys_own_function_takes_a_rule():
    rounded = ew.custom_jvp(np.round)
    rounded.defjvps(lambda t, y, x: t)
    assert ew.value_and_grad(rounded)(2.6) == (3, 1)


def test_a_pullback_is_differentiated_in_a_trace():
    f = ew.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (clipping()(g * 5),))

    @ew.jit
    def slope(x):
        _, pull_back = ew.vjp(f, x)
        return ew.grad(lambda g: pull_back(g)[0])(x)

    assert slope(1.0) == 5


@pytest.mark.parametrize(
    "derivative", [ew.grad, ew.jacfwd, lambda f: lambda x: ew.jvp(f, (x,), (x,))]
)
def test_checks_in_rules_hold_in_both_modes(derivative):
    def scaled(t, x):
        return t * ew.asarray(X)[x.astype(int)]

    by_jvp, by_vjp = ew.custom_jvp(lambda x: x), ew.custom_vjp(lambda x: x)
    by_jvp.defjvps(lambda t, y, x: scaled(t, x))
    by_vjp.defvjp(lambda x: (x, x), lambda x, g: (scaled(g, x),))
    for f in (by_jvp, by_vjp):
        with pytest.raises(ew.BoundsError):
            derivative(f)(np.float64(7))
