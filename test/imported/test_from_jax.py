"""A JAX function under edgewise's transformations gives what it gives under JAX's."""

import dataclasses
import pickle

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState
from jax import lax
from jax.custom_derivatives import linear_call
from jax.experimental.sparse import BCOO
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir
from jax.scipy.sparse.linalg import cg

import edgewise as ew

pytestmark = pytest.mark.share(14)

X = np.random.default_rng(0).standard_normal((3, 5)).astype(np.float32)


def assert_close(got, want, rtol=1e-5):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for mine, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (np.shape(mine), mine.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(np.asarray(mine), theirs, rtol, atol=1e-6)


def best(x, k=2):
    return jnp.argsort(-x)[:, :k]


def test_it_runs_alone_under_jit_and_among_numpy():
    fn = ew.from_jax(best)
    for got in (fn(X), ew.jit(fn)(X), ew.jit(lambda x: fn(np.negative(-x)))(X)):
        assert type(got) is np.ndarray
        assert_close(got, best(X))
    assert isinstance(fn(jnp.asarray(X)), ew.Array)


def test_jax_only_traces_it(monkeypatch):
    monkeypatch.setattr(jax.stages.Lowered, "compile", None)
    seen = []
    with ew.debug.disable_jit():
        ew.from_jax(lambda x: seen.append(type(x)) or x + 1)(X)
    assert all(issubclass(kind, jax.core.Tracer) for kind in seen) and seen


def test_a_ranking_reaches_top_k():
    program = ew.trace(ew.from_jax(best), ew.Spec((4, 5000), "float32"))
    assert "custom_call" in program.stablehlo("native")
    assert "stablehlo.sort" not in program.stablehlo("native")


def test_static_arguments_stay_static_under_jit():
    fn = ew.from_jax(best, static_argnames="k")
    assert fn(X, 3).shape == ew.jit(fn)(X, k=3).shape == (3, 3)
    assert ew.jit(lambda x: ew.from_jax(best)(x, 4))(X).shape == (3, 4)
    assert pickle.loads(pickle.dumps(fn))(X, 1).shape == (3, 1)


def test_a_value_that_jax_needs_is_named():
    with pytest.raises(ew.TraceError, match=r"(?s)JAX cannot trace this.*static_argnames"):
        ew.from_jax(lambda x: x if x.sum() > 0 else -x)(X)
    with pytest.raises(ew.TraceError, match=r"(?s)JAX cannot trace this.*static_argnames"):
        ew.from_jax(best)(X, 2)


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (jnp.linalg.qr, r"test_from_jax.py:\d+: cannot import the custom call @Qr"),
        (lambda x: jnp.linalg.eigvals(x[:, :3]), "no plain StableHLO"),
        (lambda x: jax.pure_callback(np.sin, x, x), "callback"),
        (lambda x: x.astype(jnp.float8_e4m3fn).astype(x.dtype), "f8E4M3FN"),
        (lambda x: jax.random.bits(jax.random.key(0, impl="rbg"), 3), "depend on the backend"),
    ],
)
def test_what_cannot_be_compiled_is_refused(fn, words):
    with pytest.raises(ew.TraceError, match=f"(?i){words}"):
        ew.from_jax(fn)(X)


def test_types_are_those_of_jax():
    def scaled(x, n, s):
        return x * s, n + 1, x.astype(jnp.bfloat16) * s

    fn, args = ew.from_jax(scaled), (X.astype(np.float64), np.arange(3), 0.5)
    assert_close(fn(*args), jax.jit(scaled)(*args))
    with jax.enable_x64(True):
        assert_close(fn(*args), jax.jit(scaled)(*args))
        assert fn(*args)[0].dtype == np.float64


def test_a_weak_array_stays_weak():
    fn, half, two = ew.from_jax(jnp.multiply), X.astype(np.float16), jnp.asarray(2.0)
    assert fn(half, two).dtype == ew.vmap(fn, (0, None))(half, two).dtype == np.float16
    assert fn(half, jnp.float32(2)).dtype == np.float32


def test_static_fields_are_those_that_jax_was_told():
    kind = dataclasses.make_dataclass("Head", ["array", "size"])
    jax.tree_util.register_dataclass(kind, ["array"], ["size"])
    assert ew.from_jax(lambda head: head.array[: head.size])(kind(X, 2)).shape == (2, 5)


def test_the_data_in_an_object_of_jax_is_live():
    matrix = BCOO.fromdense(jnp.eye(3))
    fn = ew.from_jax(lambda x: matrix @ x)
    assert_close([fn(X), fn(X)], [X, X])
    matrix.data = matrix.data * 2
    assert_close(fn(X), 2 * X)


@jax.tree_util.register_pytree_node_class
class Scaled:
    def __init__(self, array, power):
        self.array, self.power = array, power

    def tree_flatten(self):
        return [self.array], self.power

    @classmethod
    def tree_unflatten(cls, power, children):
        return cls(*children, power)


@dataclasses.dataclass
class Pair:
    first: np.ndarray
    name: str


