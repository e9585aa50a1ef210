"""`jvp`, `jacfwd`, `jacrev` and `hessian`, against JAX and against worked values."""

import numpy as np
import pytest
from api.derivatives.peers import OURS, W, X, assert_close, assert_like_jax

import edgewise as ew

pytestmark = pytest.mark.usefixtures("on_reference")


def layers(m):
    return lambda x, w: m.np.tanh(w @ m.np.sin(w @ x)) * m.np.sort(x).cumsum() / m.np.max(x * x)


def scanned(m):
    def f(x, w):
        def step(carry, row):
            h, count, unused = carry
            return (m.np.tanh(h * row + x), count + 1, unused * 2), (h @ row, count)

        (h, _, _), (ys, _) = m.scan(step, (m.np.ones(3), 0, x), w, reverse=True)
        return h * ys

    return f


def branching(m):
    return lambda x, w: m.np.stack(
        [m.cond(x[i] > 0, lambda: w[0] @ x**2, lambda: m.np.exp(w[1, 1])) for i in range(2)]
    )


def nested(m):
    def f(x, w):
        def row(v):
            def step(h, a):
                return m.cond(a > 0, lambda: h * a + v, lambda: m.np.cos(h)), None

            return m.scan(step, x, v)[0]

        return m.vmap(row)(w)

    return f


def through_complex(m):
    return lambda x, w: abs(m.np.exp(1j * x) + w[0]) + (m.np.conj(x + 1j * w[1]) ** 2).imag


def solving(m):
    return lambda x, w: m.np.linalg.solve(w, x) * m.np.linalg.det(w) + m.np.linalg.norm(x)


FUNCTIONS = [layers, scanned, branching, nested, through_complex, solving]
DERIVATIVES = {
    "jvp": lambda m, f: lambda x, w: m.jvp(f, (x, w), (x * x, w.T)),
    "jacfwd": lambda m, f: m.jacfwd(f, (0, 1)),
    "jacrev": lambda m, f: m.jacrev(f, (1, 0)),
    "hessian": lambda m, f: m.hessian(f, (0, 1)),
    "forward twice": lambda m, f: m.jacfwd(m.jacfwd(f), 1),
    "reverse of forward": lambda m, f: m.jacrev(m.jacfwd(f, 1)),
    "mapped": lambda m, f: lambda x, w: m.vmap(m.jacfwd(f), (0, None))(w, w),
}


@pytest.mark.share(3)
@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_like_jax(function, derivative):
    assert_like_jax(lambda m: DERIVATIVES[derivative](m, function(m)), X, W)


def test_compiled():
    assert_like_jax(lambda m: m.hessian(scanned(m)), X, W, backend="xla")


def test_a_loop_needs_no_bound():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-14:
            x = (x + a / x) / 2
        return x

    assert np.allclose(ew.jvp(root, (2.0,), (1.0,)), [2**0.5, 0.5 * 2**-0.5])
    assert np.isclose(ew.jacfwd(ew.jacfwd(root))(2.0), -0.25 * 2**-1.5)
    slopes = ew.vmap(ew.jacfwd(root))(np.array([1.5, 900.0]))
    assert np.allclose(slopes, 0.5 / np.sqrt([1.5, 900.0]))


def test_nested_arguments_and_results():
    def program(m):
        def f(p, scale):
            return {"a": p["x"] * p["w"][0] * scale, "b": [p["x"].sum(), None]}, p["x"] > 0

        return lambda p: [
            m.jacfwd(f, has_aux=True)(p, 2.0),
            m.jacrev(f, has_aux=True)(p, scale=2.0),
            m.hessian(f, has_aux=True)(p, 2.0),
            m.jvp(lambda p: f(p, 3), (p,), (p,), has_aux=True),
        ]

    assert_like_jax(program, {"x": X, "w": W})


def test_holomorphic():
    def program(m):
        return lambda z: [
            f(lambda z: z**3 / z[0], holomorphic=True)(z) for f in (m.jacfwd, m.jacrev)
        ]

    assert_like_jax(program, X + 1j * W[0])
    assert_like_jax(lambda m: m.jacfwd(lambda x: m.np.exp(1j * x)), X)
    assert_like_jax(lambda m: m.jacrev(lambda z: abs(z)), X + 1j * W[0])


