"""`to_jax` keeps edgewise's answers, schedules and derivatives under JAX's transformations."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import edgewise as ew

pytestmark = pytest.mark.share(12)

nan, inf = np.nan, np.inf
f32 = np.float32
argmax = ew.to_jax(lambda x: np.argmax(x, axis=-1))


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


def test_our_answers_and_the_type_of_indices(x64):
    x = f32([[-1, -0.0, 1e-45], [1, -nan, 3], [-inf, -inf, -inf]])
    for call in (argmax, jax.jit(argmax)):
        found = call(x)
        assert isinstance(found, jax.Array) and found.tolist() == [2, 1, 0]
        assert found.dtype == (np.int64 if x64 else np.int32)


def test_64_bits_inside_and_jaxs_types_outside(x64):
    found = ew.to_jax(lambda x: ((x.astype("int64") << 40) >> 39, x / 2))(jnp.int32(3))
    assert [x.item() for x in found] == [6, 1.5]
    assert [x.dtype.itemsize for x in found] == [8 if x64 else 4] * 2
    assert ew.to_jax(np.negative)(np.array([1 + 1e-12])).item() == (-1 - 1e-12 if x64 else -1)


def test_it_is_inlined_with_a_kernel_and_exported_with_the_cpu_schedule():
    x = np.random.default_rng(0).normal(size=(4, 20000)).astype(f32)
    x[1, 17000] = nan
    jitted = jax.jit(lambda x: argmax(x) + 1)
    traced, text = jitted.trace(x), jax.export.export(jitted, platforms=["cpu"])(x).mlir_module()
    assert "custom_call @edgewise_" in traced.lower(lowering_platforms=("cpu",)).as_text()
    ours = ew.trace(lambda x: np.argmax(x, axis=-1), x)
    counts = [x.count("stablehlo.slice") for x in (text, ours.stablehlo("cpu"), ours.stablehlo())]
    assert counts[0] == counts[1] > counts[2]
    assert "custom_call" not in text and "callback" not in text
    assert traced.lower().compile()(x).tolist() == (x.argmax(1) + 1).tolist()


def test_its_arithmetic_is_not_contracted_with_the_code_around_it():
    a, b, c = np.random.default_rng(0).normal(size=(3, 1000)).astype(f32)
    times, plus, over = map(ew.to_jax, [np.multiply, np.add, np.divide])
    for mixed, wanted in [
        (lambda a, b, c: times(a, b) + c, a * b + c),
        (lambda a, b, c: plus(a * b, c), a * b + c),
        (lambda a, b, c: plus(times(a, b), c), a * b + c),
        (lambda a, b, c: over(a, b) / c, a / b / c),
        (lambda a, b, c: over(a / b, c), a / b / c),
    ]:
        np.testing.assert_array_equal(jax.jit(mixed)(a, b, c), wanted)


def test_our_derivative_and_not_jaxs(x64):
    x = f32([-1, 0, 0.5, 1, nan])
    ours = jax.grad(lambda x: ew.to_jax(lambda x: np.clip(x, 0, 1))(x).sum())
    assert ours(x).tolist() == jax.jit(ours)(x).tolist() == [0, 1, 1, 1, 0]
    assert jax.grad(lambda x: jnp.clip(x, 0, 1).sum())(x).tolist() != [0, 1, 1, 1, 0]


def test_gradients_with_indices_among_arguments_and_results():
    top = ew.to_jax(lambda x, n, k: ew.top_k(x * n, k), static_argnames="k")
    gradient = jax.grad(lambda x: top(x, jnp.int32(3), k=2)[0] @ f32([1, 10]))
    assert gradient(f32([1, 5, 2, 5])).tolist() == [0, 3, 0, 30]
    only_indices = jax.grad(lambda x: top(x, 1, 2)[1].sum() * 1.0)
    assert only_indices(f32([1, 2, 3])).tolist() == [0, 0, 0]


def test_only_what_is_asked_for_is_differentiated():
    def fn(x, y):
        return x * ew.reduce(y, f32(1), lambda a, b: a * b, 0), np.sqrt(x)

    first = lambda x, y: ew.to_jax(fn)(x, y)[0]  # noqa: E731
    assert jax.grad(first)(f32(0), f32([2, 3])) == 6  # The unused root has an infinite slope.
    with pytest.raises(ew.GradientError, match="reduce"):
        jax.grad(first, 1)(f32(0), f32([2, 3]))


def test_gradients_nest_and_follow_jaxs_complex_convention():
    cube = ew.to_jax(lambda x: x * x * x)
    assert jax.grad(jax.grad(cube))(2.0) == 12
    size = lambda z: (abs(z * z) + (z * 1j).real).sum()  # noqa: E731
    z = np.complex64([1 + 2j, -3j])
    np.testing.assert_allclose(jax.grad(ew.to_jax(size))(z), jax.grad(size)(jnp.array(z)), 1e-5)


def test_vmap(x64):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(5, 3, 4)).astype(f32), rng.normal(size=(5, 6)).astype(f32)
    pick = ew.to_jax(lambda row, w: (np.argmax(row @ w), w.max()))
    nested = jax.vmap(jax.vmap(pick, (1, None)), (2, None))
    labels, top = jax.jit(nested)(x, w)
    assert labels.tolist() == np.einsum("iab,ik->bak", x, w).argmax(-1).tolist()
    np.testing.assert_array_equal(top, np.full((4, 3), w.max()))


def test_vmap_of_grad_and_grad_of_vmap():
    x = f32([[1, 3, 3], [7, 2, 0]])
    best = ew.to_jax(lambda row: row.max() ** 2)
    expected = [[0, 3, 3], [14, 0, 0]]
    assert jax.vmap(jax.grad(best))(x).tolist() == expected
    assert jax.grad(lambda x: jax.vmap(best)(x).sum())(x).tolist() == expected


def test_scan_and_its_gradient(x64):
    gate = ew.to_jax(lambda total, row: (ew.relu6(total + row.max()), np.argmax(row)))
    run = lambda rows: jax.lax.scan(gate, f32(0), rows)  # noqa: E731
    rows = f32([[-2, -1], [1, 0], [2, 3]])
    total, labels = jax.jit(run)(rows)
    assert (total, labels.tolist()) == (4, [1, 0, 1])
    assert jax.grad(lambda rows: run(rows)[0])(rows).tolist() == [[0, 0], [1, 0], [0, 1]]


def test_two_functions_with_loops_in_one_program():
    halve = ew.to_jax(lambda x: ew.while_loop(lambda x: x > 1, lambda x: x / 2, x))
    assert jax.jit(lambda x: halve(x) + jax.vmap(halve)(x * f32([1, 3])))(f32(8)).tolist() == [
        2,
        1.75,
    ]


def test_python_numbers_stay_weak_and_do_not_trace_again(x64, traces):
    scale = ew.to_jax(lambda x, a, n: x * a + n)
    x = jnp.ones(2, jnp.bfloat16)
    assert scale(x, 0.5, 1).dtype == jax.jit(scale)(x, 0.5, 1).dtype == jnp.bfloat16
    assert scale(x, 2.0, 3).tolist() == [5, 5] and len(traces) == 1


def test_what_is_closed_over_is_read_at_each_call():
    w = np.ones(2, np.float32)
    scale = ew.to_jax(lambda x: x * w)
    assert scale(jnp.ones(2)).tolist() == [1, 1]
    w[0] = 3
    assert scale(jnp.ones(2)).tolist() == [3, 1]


def test_containers_of_both_libraries_and_static_values():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Layer:
        w: object

    def fn(tree, mode):
        return {"z": Layer(tree["layer"].w * tree["by"]), "a": (mode, None)}

    found = ew.to_jax(fn)({"layer": Layer(jnp.ones(2)), "by": ew.asarray(f32(3))}, "fast")
    assert found["z"].w.tolist() == [3, 3] and found["a"] == ("fast", None)


def test_jitted_functions_programs_and_use_in_our_own_trace():
    top = ew.jit(lambda x, k: ew.top_k(x, k)[1], static_argnames="k")
    assert ew.to_jax(top)(f32([1, 3, 2]), 2).tolist() == [1, 2]
    program = ew.trace(lambda x: np.argmin(x), ew.Spec("n", "float32"))
    assert jax.jit(ew.to_jax(program))(f32([1, 0, 2])) == 1
    assert ew.jit(argmax)(f32([1, 3, 2])) == 1
    with jax.disable_jit():
        assert argmax(f32([1, 3])) == 1


def test_a_row_with_nothing_to_draw_gives_no_token():
    def draw(key, logits):
        choice = ew.random.categorical(key, logits)
        return choice, logits[0, choice[0]]  # An index that needs no check.

    logits = f32([[-inf, 7], [-inf, -inf], [0, nan], [inf, -inf]])
    choice, picked = jax.jit(ew.to_jax(draw))(np.uint32([0, 1]), logits)
    assert (choice.tolist(), picked) == ([1, -1, -1, -1], 7)


def test_an_index_check_is_refused_unless_clipped():
    def lookup(x, i):
        return ew.scan(lambda _, i: (None, x[i]), None, i)[1], x.at[i].add(1)

    x, i = f32([10, 20, 30]), np.int32([5, -1, -7])
    with pytest.raises(
        ew.TraceError, match=r'(?s)may raise BoundsError.*x\[i\].*out_of_bounds="clip"'
    ):
        ew.to_jax(lookup)(x, i)
    clipped = ew.to_jax(lookup, out_of_bounds="clip")
    assert [y.tolist() for y in clipped(x, i)] == [[30, 30, 10], [10, 20, 31]]
    assert jax.grad(lambda x: clipped(x, i)[0].sum())(x).tolist() == [1, 0, 2]
    assert ew.to_jax(lambda x: x[np.argmax(x)])(x) == 30


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ew.to_jax(np.abs, out_of_bounds="wrap"), ew.TraceError, "out_of_bounds"),
        (lambda: ew.to_jax(3), ew.TraceError, "expected a function"),
        (lambda: argmax(jnp.zeros((2, 0))), ew.ShapeError, "empty"),
        (lambda: argmax(object()), ew.DTypeError, "argument x"),
        (lambda: argmax(2**40), ew.DTypeError, "does not fit int32"),
        (lambda: argmax(jax.random.key(0)), ew.DTypeError, "key_data"),
        (
            lambda: ew.to_jax(ew.nanargmax, out_of_bounds="clip")(f32([1])),
            ew.TraceError,
            "NumericsError",
        ),
        (
            lambda: jax.jit(lambda w: ew.to_jax(lambda x: x * w)(1.0))(1.0),
            ew.TraceError,
            "to_jax",
        ),
        (lambda: jax.jit(ew.jit(np.negative))(1.0), ew.TraceError, "to_jax"),
        (lambda: jax.jit(ew.argmax)(f32([1])), ew.TraceError, "to_jax"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_under_shard_map_the_gradient_of_a_shared_argument_is_summed():
    script = """
import jax, numpy as np, edgewise as ew
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
best = ew.to_jax(lambda x, w: (x * w).max(-1))
split = jax.shard_map(best, mesh=mesh, in_specs=(jax.P("d"), jax.P()), out_specs=jax.P("d"))
x = np.arange(12, dtype="f4").reshape(4, 3)
print(jax.jit(jax.grad(lambda w: split(x, w).sum()))(np.ones(3, "f4")).tolist())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=300
    )
    assert done.stdout == "[0.0, 0.0, 26.0]\n", done.stderr


def test_a_numpy_argument_may_change_once_the_call_has_returned():
    total = ew.to_jax(lambda m, x: m[0, 0] * 0 + x.sum())
    m, x = jnp.ones((1000, 1000)), np.ones(2**20, np.float32)
    total(m, x).block_until_ready()
    pending = total(m @ m @ m, x)  # The products keep it waiting.
    x[:] = 0
    assert pending == 2**20
