"""while_loop, scan and cond against Python's own loops and branches."""

import numpy as np
import pytest

import edgewise as ew

rng = np.random.default_rng(1)
X = rng.standard_normal((5, 3))
W = rng.standard_normal((3, 3))


class InPython:
    @staticmethod
    def while_loop(cond, body, carry, max_iterations=10**6):
        while max_iterations and cond(carry):
            carry, max_iterations = body(carry), max_iterations - 1
        return carry

    @staticmethod
    def scan(fn, carry, xs=None, length=None, reverse=False):
        ys = [None] * (length or len(xs))
        for i in reversed(range(len(ys))) if reverse else range(len(ys)):
            carry, ys[i] = fn(carry, None if xs is None else xs[i])
        return carry, np.stack(ys)

    @staticmethod
    def cond(pred, if_true, if_false, *operands):
        return (if_true if pred else if_false)(*operands)


def recurrence(flow, x, w):
    return flow.scan(lambda h, row: (np.tanh(h @ w + row), h * row), x[0], x)


def backward(flow, x, w):
    return flow.scan(lambda total, row: (total * w[0] + row, row * 2), 0, x, reverse=True)


def counted(flow, x, w):
    (i, h), ys = flow.scan(lambda c, _: ((c[0] + 1, c[1] + x[c[0]]), c[1]), (0, w[0]), length=4)
    return i, h, ys


def newton(flow, x, w):
    target = (x * x).sum() + w[0, 0] ** 2
    root = flow.while_loop(
        lambda r: abs(r * r - target) > 1e-9, lambda r: (r + target / r) / 2, 1, max_iterations=12
    )
    return (root,)


def cut_short(flow, x, w):
    return (flow.while_loop(lambda h: True, lambda h: np.sin(h @ w), x, max_iterations=3),)


def branches(flow, x, w):
    return [
        flow.cond(pred, lambda a, b: np.exp(a) @ b, lambda a, b: a * 2, x, w)
        for pred in (x[0, 0] > 0, x[0, 0] <= 0)
    ]


def nested(flow, x, w):
    def grow(row):
        return flow.while_loop(
            lambda r: abs(r).sum() < 6, lambda r: r * 1.5 + w[1] / 9, row, max_iterations=9
        )

    def inner(row):
        return flow.scan(lambda c, v: (c + v @ row, c + v), row[0], w)[1][-1]

    def turn(h, row):
        y = flow.cond(row[0] > 0, grow, inner, row)
        return h * np.cos(y), y

    return flow.scan(turn, w[0], x)


LOOPS = [recurrence, backward, counted, newton, cut_short, branches, nested]


@pytest.mark.parametrize("fn", LOOPS)
@pytest.mark.share(3)
def test_values_and_gradients(fn):
    def loss(flow, x, w):
        return sum(np.sum(np.sin(y)) for y in fn(flow, x, w))

    def along(x, w, dx, dw):
        gx, gw = ew.grad(lambda x, w: loss(ew, x, w), (0, 1))(x, w)
        return (gx * dx).sum() + (gw * dw).sum()

    def difference(f, h):
        return (f(X + h * DX, W + h * DW) - f(X - h * DX, W - h * DW)) / (2 * h)

    DX, DW = np.cos(X), np.cos(W)
    results, slope = ew.jit(lambda x, w: (fn(ew, x, w), along(x, w, DX, DW)))(X, W)
    for got, expected in zip(results, fn(InPython, X, W), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-9, strict=True)
    np.testing.assert_allclose(slope, difference(lambda x, w: loss(InPython, x, w), 1e-6), 1e-6)

    second = ew.jit(ew.grad(along, (0, 1)), backend="reference")(X, W, DX, DW)
    curvature = (np.asarray(second[0]) * DX).sum() + (np.asarray(second[1]) * DW).sum()
    bent = difference(lambda x, w: float(ew.jit(along, backend="reference")(x, w, DX, DW)), 1e-6)
    np.testing.assert_allclose(curvature, bent, 1e-5)


def test_a_named_length():
    program = ew.trace(lambda x: recurrence(ew, x, W), ew.Spec(("n", 3), "float64")).compile()
    for n in (1, 4):
        np.testing.assert_allclose(program(X[:n])[1], recurrence(InPython, X[:n], W)[1])


