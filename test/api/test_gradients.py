"""grad, value_and_grad, vjp and check_grads as users call them."""

import collections

import numpy as np
import pytest

import edgewise as ew
from edgewise.ir import ops
from edgewise.testing import check_grads

pytestmark = pytest.mark.usefixtures("on_reference")
X = np.array([1.0, 2.0, 3.0], np.float32)
Layer = collections.namedtuple("Layer", "w b")


def test_nested_arguments_keep_their_structure_and_types():
    def loss(params, scale, shift):
        layer = params["layers"][0]
        return (layer.w * layer.b).sum() * scale + shift

    params = {"layers": [Layer(X, np.float16(2))], "name": "net", "spare": None}
    value, (g, g_scale) = ew.value_and_grad(loss, (0, 1))(params, 0.5, shift=1)
    (layer,) = g.pop("layers")
    assert g == {"name": "net", "spare": None}
    assert (value.item(), layer.w.tolist(), layer.b.item(), g_scale.item()) == (7, [1] * 3, 3, 12)
    assert (layer.w.dtype, layer.b.dtype) == (np.float32, np.float16)


def test_any_order_inside_and_outside_jit(jit):
    fourth = ew.grad(ew.grad(jit(ew.grad(ew.grad(lambda x: x**6)))))
    assert fourth(2.0).item() == pytest.approx(1440)
    assert jit(fourth)(2.0).item() == pytest.approx(1440)


def test_inner_gradient_does_not_confuse_the_outer_variable():
    assert ew.grad(lambda x: x * ew.grad(lambda y: x + y)(1.0))(1.0).item() == 1
    assert ew.grad(lambda x: x * ew.grad(lambda y: x * y)(x))(3.0).item() == 6


def test_transforms_of_a_numpy_function_are_not_taken_for_that_function():
    assert ew.jit(ew.grad(np.sum))(X).tolist() == [1, 1, 1]
    assert ew.jit(ew.vmap(np.sum))(np.stack([X, X])).tolist() == [6, 6]
    logarithm = ew.jit(np.log, check_numerics=True)
    for fn in (logarithm, ew.jit(lambda x: logarithm(x))):
        with pytest.raises(ew.NumericsError, match="log result is not finite"):
            fn(-X)


def test_aux():
    gradient, aux = ew.grad(lambda x: ((x * x).sum(), {"best": x.argmax()}), has_aux=True)(X)
    assert (gradient.tolist(), aux["best"].item()) == ([2, 4, 6], 2)


def test_closure_is_read_at_each_call():
    weights = X.copy()
    gradient = ew.grad(lambda x: (x * weights).sum())
    assert gradient(X).tolist() == [1, 2, 3]
    weights[0] = 9
    assert gradient(X).tolist() == [9, 2, 3]


def test_pullback_can_be_reused_and_ignores_later_changes():
    x = X.copy()
    out, pull, aux = ew.vjp(lambda x, y: ({"z": x * y}, x.sum()), x, X + 1, has_aux=True)
    x[:] = 0
    assert (out["z"].tolist(), aux.item()) == ([2, 6, 12], 6)
    for scale in (1, 2):
        found = pull({"z": np.full(3, scale, np.float32)})
        np.testing.assert_array_equal(found, [(X + 1) * scale, X * scale])
    with pytest.raises(ew.ShapeError, match="cotangent"):
        pull({"z": X[:2]})


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: x.argmax() * 1.0, "argmax blocks it"),
        (lambda x: np.round(x * 2).sum(), "round blocks it"),
        (lambda x: np.where(x > 0, 1.0, 0.0).sum(), "greater blocks it"),
        (lambda x: ew.stop_gradient(x).sum(), "stop_gradient blocks it"),
        (lambda x: ew.scan(lambda c, y: (c + np.floor(y), c), X[0], x)[0], "floor blocks it"),
        (lambda x: ew.top_k(x, 1)[1].sum() * 1.0, "top_k blocks it"),
        (lambda x: ew.zeros(()), "the result does not use it"),
    ],
)
def test_strict_names_the_argument_and_the_op(fn, words):
    def loss(params):
        return params["a"].sum() + fn(params["b"])

    assert ew.grad(loss)({"a": X, "b": X})["b"].tolist() == [0, 0, 0]
    with pytest.raises(ew.GradientError, match=f"params.b has no gradient: {words}"):
        ew.grad(loss, strict=True)({"a": X, "b": X})


