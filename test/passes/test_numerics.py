"""check_numerics: what raises, with which words and line, and what is exempt."""

import inspect

import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(24)

NAN, INF = np.nan, np.inf
KEEP = np.array([True, False, True])


def f32(*values):
    return np.array(values, np.float32)


def checked(fn, mode=True, backend="reference"):
    return ew.jit(fn, check_numerics=mode, backend=backend)


@pytest.mark.parametrize("mode", [True, "gradients"])
def test_nan_at_relu_gradient_names_the_line(backend, mode):
    def loss(x):
        return ew.relu(x).sum()

    words = "relu input" if mode is True else "relu gradient input"
    with pytest.raises(ew.NumericsError, match=f"{words} is not finite") as caught:
        checked(ew.grad(loss), mode, backend)(f32(1, NAN))
    assert caught.value.location.line == inspect.getsourcelines(loss)[1] + 1
    assert "return ew.relu(x).sum()" in str(caught.value)


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
def test_bad_cotangent_at_relu_gradient(bad):
    pull = checked(lambda x, g: ew.vjp(ew.relu, x)[1](g))
    with pytest.raises(ew.NumericsError, match="relu gradient input is not finite"):
        pull(f32(1, -1), f32(1, bad))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_last_of_many_elements(backend, dtype):
    double = checked(lambda x: x + x, backend=backend)
    x = np.ones(5000, dtype)
    np.testing.assert_array_equal(double(x), x + x)
    x[-1] = INF
    with pytest.raises(ew.NumericsError, match="add input is not finite"):
        double(x)


@pytest.mark.parametrize(
    ("fn", "x", "words"),
    [
        (lambda x: np.exp(np.log(x)), [0.0], "log result"),
        (lambda x: 1 / (1 / x), [0.0], "divide result"),
        (lambda x: (np.sqrt(x), x)[1], [-1.0], "sqrt result"),
        (lambda x: np.argmax(x), [NAN], "argmax input"),
        (lambda x: ew.nn.softmax(x), [INF, 0], "softmax input"),
        (lambda x: ew.relu(ew.relu6(x * x)), [1e30], "multiply result"),
        (lambda x: x.astype("float16"), [1e6], "astype result"),
        (lambda x: x + NAN, [1.0], "add result"),
        (lambda x: np.where(KEEP, x, -INF), [INF, 0, 0], "where input"),
        (lambda x: np.where(KEEP, x, -INF) * 0, [1, 1, 1], "multiply result"),
        (lambda x: np.where(KEEP, x, -INF) * 1e30, [1e30, 1, 1], "multiply result"),
        (lambda x: np.where(KEEP, x, -INF).sum(), [1, 1, 1], "sum result"),
        (lambda x: ew.nn.softmax(np.where(x > 5, x, -INF)), [1, 1], "softmax result"),
        (lambda x: ew.scan(lambda c, r: (c / r, c), x[0], x), [1, 0, 1], "divide result"),
        (lambda x: ew.cond(x[0] < 1, np.log, np.exp, x), [0.0], "log result"),
        (lambda x: ew.while_loop(lambda c: c > 0, np.exp, x[0]), [1.0], "exp result"),
        (ew.vmap(np.log), [1.0, 0.0], "log result"),
    ],
)
def test_first_op_is_named(fn, x, words):
    with pytest.raises(ew.NumericsError, match=f": {words} is not finite"):
        checked(fn)(f32(*x))


def by_hand(x):
    powers = np.exp(x - x.max())
    return powers / powers.sum()


def masked_in_loop(x):
    best, _ = ew.scan(lambda best, y: (np.maximum(best, y), best), np.float32(-INF), x)
    return best


EXEMPT = [
    lambda x: ew.nn.softmax(np.where(KEEP, x, -INF)),
    lambda x: ew.nn.softmax((x + f32(0, -INF, 0)) / 2),
    lambda x: ew.nn.log_softmax(np.where(KEEP, x, -INF))[::2],
    lambda x: ew.nn.cross_entropy(np.where(KEEP, x, -INF), 2),
    lambda x: ew.nn.cross_entropy(np.where(KEEP, x, -INF), f32(0.5, 0, 0.5)),
    lambda x: by_hand(np.where(KEEP, x, -INF)),
    lambda x: ew.top_k(x.at[1].set(-INF), 2)[0],
    lambda x: np.clip(x, 0, None) + np.clip(x, -INF, INF),
    lambda x: ew.cond(x[0] > 0, np.log, lambda y: np.log(-y), x),
    lambda x: ew.cond(x[0] > 0, ew.nn.softmax, by_hand, np.where(KEEP, x, -INF)),
    masked_in_loop,
]


