"""Every op's derivative against finite differences, and the rules where there is no derivative."""

import numpy as np
import pytest

import edgewise as ew
from edgewise.frontend.core.tracer import Tracer
from edgewise.ir import ops
from edgewise.ir.core import OPS
from edgewise.testing import check_grads

NAN, INF = np.nan, np.inf
ROWS = np.array([2, 0, 2, -1])


def f32(*values):
    return np.array(values, np.float32)


def built(build):
    """For the ops that no array function makes in this form."""
    return lambda *xs: [Tracer(y) for y in build(*(x._value for x in xs))]


def bounded_loop(x, y):
    state = ew.while_loop(
        lambda s: s[0] < 3, lambda s: (s[0] + 1, np.sin(s[1]) * y), (0, x), max_iterations=5
    )
    return state[1]


def adamax(x, y, variant):
    settings = {"learning_rate": y[0, 0], "beta_1": y[0, 1] / 4, "epsilon": y[0, 2]}
    return ew.adamax(x, x * y, y, x - 3, step=3, variant=variant, **settings)


def complex_parts(x, y):
    z = Tracer(ops.complex_(x._value, y._value))
    return np.exp(z) * np.conj(z) / np.sqrt(z), abs(z), z.real * z.imag, np.log(z) ** z


CASES = {
    "arithmetic": lambda x, y: (-x + y, x - y, x * y, x / y, x**y, (x * 7) % y, abs(x - 1)),
    "elementary": lambda x, y: [f(x) for f in (np.sqrt, np.exp, np.expm1, np.log, np.log1p)],
    "angles": lambda x, y: (np.sin(x), np.cos(x), np.tanh(x), np.arctan2(x, y)),
    "a polynomial": built(lambda x, y: [ops.multiply_add(x, y, x)]),
    "stated slopes": lambda x, y: (np.hypot(x, y), np.arcsinh(x * y)),
    "choices": lambda x, y: (np.maximum(x, y) ** 2, np.minimum(x, y) ** 2, np.where(x > y, x, y)),
    "clips": lambda x, y: (ew.relu(x - 1) * y, ew.relu6(x * 5) * y, np.clip(x, y[::-1], y) * x),
    "complex": complex_parts,
    "convert": lambda x, y: x.astype("complex128") * y * 1j,
    "layout": lambda x, y: (x.T.reshape(-1)[::-2] ** 2, ew.concat([x, y[:1]]) * y[0]),
    "windows": lambda x, y: np.lib.stride_tricks.sliding_window_view(x * y, (2, 3)) ** 2,
    "pad": built(
        lambda x, y: [ops.pad(x * x, ops.sum_(y, axes=(0, 1)), start=(1, 0), shape=(5, 6))]
    ),
    "barrier": built(lambda x, y: ops.barrier.many(x * y, y)),
    "reductions": lambda x, y: (x.sum(0) ** 2, (x * y).max(1), (x * y).min(), np.cumsum(x, 1) ** 2),
    "dot": lambda x, y: (x @ y.T, x[None].mT @ y[None], x[0] @ y[0]),
    "conv": lambda x, y: (
        ew.nn.conv({"weight": y.reshape(2, 2, 3)}, x.reshape(2, 3, 2), padding=1) ** 2
    ),
    "selection": lambda x, y: (ew.max_with_index(x * y, 0), ew.min_with_index(x * y)),
    "ordering": lambda x, y: (ew.sort(x * y, axis=0), ew.top_k(x * y, 2), np.median(x * y, 1)),
    "running": lambda x, y: (np.cumprod(x * y, 1), np.maximum.accumulate(x * y, 1)),
    "gather": lambda x, y: (x[ROWS] ** 2, x[ROWS, ROWS] * y[0], ew.take(x, ROWS, axis=1) ** 2),
    "scatter": lambda x, y: [
        getattr(x.at[ROWS], how)(y.T[:, :1]) ** 2 for how in ("set", "add", "min", "max")
    ],
    "cond": lambda x, y: [ew.cond(p, lambda: x * y, lambda: x / y) for p in (x[0, 0] > 0, False)],
    "scan": lambda x, y: ew.scan(lambda c, r: (np.sin(c * r), c * y[0]), y[1], x, reverse=True),
    "while": bounded_loop,
    "adamax": lambda x, y: [adamax(x, y, variant) for variant in ("keras", "torch")],
}
X, Y = np.random.default_rng(5).permutation(np.linspace(0.31, 1.93, 24) ** 1.01).reshape(2, 3, 4)


