"""`to_torch` in PyTorch's autograd, against finite differences and PyTorch's own gradients."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, grad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import edgewise as ew


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


square = ew.to_torch(lambda x: x * x)


@ew.custom_jvp
def softplus(x):
    return np.log1p(np.exp(x))


softplus.defjvps(lambda t, _, x: t / (1 + np.exp(-x)))


def looped(x, y):
    for _ in range(40):
        x = np.tanh(x) + y if x.sum() > 0 else x * y
    return x


TABLE = np.arange(9.0).reshape(3, 3) / 9
REAL = {
    "two results": lambda x, y: (np.tanh(x @ TABLE) * y, (x * y).sum()),
    "selection": lambda x, y: ew.top_k(x * y, 2)[0] ** 2,
    "loop": looped,
    "custom rule": lambda x, y: softplus(x * y),
    "remat": ew.remat(lambda x, y: np.sin(x @ TABLE) * y),
    "mask": lambda x, y: (np.log(x[x > 0]) ** 2).sum() * y,
    "to complex": lambda x, y: np.exp(x + 1j * y),
}
COMPLEX = {
    "holomorphic": lambda x, y: np.exp(x) * y,
    "conjugate": lambda x, y: x.conj() * y * x.imag,
    "to real": lambda x, y: np.abs(x * y + 1j),
}


@pytest.mark.parametrize("name", [*REAL, *COMPLEX])
def test_first_and_second_derivatives(name):
    torch.manual_seed(0)
    dtype = torch.float64 if name in REAL else torch.complex128
    inputs = [torch.randn(3, dtype=dtype, requires_grad=True) for _ in range(2)]
    f = ew.to_torch((REAL | COMPLEX)[name])
    assert gradcheck(f, inputs) and gradgradcheck(f, inputs)


def test_a_third_derivative():
    x = leaf(0.5)
    y = ew.to_torch(np.sin)(x)
    for _ in range(3):
        (y,) = grad(y, x, create_graph=True)
    assert_close(y, -x.cos())


def test_a_custom_rule_is_used(capsys):
    @ew.custom_vjp
    def clipped(x):
        return x

    def backward(_, g):
        ew.debug.print("back")
        return (np.clip(g, -1, 1),)

    clipped.defvjp(lambda x: (x, None), backward)
    y = ew.to_torch(lambda x: 5 * clipped(x))(x := leaf(2.0))
    assert capsys.readouterr().out == ""
    assert grad(y, x)[0].tolist() == [1] and capsys.readouterr().out == "back\n"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_strided_view_between_two_layers(dtype):
    layer, x = torch.nn.Linear(4, 3000, dtype=dtype), torch.randn(2, 5, 4, dtype=dtype)
    ours, theirs = (
        grad(f(layer(x)[:, -1]).sum(), list(layer.parameters())) for f in (square, torch.square)
    )
    assert_close(ours, theirs)


def test_only_what_has_a_gradient_gets_one():
    f = ew.to_torch(lambda x, y, z, _: (x * y, y + 1, np.argmax(x), np.sqrt(z)))
    x, y, z, unused = leaf(1, 2), torch.tensor([3.0, 4]), leaf(0), leaf(1)
    results = f(x, y, z, unused)
    assert [r.requires_grad for r in results] == [True, False, False, True]
    results[0].sum().backward()
    assert (x.grad.tolist(), y.grad, z.grad, unused.grad) == ([3, 4], None, None, None)


def test_one_tensor_twice_and_one_result_twice():
    a, b = ew.to_torch(lambda x, y: (x * y,) * 2)(x := leaf(3), x)
    assert grad(a + 2 * b, x)[0].tolist() == [18]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(mode):
    def descend(w, g):
        w -= g

    w = torch.nn.Parameter(torch.ones(2))
    with mode():
        assert not square(w).requires_grad
        ew.to_torch(descend)(w, torch.ones(2))
        ew.to_torch(descend)(made_here := torch.ones(2), 3)
    assert (w.tolist(), w._version, made_here.tolist()) == ([0, 0], 1, [-2, -2])


def test_retain_graph():
    y = square(x := leaf(3))
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [12]
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_result_may_be_changed_in_place(dtype):
    x = torch.tensor([3.0], dtype=dtype, requires_grad=True)
    assert grad(square(x).mul_(2), x)[0].tolist() == [12]


def add_one(x):
    x += 1


@pytest.mark.parametrize("change", [add_one, ew.to_torch(add_one)])
def test_a_changed_input_is_noticed(change):
    y = ew.to_torch(lambda x, w: x * w)(leaf(1), w := torch.ones(1))
    change(w)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_writes_that_autograd_cannot_follow():
    def store(out, x):
        out[:] = 2 * x

    x, out = leaf(1) * 1, torch.zeros(1)
    with pytest.raises(ew.GradientError, match="writes into the argument x"):
        ew.to_torch(add_one)(x)
    with pytest.raises(ew.GradientError, match="writes into the argument out"):
        ew.to_torch(store)(out, x)
    assert (x.item(), out.item()) == (1, 0)


def test_a_buffer_is_updated_once():
    @ew.to_torch
    def f(x, total):
        y = x * total
        total += ew.stop_gradient(x)
        return y

    x, total = leaf(3), torch.ones(1, dtype=torch.float64)
    (f(x, total) + f(x, total)).backward()
    assert (x.grad.item(), total.item()) == (1 + 4, 7)


@pytest.mark.parametrize("size", [1, 3, 2**18])
@pytest.mark.parametrize("make", [np.array, ew.asarray])
def test_other_arrays_count_as_they_were(make, size):
    outer, passed = make(np.full(size, 2.0)), make(np.full(size, 3.0))
    f = ew.to_torch(lambda x, passed: (x * outer * passed).mean())
    x, ys = leaf(1), []
    for _ in range(3):
        ys.append(f(x, passed))
        outer += 1
        passed += 1
    assert [grad(y, x)[0].item() for y in ys] == pytest.approx([6, 12, 20])


def test_effects_happen_once_and_the_gradient_is_of_what_ran(capsys, compiles):
    class Noisy:
        def __init__(self):
            self.rng, self.steps, self.total = np.random.default_rng(0), 0, np.zeros(3)

        def step(self, x):
            self.steps += 1
            print("step", self.steps)
            self.last = y = x * self.rng.normal(size=3) * self.rng.normal() * (self.total + 1)
            self.total += 1
            ew.debug.print("ran")
            return y

    noisy, x = Noisy(), leaf(1, 1, 1)
    f = ew.to_torch(noisy.step)
    for _ in range(3):
        f(x).sum().backward()
    warm = len(compiles)
    ys = [f(x) for _ in range(3)]
    for y in ys:
        assert_close(grad(y.sum(), x)[0], y)
    assert capsys.readouterr().out == "".join(f"step {n}\nran\n" for n in range(1, 7))
    assert (noisy.last.tolist(), noisy.total.tolist()) == (ys[-1].tolist(), [6] * 3)
    assert len(compiles) == warm


def test_draws_from_pytorchs_generator():
    f, x = ew.to_torch(lambda x: x * torch.randn(3)), leaf(1, 1, 1)
    a, b = f(x), f(x)
    assert not torch.equal(a, b)
    assert_close(grad(a.sum(), x)[0], a)


def test_a_training_loop_traces_and_compiles_each_pass_once(compiles, traces):
    f = ew.to_torch(lambda x, key, rate: (x * ew.random.uniform(key, (3,)) * rate).sum())
    keys, x = list(ew.random.split(ew.random.key(0), 4)), leaf(1, 1, 1)
    del compiles[:], traces[:]
    for step, key in enumerate(keys):
        y = f(x, key, 0.5 + step)
        assert_close(grad(y, x)[0].sum(), y)
    assert (len(traces), len(compiles)) == (2, 2)


def test_dynamic_axes_hold_for_both_passes(compiles):
    f = ew.to_torch(ew.jit(lambda x, w: np.tanh(x @ w).mean(), dynamic={"x": 0}))
    w = torch.randn(3, 2, requires_grad=True)
    for rows in range(33, 45):
        x = torch.randn(rows, 3, requires_grad=True)
        assert_close(grad(f(x, w), (x, w)), grad((x @ w).tanh().mean(), (x, w)))
    assert len(compiles) <= 6


def test_check_numerics_follows_the_backward_pass():
    y = ew.to_torch(ew.jit(lambda x: np.sqrt(x), check_numerics=True))(leaf(0))
    with pytest.raises(ew.NumericsError, match="sqrt gradient"):
        y.backward()


def test_what_has_no_gradient_says_so():
    def halved(x):
        while x.sum() > 1:
            x = x / 2
        return x

    y = ew.to_torch(halved)(leaf(3))
    with pytest.raises(ew.GradientError):
        y.backward()
    with pytest.raises(ew.ShapeError, match="a result with a gradient"):
        ew.to_torch(lambda x: x[x > 0])(leaf(1, -1))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: x * w,
        lambda x, w: w * x,
        lambda x, w: x * (w * 1),
        lambda x, w: x + w[0],
        lambda x, w: np.dot(x, w),
        lambda x, w: w,
    ],
)
def test_a_closed_over_tensor_loses_no_gradient(use):
    w, x = torch.nn.Parameter(torch.tensor([2.0, 3])), torch.ones(2)
    f = ew.to_torch(lambda x: use(x, w))
    with torch.no_grad():
        for _ in range(2):
            assert f(x).tolist() == use(x.numpy(), w.numpy()).tolist()
            w += 1
    with pytest.raises(ew.TraceError, match="requires grad"):
        f(x)
    w.requires_grad_(False)
    assert f(x).tolist() == use(x.numpy(), w.numpy()).tolist()
    w.requires_grad_(True)
    with pytest.raises(ew.TraceError, match="requires grad"):
        f(x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint(reentrant):
    x = leaf(3)
    checkpoint(lambda x: square(x * 2), x, use_reentrant=reentrant).backward()
    assert x.grad.tolist() == [24]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile(backend):
    relu = ew.to_torch(lambda x: ew.relu(x))

    @torch.compile(backend=backend)
    def step(x):
        (relu(x * 2) ** 2).sum().backward()

    for _ in range(2):
        step(x := leaf(-1, 3))
        assert x.grad.tolist() == [0, 24]


@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.grad, torch.func.jacfwd])
def test_torch_func_is_refused(transform):
    with pytest.raises(ew.TraceError, match=r"torch\.func"):
        transform(lambda x: square(x).sum())(torch.ones(2))


def test_forward_mode_and_batched_gradients_are_refused():
    with forward_ad.dual_level(), pytest.raises(ew.TraceError, match="forward mode"):
        square(forward_ad.make_dual(torch.ones(2), torch.ones(2)))
    with pytest.raises(ew.TraceError, match="batched"):
        grad(square(x := leaf(1, 2)), x, torch.eye(2), is_grads_batched=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_trace_of_pytorchs_is_refused():
    """It would hold the results as constants."""
    with pytest.raises(ew.TraceError, match=r"torch\.jit\.trace"):
        torch.jit.trace(square, torch.ones(2))
    with pytest.raises(ew.TraceError, match=r"torch\.fx"):
        make_fx(lambda x: square(x))(torch.ones(2))