def test_masks_and_untaken_branches_pass_with_their_gradients(backend):
    def everything(x):
        return [ew.value_and_grad(lambda x, fn=fn: (fn(x) ** 2).sum())(x) for fn in EXEMPT]

    got = checked(everything, backend=backend)(f32(1, 2, 3))
    for pair, expected in zip(
        got, ew.jit(everything, backend="reference")(f32(1, 2, 3)), strict=True
    ):
        for x, y in zip(pair, expected, strict=True):
            assert np.isfinite(x).all()
            np.testing.assert_allclose(x, y, rtol=1e-5, atol=1e-6)


def test_overflow_that_a_function_handles_itself_passes():
    both = checked(lambda x: (ew.clip_by_norm(x, 1), ew.clip_by_global_norm([x], 1)[0][0]))
    np.testing.assert_allclose(both(f32(3e37, 4e37)), [[0.6, 0.8]] * 2, rtol=1e-6)


def test_gradients_mode_leaves_the_forward_pass_alone():
    assert checked(np.log, "gradients")(f32(0)).item() == -INF
    with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
        checked(ew.grad(lambda x: np.sqrt(x).sum()), "gradients")(f32(0))


def test_inside_another_jit_only_the_checking_function_is_checked(backend):
    inner = checked(lambda x: np.sqrt(x))
    outer = ew.jit(lambda x, y: inner(x) + np.log(y), backend=backend)
    assert outer(f32(1), f32(0)).item() == -INF
    with pytest.raises(ew.NumericsError, match="sqrt result is not finite"):
        outer(f32(-1), f32(1))


def test_mask_made_outside_the_checking_function(on_reference):
    inner = checked(ew.nn.softmax)
    loss = ew.value_and_grad(lambda x: inner(np.where(KEEP, x, -INF))[0])
    value, gradient = loss(f32(1, 2, 1))
    assert (value.item(), gradient.tolist()) == (0.5, [0.25, 0, -0.25])


@pytest.mark.parametrize("mode", [True, "gradients"])
def test_gradient_of_a_checking_function_is_checked(mode, on_reference):
    root = checked(lambda x: np.sqrt(x), mode)
    gradient = ew.grad(lambda x, y: (root(x) + np.sqrt(y)).sum(), (0, 1))
    assert [g.item() for g in gradient(f32(4), f32(0))] == [0.25, INF]
    with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
        gradient(f32(0), f32(4))
    with pytest.raises(ew.NumericsError, match="sqrt gradient input is not finite"):
        ew.vjp(root, f32(4))[1](f32(NAN))


def test_gradient_inside_scan_is_checked(on_reference):
    total = checked(lambda xs: ew.scan(lambda c, x: (c + np.sqrt(x), c), xs[0], xs)[0], "gradients")
    with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
        ew.grad(total)(f32(1, 0, 1))


def test_a_program_keeps_the_checks_and_one_without_has_none():
    assert "check" not in str(ew.trace(ew.jit(lambda x: np.log(x)), f32(1)))
    program = ew.parse(str(ew.trace(checked(lambda x: np.log(x)), f32(1))))
    with pytest.raises(ew.NumericsError, match="log result is not finite"):
        program.compile("reference")(f32(0))


def test_numpy_idioms_work_in_a_checking_function():
    def filled(x):
        out = np.zeros(2)
        out[0] = np.log(np.asarray(x)[0])
        return out

    assert checked(filled)(f32(1)).tolist() == [0, 0]
    with pytest.raises(ew.NumericsError, match="log result is not finite"):
        checked(filled)(f32(0))


def test_unknown_mode():
    with pytest.raises(ew.DTypeError, match="check_numerics cannot be 'all'"):
        ew.jit(np.log, check_numerics="all")


def test_a_half_precision_gradient_that_overflows_only_in_its_sum():
    def loss(x):
        return sum((x * 4e4).astype("float32").sum() for _ in range(2))

    with pytest.raises(ew.NumericsError, match="not finite"):
        ew.jit(ew.grad(loss), check_numerics="gradients", backend="reference")(np.float16([1e-3]))