@pytest.mark.share(10)
@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    check_grads(CASES[name], X, Y, order=2, backend="reference")


@pytest.mark.share(6)
@pytest.mark.parametrize("name", CASES)
def test_forward_mode_against_differences(name):
    def moved(step):
        return ew.tree.leaves(ew.jit(CASES[name], backend="reference")(X + step * Y, Y - step * X))

    def tangents(x, y):
        return ew.jvp(CASES[name], (x, y), (y, -x))[1]

    found = ew.tree.leaves(ew.jit(tangents, backend="reference")(X, Y))
    for tangent, ahead, behind in zip(found, moved(1e-6), moved(-1e-6), strict=True):
        np.testing.assert_allclose(tangent, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-7)


def test_the_cases_hold_every_differentiable_op():
    met = {op.kind for fn in CASES.values() for op in ew.trace(fn, X, Y)._function.walk()}
    differentiable = {kind for kind in OPS.values() if kind.derivative_rule or kind.expansion_rule}
    # A kernel is only in text, as test/native has it.
    assert differentiable - met == {ops.kernel}


def test_compiled_gradients_of_all_cases():
    check_grads(lambda x, y: [fn(x, y) for fn in CASES.values()], X, Y)


AWAY = np.array([[-0.9, -0.7, -0.5, -0.3, -0.1], [0.1, 0.3, 5.5, 6.1, 6.9]])


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 1e-4), ("float64", 1e-10)])
def test_error_of_relu_relu6_and_clip(backend, dtype, limit):
    def gates(x, low, high):
        return ew.relu(x), ew.relu6(x), ew.clip(x, -0.6, 0.2), ew.clip(x, low, high)

    args = (a.astype(dtype) for a in (AWAY, np.linspace(-0.85, 0.05, 5), np.full((2, 5), 0.2)))
    assert check_grads(gates, *args, order=2, backend=backend) < limit


# Each row: a function, its arguments, and the gradient of its sum for each of them.
KINKS = {
    "relu": (ew.relu, [[0, -0.0, NAN, 1, -1]], [[0, 0, 0, 1, 0]]),
    "relu6": (ew.relu6, [[0, 6, NAN, 3, 7]], [[0, 0, 0, 1, 0]]),
    "relu twice": (ew.grad(lambda x: ew.relu(x).sum()), [[0, 1, NAN]], [[0, 0, 0]]),
    "relu6 twice": (ew.grad(lambda x: ew.relu6(x).sum()), [[0, 6, 1]], [[0, 0, 0]]),
    "clip": (
        ew.clip,
        [[0, 1, 2, -1, 1, 0, -5], [0, 0, 0, 0, 1, 1, 1], [1, 1, 1, 1, 1, -1, -1]],
        [[1, 1, 0, 0, 1, 0, 0], [0, 0, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 1, 1]],
    ),
    "clip of NaN": (
        ew.clip,
        [[NAN, 5, -5, NAN], [0, NAN, 0, 2], [1, 1, NAN, 1]],
        [[0] * 4] * 3,
    ),
    "maximum": (ew.maximum, [[1, 2], [1, 1]], [[0.5, 1], [0.5, 0]]),
    "minimum": (ew.minimum, [[1, 2], [1, 1]], [[0.5, 0], [0.5, 1]]),
    "max": (lambda x: x.max(-1), [[3, 1, 3]], [[0.5, 0, 0.5]]),
    "min": (lambda x: x.min(-1), [[1, 1, 3]], [[0.5, 0.5, 0]]),
    "max beside argmax": (lambda x: x.max(-1) + x.argmax(-1), [[3, 3]], [[0.5, 0.5]]),
    "top_k": (lambda x: ew.top_k(x, 2)[0], [[1, 1, 1]], [[1, 1, 0]]),
    "sort": (lambda x: ew.sort(x) * f32(1, 2, 3), [[2, 1, 1]], [[3, 1, 2]]),
    "max_with_index": (lambda x: ew.max_with_index(x, -1)[0], [[3, 1, 3]], [[1, 0, 0]]),
    "clip_by_norm": (lambda x: ew.clip_by_norm(x, 1, -1), [[0, 0]], [[1, 1]]),
    "clip_by_global_norm": (lambda x: sum(ew.clip_by_global_norm(x, 1)), [[0, 0]], [[1, 1]]),
    "no path": (lambda x, y: np.round(x) + (x > 0) + x.argmax(), [[1], [2]], [[0], [0]]),
    "stop_gradient": (lambda x: x * ew.stop_gradient(x), [[3]], [[3]]),
}