def test_types_of_results():
    x = X.astype(np.float16)
    (y, index), (dy, of_index) = ew.jvp(lambda x: (x * x, x.argmax()), (x,), ([1, 0, 0],))
    assert type(dy) is np.ndarray and dy.dtype == y.dtype == np.float16
    assert dy.tolist() == [2 * x[0], 0, 0] and (index, of_index) == (2, 0)
    assert isinstance(ew.jvp(np.sin, (ew.asarray(X),), (X,))[1], ew.Array)
    assert ew.jvp(lambda x, n, y: x[n] * y, (X, np.int32(1), 2.0), (X, None, None))[1] == -1.4
    assert ew.jacfwd(np.sin)(np.zeros(0)).shape == (0, 0)
    assert ew.jacrev(lambda x, n: x * n, 1, allow_int=True)(X, 2).tolist() == [0, 0, 0]


@pytest.mark.parametrize("jacobian", [ew.jacfwd, ew.jacrev])
@pytest.mark.parametrize(
    ("f", "slopes"),
    [
        (lambda x: np.where(x > 0, np.log(x), 0), [0, 0, 0.25]),
        (lambda x: np.sqrt(ew.relu(x)), [0, 0, 0.25]),
        (lambda x: np.sqrt(np.concatenate([abs(x[2:]), np.zeros(2)]))[::-1], [0, 0, 0.25]),
        (lambda x: np.sqrt(ew.relu(x)[np.arange(3)]), [0, 0, 0.25]),
        (lambda x: np.sqrt(x + 1), [0.5, np.inf, 0.5 / 5**0.5]),
    ],
)
def test_nothing_leaks_through_a_closed_gate(jacobian, f, slopes):
    assert_close(jacobian(f)(np.array([0.0, -1, 4])), np.diag(slopes))


def test_sizes_that_are_names_or_depend_on_the_data():
    program = ew.trace(ew.hessian(lambda x: (x[x > 0] ** 3).sum()), ew.Spec(("n",), "float64"))
    for x in (X, W.ravel()):
        assert_close(program.compile("reference")(x), np.diag(6 * np.maximum(x, 0)))
    assert_close(ew.jvp(lambda x: x[x > 0] ** 2, (X,), (W[0],))[1], (2 * X * W[0])[X > 0])
    assert_close(ew.jacrev(lambda x: x * x[x > 0].sum())(X), 1.4 * np.eye(3) + np.outer(X, X > 0))


def test_effects_happen_once(capsys):
    def f(x, i):
        ew.debug.print("{}", x[i])
        return x * x

    for derivative in (ew.jacfwd, ew.jacrev, ew.hessian):
        derivative(f)(X, np.int64(0))
        assert capsys.readouterr().out == "0.3\n"
        with pytest.raises(ew.BoundsError):
            derivative(f)(X, np.int64(3))


def test_check_numerics_follows_tangents():
    checked = ew.jit(np.sqrt, check_numerics="gradients")
    with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
        ew.jvp(checked, (0.0,), (1.0,))

    def masked(x):
        return ew.jvp(lambda x: ew.nn.softmax(np.where(x > 0, x, -np.inf)), (x,), (x,))[1]

    assert_close(ew.jit(masked, check_numerics=True)(X), masked(X))


def test_a_path_that_is_cut_needs_no_derivative():
    def total(x):
        return ew.reduce(x, 0.0, lambda a, b: a + b, 0)

    assert ew.jvp(lambda x: x[0] * ew.stop_gradient(total(x)), (X,), (X,))[1] == pytest.approx(0.21)
    with pytest.raises(ew.GradientError, match="reduce"):
        ew.jvp(total, (X,), (X,))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ew.jvp(np.sin, X, X), ew.TraceError, "tuples of primals"),
        (lambda: ew.jvp(np.sin, (X,), (X, X)), ew.TraceError, "tangents must be a tuple of 1"),
        (lambda: ew.jvp(layers(OURS), (X, W), (X, X)), ew.ShapeError, "the tangent of w"),
        (lambda: ew.jvp(lambda n: n * 2.0, (2,), (1,)), ew.DTypeError, "n is i64"),
        (lambda: ew.jvp(np.sin, (X,), (X * 1j,)), ew.DTypeError, "the tangent of x is c128"),
        (lambda: ew.jacfwd(np.sin)(X * 1j), ew.DTypeError, "needs x to be real"),
        (lambda: ew.jacrev(lambda x: x * 1j)(X), ew.DTypeError, "needs the result to be real"),
        (lambda: ew.jacrev(np.sin, holomorphic=True)(X), ew.DTypeError, "is holomorphic"),
        (lambda: ew.jacfwd(np.argsort)(X), ew.DTypeError, "the result is i64"),
        (lambda: ew.jacrev(lambda x: x[x > 0])(X), ew.ShapeError, "depends on the data"),
        (lambda: ew.hessian(np.sin, 1)(X), ew.GradientError, "argnums is 1"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