def test_arguments_and_results_are_nested():
    def fn(tree, *, pair):
        inner = tree["own"]
        return {
            "own": Scaled(inner.array**inner.power, 1),
            "rest": (None, pair.name, pair.first + 1),
        }

    got = ew.from_jax(fn)({"own": Scaled(X, 2)}, pair=Pair(X, "x"))
    assert_close(got["own"], Scaled(X**2, 1))
    assert got["rest"][:2] == (None, "x") and (got["rest"][2] == X + 1).all()


def test_keys_go_in_and_come_out():
    def draw(key, logits):
        key, own = jax.random.split(key)
        return key, jax.random.categorical(own, logits)

    fn, ours, theirs = ew.jit(ew.from_jax(draw)), jax.random.key(3), jax.random.key(3)
    for _ in range(3):
        (ours, got), (theirs, want) = fn(ours, X), draw(theirs, X)
        assert ours == theirs and got.tolist() == want.tolist()
    assert ew.jit(lambda x: fn(theirs, x))(X)[1].tolist() == draw(theirs, X)[1].tolist()
    noisy = ew.from_jax(lambda x, key: jnp.vdot(x, jax.random.uniform(key, x.shape)))
    assert_close(np.asarray(ew.grad(noisy)(X, ours)), jax.random.uniform(ours, X.shape))
    keys = jax.random.split(ours, 3)
    got, want = ew.vmap(fn, (-1, 0), -1)(keys, X), jax.vmap(draw, (-1, 0), -1)(keys, X)
    assert all(got[0] == want[0]) and got[1].tolist() == want[1].tolist()


def test_what_it_closes_over_is_live(traces):
    table, weights, scale = X.copy(), {"w": jnp.ones(5)}, 2.0

    def fn(x):
        return jnp.dot(table, x * weights["w"]) * scale

    ours = ew.jit(ew.from_jax(fn))
    assert_close([ours(X[0]), ours(X[1])], [fn(X[0]), fn(X[1])])
    assert len(traces) == 1
    table[0] = 7
    assert_close(ours(X[0]), fn(X[0]))
    weights["w"] = jnp.arange(5.0)
    assert_close(ours(X[0]), fn(X[0]))
    scale = 3.0
    assert_close(ours(X[0]), fn(X[0]))


def test_its_effects_happen_at_each_call():
    rng, calls = np.random.default_rng(0), []
    fn = ew.from_jax(lambda x: calls.append(1) or x + rng.integers(1000))
    assert [fn(np.int32(0)) for _ in range(3)] == np.random.default_rng(0).integers(
        1000, size=3
    ).tolist()
    assert len(calls) == 3


def test_dynamic_sizes_are_compiled_one_by_one():
    fn = ew.jit(ew.from_jax(best), dynamic=True)
    assert_close([fn(X[:n]) for n in (2, 3)], [best(X[:n]) for n in (2, 3)])


@jax.custom_vjp
def rounded(x, steps):
    return jnp.round(x * steps) / steps


rounded.defvjp(lambda x, n: (rounded(x, n), x), lambda x, g: (jnp.where(x > 0, g, 2 * g), None))


@jax.custom_jvp
def doubled_slope(x):
    return jnp.sin(x), jnp.argmax(x)


@doubled_slope.defjvp
def _(primals, tangents):
    found = doubled_slope(*primals)
    return found, (2 * found[0] * tangents[0], np.zeros((), jax.dtypes.float0))


def recurrence(x):
    def step(h, row):
        h = jnp.tanh(h * lax.stop_gradient(row) + jax.nn.relu(row))
        return h, h * x[0]

    return lax.scan(step, x[0], x, reverse=True)[1]


def first_non_zero(a, b):
    return jnp.where(a != 0, a, b)