@pytest.mark.parametrize("rows", [1, 2100])
def test_gradients_at_kinks_ties_and_nan(jit, rows):
    def gradients(inputs):
        return {
            name: ew.grad(lambda xs, fn=KINKS[name][0]: fn(*xs).sum())(xs)
            for name, xs in inputs.items()
        }

    def tiled(lists):
        return [np.tile(f32(*x), (rows, 1)) for x in lists]

    found = jit(gradients)({name: tiled(row[1]) for name, row in KINKS.items()})
    for name, (_, _, expected) in KINKS.items():
        np.testing.assert_array_equal(found[name], tiled(expected), name)


def test_nothing_leaks_through_a_closed_gate(jit):
    gates = [
        ew.relu,
        ew.relu6,
        lambda x: ew.clip(x, 0, 1),
        lambda x: np.maximum(x, 0),
        lambda x: np.where(x > 0, x, 0),
        lambda x: x.at[np.arange(2)].set(0),
    ]
    pull = jit(lambda x, g: [ew.vjp(gate, x)[1](g)[0] for gate in gates])
    np.testing.assert_array_equal(pull(f32(-1, -2), f32(INF, NAN)), np.zeros((6, 2)))
    chosen = [lambda x: x.max(), lambda x: ew.top_k(x, 1)[0][0], lambda x: ew.max_with_index(x)[0]]
    pull = jit(lambda x, g: [ew.vjp(fn, x)[1](g)[0] for fn in chosen])
    np.testing.assert_array_equal(pull(f32(1, 2), np.float32(INF)), [[0, INF]] * 3)


def test_half_precision_gradients_accumulate_in_float32(jit):
    def loss(scale, table, x):
        return (scale * x).sum() + table[np.zeros(3000, int)].sum()

    ones = np.ones(3000, np.float16)
    for g in jit(ew.grad(loss, (0, 1)))(ones[:1], ones[:1], ones):
        assert (g.dtype, g.item()) == (np.float16, 3000)


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: ew.reduce(x, 0.0, lambda a, b: a + b, 0), "reduce with a combiner"),
        (lambda x: ew.while_loop(lambda c: c < 9, lambda c: c * 2, x[0]), "max_iterations"),
    ],
)
def test_ops_without_a_derivative(fn, words):
    with pytest.raises(ew.GradientError, match=words):
        ew.grad(fn)(f32(1, 2))


def unread_carry(x):
    return ew.scan(lambda c, _: ((2 * c[0], np.sqrt(c[0])), None), (x, x), length=2)[0][0]


def unread_error(x):
    def newton(state):
        root = (state[0] + (x + 4) / state[0]) / 2
        return root, np.sqrt((root - state[0]) ** 2)

    return ew.while_loop(lambda s: s[1] > 0, newton, (x + 4, x + 1), max_iterations=20)[0]


def unread_operands(x):
    root = np.sqrt(x)
    from_branch = ew.cond(x < 1, lambda: (3 * x, root), lambda: (x, root))[0]
    return from_branch + ew.scan(lambda c, _: (c + x, root), x, length=2)[0]


def constant_carry(x):
    def turn(state, _):
        count = ew.while_loop(lambda n: n < 3, lambda n: n + 1, state[1])
        return (state[0] * count, count), None

    return ew.scan(turn, (x, np.float64(0)), length=2)[0][0]


@pytest.mark.parametrize(
    ("fn", "slope"),
    [(unread_carry, 4), (unread_error, 0.25), (unread_operands, 6), (constant_carry, 9)],
)
def test_what_is_off_the_path_to_the_result_is_not_differentiated(fn, slope):
    assert ew.jit(ew.grad(fn), backend="reference")(np.float64(0)).item() == pytest.approx(slope)


def test_the_uses_of_a_half_precision_value_are_summed_in_float32():
    gradient = ew.jit(ew.grad(lambda x: sum(x * 1 for _ in range(400))), backend="reference")
    assert gradient(np.ones((), "bfloat16")).item() == 400


def test_a_segment_of_infinities_keeps_its_whole_gradient():
    slope = ew.grad(lambda x: np.maximum.reduceat(x, [0, 2]).sum())
    assert slope(np.array([-np.inf, -np.inf, 1, 2])).tolist() == [1, 0, 0, 1]