def test_no_turns():
    carry, ys = ew.scan(lambda c, row: (c + row, row), W[0], X[:0])
    assert (carry.tolist(), ys.shape) == (W[0].tolist(), (0, 3))
    assert ew.while_loop(lambda c: c < 9, lambda c: c + 1, 2, max_iterations=0).item() == 2


def test_python_numbers_in_a_carry_behave_as_in_python():
    def fn(flow, x):
        def turn(c):
            return c[0] + 1, c[2], c[2] + x * c[0], c[0] > 1

        return flow.while_loop(lambda c: ~np.asarray(c[3]), turn, (0, 0, 0, False))

    x = np.float32([1, 2])
    for got, expected in zip(ew.jit(lambda x: fn(ew, x))(x), fn(InPython, x), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_a_python_number_in_a_branch_takes_the_other_type():
    pick = ew.jit(lambda p, x: ew.cond(p, lambda: {"a": 0, "b": x}, lambda: {"b": 1.5, "a": x}))
    result = pick(np.True_, np.float16([1, 2]))
    np.testing.assert_array_equal(result["a"], np.float16([0, 0]), strict=True)


def test_the_body_may_change_its_carry():
    def squares(start):
        def turn(carry):
            i, out = carry
            out[i] = i * i
            i += 1
            return i, out

        return ew.while_loop(lambda c: c[0] < 4, turn, (0, start))[1], start

    assert [x.tolist() for x in ew.jit(squares)(np.ones(4, int))] == [[0, 1, 4, 9], [1] * 4]


def test_checks_fail_only_where_they_run():
    @ew.jit
    def chase(links, start, enabled):
        def walk():
            return ew.while_loop(lambda i: i != 0, lambda i: links[i], start)

        return ew.scan(lambda c, on: (c + ew.cond(on, walk, lambda: 1), None), 0, enabled)[0]

    links = np.array([0, 0, 1, 9])
    assert chase(links, 2, np.array([True, False])).item() == 1
    assert chase(links, 3, np.array([False, False])).item() == 2
    with pytest.raises(ew.BoundsError, match="index 9"):
        chase(links, 3, np.array([False, True]))


MISTAKES = {
    "carry to stay f64\\[3\\], but it becomes f32": lambda x: ew.scan(
        lambda c, row: (c.astype("float32"), None), x[0], x
    ),
    "carry.1 to stay f64\\[3\\], but it becomes f64\\[2\\]": lambda x: ew.while_loop(
        lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1][1:]), (0, x[0])
    ),
    "must be a tuple of 2": lambda x: ew.while_loop(lambda c: True, lambda c: c[0], (x, x)),
    "one truth value": lambda x: ew.cond(x > 0, lambda: 1, lambda: 2),
    "result to stay": lambda x: ew.cond(x[0, 0] > 0, lambda: x, lambda: x[0]),
    "must return a pair": lambda x: ew.scan(lambda c, row: c, 0, x),
    "no axis to run along": lambda x: ew.scan(lambda c, row: (c, c), 0),
    "cannot take 5 turns": lambda x: ew.scan(lambda c, row: (c, c), 0, (x, x[0])),
    "a size is negative": lambda x: ew.scan(lambda c, row: (c, c), 0, length=-1),
    "max_iterations is -1": lambda x: ew.while_loop(bool, abs, 0, max_iterations=-1),
    "expected a function": lambda x: ew.cond(x[0, 0] > 0, 1, 2),
    "without a bound": ew.grad(
        lambda x: ew.while_loop(lambda c: c < 9, lambda c: c * 2, abs(x).sum())
    ),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_mistakes(words):
    with pytest.raises(ew.EdgewiseError, match=words):
        ew.trace(MISTAKES[words], X)


def test_a_failed_check_ends_a_later_loop_that_has_none(jit):
    def halvings(table, i):
        return ew.while_loop(lambda x: x > 1, lambda x: x / 2, table[i])

    table = np.float32([8, np.inf])
    assert jit(halvings)(table, np.int64(0)) == 1
    with pytest.raises(ew.BoundsError):
        jit(halvings)(table, np.int64(2))