DIFFERENTIATED = {
    "stop_gradient": lambda x: x * lax.stop_gradient(x),
    "straight through": lambda x: x + lax.stop_gradient(jnp.round(x) - x),
    "custom_vjp": lambda x: rounded(x, 4) ** 2,
    "custom_jvp": lambda x: jax.jit(doubled_slope)(x)[0],
    "relu at 0": lambda x: jax.nn.relu(x - x[0, 0]) + jnp.maximum(x - x[1, 1], 0),
    "clip at its bound": lambda x: jnp.clip(x, X[0, 0], 1),
    "sigmoid far out": lambda x: jax.nn.sigmoid(1000 * x),
    "scan": recurrence,
    "checkpoint": jax.checkpoint(lambda x: jnp.sin(x) * lax.stop_gradient(x)),
    "cond": lambda x: lax.cond(x[0, 0] > 0, lambda: rounded(x, 2), lambda: x),
    "pooled ties": lambda x: nn.max_pool((x + lax.stop_gradient(1 - x))[..., None], (2, 3)),
    "solve": lambda x: jnp.linalg.solve(x[:, :3] + 3 * jnp.eye(3), x),
    "conjugate gradients": lambda x: cg(x @ x.T + jnp.eye(3), x[:, 0], tol=1e-7)[0],
    "a pool as wide as its axis": lambda x: nn.max_pool(
        (x + lax.stop_gradient(1 - x))[:2, :2, None], (2, 2), padding="SAME"
    ),
    "cholesky of one triangle": lambda x: jax.scipy.linalg.cholesky(x[:, :3] / 9 + jnp.eye(3)),
    "linear_call": lambda x: linear_call(lambda _, y: 2 * y, lambda _, g: 10 * g, (), x),
    "to_jax": ew.to_jax(lambda x: np.sort(x, axis=1) * np.max(x)),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients_are_those_of_jax(name):
    def loss(x):
        y = DIFFERENTIATED[name](x)
        return jnp.sum(y * jnp.arange(1, y.size + 1).reshape(y.shape))

    assert_close(ew.value_and_grad(ew.from_jax(loss))(X), jax.value_and_grad(loss)(X), 1e-4)


def test_rules_hold_in_second_derivatives_and_under_vmap():
    def loss(row):
        return jnp.sum(doubled_slope(row)[0] * jax.nn.softplus(row))

    fn = ew.from_jax(loss)
    assert_close(ew.vmap(ew.hessian(fn))(X), jax.vmap(jax.hessian(loss))(X))
    assert_close(ew.grad(lambda x: ew.vmap(fn)(x).sum())(X), jax.vmap(jax.grad(loss))(X))


def test_an_unknown_primitive_keeps_its_rule():
    magnitude = Primitive("magnitude")
    magnitude.def_abstract_eval(lambda x: x)
    by_bits = mlir.lower_fun(lambda x: (x.view("i4") & (2**31 - 1)).view("f4"), False)
    mlir.register_lowering(magnitude, by_bits)
    loss = ew.from_jax(lambda x: magnitude.bind(x).sum())
    with pytest.raises(ew.GradientError, match="magnitude"):
        ew.grad(loss)(X)
    ad.defjvp(magnitude, lambda t, x: t * jnp.sign(x))
    assert ew.grad(loss)(X).tolist() == np.sign(X).tolist()


def test_a_second_derivative_through_a_solve_is_right_or_refused():
    def solved(x):
        return jnp.linalg.solve(x[:, :3] + 3 * jnp.eye(3), x[:, 4]).sum()

    assert_close(ew.hessian(ew.from_jax(solved))(X), jax.hessian(solved)(X), 1e-3)
    with pytest.raises(ew.GradientError, match="a solve inside a custom rule"):
        ew.hessian(ew.from_jax(lambda x: jnp.linalg.slogdet(x)[1]))(X[:, :3])


@pytest.mark.parametrize("width", [4, 9])
def test_a_combiner_meets_its_operands_in_order(width, jit):
    def fn(x):
        behind = lax.reduce_window(x, 0.0, first_non_zero, (width,), (1,), [(0, width - 1)])
        return lax.reduce(x, 0.0, first_non_zero, (0,)), behind[:4]

    for x in (np.float32([0, 3, 5, 0]), np.float32([0, 3, 5, *[0] * 9])):
        for total, behind in (jit(ew.from_jax(fn))(x), ew.jvp(ew.from_jax(fn), [x], [x])[0]):
            assert (total, behind.tolist()) == (3, [3, 3, 5, 0])


def test_a_rule_that_closes_over_a_traced_value_is_refused():
    def masked(x):
        mask, fn = x > 0, jax.custom_vjp(lambda y: y)
        fn.defvjp(lambda y: (y, None), lambda _, g: (g * mask,))
        return fn(x).sum()

    with pytest.raises(ew.TraceError, match="closes over a value that JAX has traced"):
        ew.grad(ew.from_jax(masked))(X)


class Classifier(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(nn.relu(nn.LayerNorm()(nn.Dense(self.width)(x))))


def test_a_flax_model_trains_with_one_trace(traces):
    def step(state, x):
        loss = lambda params: jnp.mean(state.apply_fn(params, x) ** 2)  # noqa: E731
        return state.apply_gradients(grads=jax.grad(loss)(state.params))

    model = Classifier(4)
    params = model.init(jax.random.key(0), X)
    theirs = TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(0.1, 0.9))
    fn = ew.from_jax(step)
    ours, theirs = fn(theirs, X), jax.jit(step)(theirs, X)
    traces.clear()
    for _ in range(3):
        ours, theirs = fn(ours, X), jax.jit(step)(theirs, X)
    assert len(traces) == 1
    assert_close(ours.params, theirs.params, 1e-4)


def test_a_model_that_holds_its_weights_is_live(traces):
    # It reads a private name, which JAX 0.12 does not have.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    model = nnx.Linear(5, 2, rngs=nnx.Rngs(0))
    fn = ew.from_jax(model)
    assert_close([fn(X), fn(-X)], [model(X), model(-X)])
    assert len(traces) == 1
    model.bias[...] = jnp.array([1.0, 2])
    assert_close(fn(X), model(X))