def test_strict_accepts_one_open_path():
    assert ew.grad(lambda x: x[x.argmax()], strict=True)(X).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ew.grad(lambda x: x)(X), ew.ShapeError, "needs a scalar result"),
        (lambda: ew.grad(lambda n: n * 1.0)(3), ew.DTypeError, "no gradient for n"),
        (lambda: ew.grad(lambda x: x * 1j)(1.0), ew.DTypeError, "real result"),
        (lambda: ew.grad(lambda x: x, 1)(1.0), ew.GradientError, "argnums is 1"),
        (lambda: ew.grad(lambda x: x, has_aux=True)(1.0), ew.GradientError, "pair"),
        (lambda: ew.grad(3), ew.TraceError, "expected a function"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_sparse_gradient_of_lookups(jit):
    def loss(table, bias, ids):
        return (table[ids] * bias).sum() + ew.take(table, ids[0], axis=0).sum() + bias[ids[0, 0]]

    ids = np.array([[1, -1], [1, 0]])
    rows, bias = jit(ew.grad(loss, (0, 1), sparse=True))(np.ones((50, 3), np.float32), X, ids)
    dense, expected = np.zeros((2, 50, 3))
    np.add.at(dense, np.asarray(rows.indices), np.asarray(rows.values))
    expected[[0, 1, 49]] = X, 2 * X + 1, X + 1
    assert isinstance(rows, ew.IndexedSlices)
    np.testing.assert_array_equal(dense, expected)
    assert bias.tolist() == [4, 5, 4]  # It is also read whole, so its gradient is dense.


def test_sparse_gradient_builds_nothing_of_the_size_of_the_table():
    gradient = ew.grad(lambda table, ids: (table[ids] ** 2).sum(), sparse=True)
    program = ew.trace(gradient, ew.Spec((10**9, 8), "float32"), ew.Spec(("n",), "int32"))
    assert not [x for op in program._function.walk() for x in op.results if 10**9 in x.shape]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [3, 500])
def test_check_grads_catches_a_wrong_rule(monkeypatch, dtype, size):
    x = np.linspace(0.1, 1, size, dtype=dtype)
    check_grads(lambda x: np.sin(x), x, order=2)
    monkeypatch.setattr(ops.cos, "derivative_rule", lambda op, i, g: g * ops.sin(op.operands[0]))
    check_grads(lambda x: np.sin(x), x)
    with pytest.raises(AssertionError, match=r"derivative 2 of <lambda> for x\["):
        check_grads(lambda x: np.sin(x), x, order=2)
    monkeypatch.setattr(ops.relu, "derivative_rule", lambda op, i, g: g * 1.02)
    with pytest.raises(AssertionError, match=r"derivative 1 of relu for x\["):
        check_grads(ew.relu, x)


def test_check_grads_catches_one_wrong_element_of_many_and_nan():
    x = np.linspace(1, 2, 1000)
    with pytest.raises(AssertionError, match="finite differences give"):
        check_grads(lambda x: x.at[501].set(ew.stop_gradient(x[501])), x)
    with pytest.raises(AssertionError, match="is nan"):
        check_grads(lambda x: x + np.sqrt(x - x), x)


def test_check_grads_refusals():
    with pytest.raises(ew.DTypeError, match="half precision"):
        check_grads(np.sin, X.astype(np.float16))
    with pytest.raises(ew.GradientError, match="no float argument"):
        check_grads(np.sin, np.arange(3))
    with pytest.raises(ew.GradientError, match="no order 0"):
        check_grads(np.sin, X, order=0)
    with pytest.raises(ew.GradientError, match="no float result"):
        check_grads(lambda x: x.argmax(), X)


@pytest.mark.parametrize("factor", [-1, 0])
def test_check_grads_catches_a_wrong_gradient_of_a_large_mean(factor):
    def loss(x):
        return ((ew.stop_gradient(x) * (1 - factor) + x * factor) ** 2).mean()

    x = np.random.default_rng(0).normal(size=(128, 128)).astype(np.float32)
    with pytest.raises(AssertionError, match="signs"):
        check_grads(loss, x, backend="reference")


def test_slopes_at_whole_numbers_and_zeros(on_reference):
    slopes = ew.grad(lambda x: np.modf(x)[0].sum())(np.array([-2.0, -0.0, 0.0, 3.0]))
    assert slopes.tolist() == [1] * 4
    assert ew.grad(ew.grad(lambda x: ew.math.multiply_no_nan(x, x)))(0.0).item() == 2


@pytest.mark.parametrize(
    ("fn", "slope"), [(np.arcsin, np.inf), (np.arccos, -np.inf), (np.arctanh, np.inf)]
)
def test_slopes_at_the_ends_of_a_domain(fn, slope):
    assert ew.grad(lambda x: fn(x).sum())(np.array([-1.0, 1.0])).tolist() == [slope] * 2


@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_gradient_of_det_is_the_cofactors_at_singular_matrices_too(n):
    stack = np.random.default_rng(n).choice([-1.0, 0, 0, 1, 2], (200, n, n))
    assert {n - 2, n - 1, n} <= set(np.linalg.matrix_rank(stack))
    cofactors = np.empty_like(stack)
    for i, j in np.ndindex(n, n):
        minors = np.delete(np.delete(stack, i, 1), j, 2)
        cofactors[:, i, j] = (-1) ** (i + j) * np.linalg.det(minors)
    found = ew.grad(lambda a: np.linalg.det(a).sum())(stack)
    np.testing.assert_allclose(found, cofactors, atol=1e-12)
