"""Loops that become one kernel: their values, their checks, and the memory that they share."""

import re

import numpy as np
import oracles
import pytest
from fuzz.checks import interpreted, outcome
from fuzz.generator import generate
from fuzz.moves import stateful_loop
from native.fenced import check, check_function
from native.inputs import mixed
from oracles import assert_same

import edgewise as ew
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import NATIVE, compile_for
from edgewise.ir import dtypes, ops
from edgewise.lowering.native import lower_kernel
from edgewise.passes.rewriter import recording
from edgewise.passes.transforms.specialize import specialize
from edgewise.runtime import memory

RNG = np.random.default_rng(0)


def repeat(count, step, state):
    """`for i in range(count): state = step(i, state)`"""
    return ew.scan(lambda state, i: (step(i, state), None), state, np.arange(count))[0]


def each(fn):
    """fn on each row of its arguments."""
    return lambda *arrays: ew.scan(lambda _, rows: (None, fn(*rows)), None, arrays)[1]


def check_loop(fn, *args):
    assert [op.attrs["family"] for op in check(fn, *args)].count("loop") == 1


def in_a_kernel(fn, *args, **options):
    with recording() as applied:
        results = ew.jit(fn, target="native", device="cpu", **options)(*args)
    assert "loop_kernel" in dict(applied)
    return results


def kernels_of(fn, *args):
    module = compile_for(ew.trace(fn, *args)._function, NATIVE, Convention())
    return [op for op in module.function.walk() if op.kind is ops.kernel]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.share(1)
def test_random_writes_swaps_and_branches(seed):
    case = generate(seed, [stateful_loop])
    function = specialize(case.function, case.function.sizes_in(case.args))
    got = outcome(lambda: check_function(function, case.args))
    if isinstance(failure := interpreted(case.function, case.args), str):
        assert got == failure
    else:
        assert "loop" in {op.attrs["family"] for op in got}


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 2), (5, 19), (37, 4)])
@pytest.mark.share(2)
def test_orders_on_the_edges_of_a_type(shape, dtype):
    def orders(x):
        found = [x.argmax(), x.argmin(0), x.max(1), x.min(0), np.maximum.accumulate(x, 1)]
        return *found, np.argsort(x, 1, stable=True), *ew.top_k(x, 2), np.sort(x, 0)[1]

    check_loop(each(orders), mixed((9, *shape), dtype))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float32"])
@pytest.mark.share(1)
def test_division_on_the_edges_of_a_type(dtype):
    edges = oracles.edge_values(np.dtype(dtype), True)
    check_loop(each(lambda a, b: (a // b, a % b, a[0] // b[0])), *np.meshgrid(edges, edges))


@pytest.mark.parametrize("sizes", [(2, 2, 2), (1, 70, 19), (19, 70, 1), (5, 17, 64), (1, 700, 1)])
@pytest.mark.share(1)
def test_products_of_whole_numbers(sizes):
    a, b = (RNG.integers(-9, 9, (3, *sizes[i : i + 2])).astype(np.float32) for i in (0, 1))
    check_loop(each(lambda a, b: (a @ b, b.T @ a.T, a.sum(1), b.sum(0))), a, b)


@pytest.mark.parametrize("dtype", [dtypes.f32, dtypes.f64], ids=str)
def test_a_long_sum_keeps_its_digits(dtype):
    x = np.full((32, 60_001), 0.1, dtype)
    for total in in_a_kernel(each(lambda x: (x.sum(), x @ np.ones_like(x))), x):
        np.testing.assert_allclose(total, float(x[0, 0]) * 60_001, 8 * np.finfo(dtype).eps)


def test_indices_out_of_range_are_clamped_or_dropped():
    def step(x, at):
        x = x.at[at].set(np.take(x, at[::-1], mode="clip") + 1, mode="drop")
        return x.at[at[0]].add(np.take(x, at[1], mode="clip"), mode="drop"), x

    at = np.arange(20) + np.array([[-(2**62)], [-45], [-3], [0], [20], [21], [2**62]])
    check_loop(lambda x, at: ew.scan(step, x, at), np.arange(40), at)


def test_the_first_check_to_fail_is_reported_and_ends_every_loop():
    def walk(x, y):
        def step(i):
            return i + 1 + 0 * (x[i] + y[i + np.arange(3)].sum())

        end = ew.while_loop(lambda i: i >= 0, step, np.int64(0))
        return ew.while_loop(lambda i: i != -1, lambda i: i * i, end)

    with pytest.raises(ew.BoundsError, match=r"index 50 is out of range .* size 50"):
        in_a_kernel(walk, np.arange(50), np.arange(99))
    with pytest.raises(ew.BoundsError, match=r"index 40 is out of range .* size 40"):
        in_a_kernel(walk, np.arange(50), np.arange(40))


def test_a_donated_array_survives_a_failed_check():
    def fill(x, n):
        return repeat(50, lambda i, x: x.at[i + n].set(i), x)

    x = ew.asarray(np.zeros(99, int), device="cpu")
    with pytest.raises(ew.BoundsError):
        in_a_kernel(fill, x, np.int64(60), donate_argnames="x")
    assert not np.asarray(x).any()


def test_operands_that_xla_finds_to_be_one_array_stay_apart():
    def run(x):
        same, again = (x[..., None].sum(-1) for _ in range(2))
        return repeat(40, lambda i, s: (s[0].at[i].set(again[::-1][i + 60]), s[1] + 1), (x, same))

    x = np.arange(100)
    got = in_a_kernel(run, ew.asarray(x, device="cpu"), donate_argnames="x")
    assert_same(got, (np.r_[x[39::-1], x[40:]], x + 40))


def test_an_argument_is_read_where_it_lies(monkeypatch):
    monkeypatch.setattr(memory, "stage", lambda array: pytest.fail("an array was copied"))
    x = np.asfortranarray(RNG.integers(99, size=(600, 1000)))[::-1, 1::2]
    start = np.zeros(500, int)
    got = in_a_kernel(lambda x: repeat(600, lambda i, s: s + x[i] + x[:, ::2][i, 7], start), x)
    assert_same(got, x.sum(0) + x[:, 14].sum())


def test_writes_in_branches_and_swaps_need_no_second_array():
    def step(i, state):
        def write(a, b):
            b = b.copy()
            b[i][i + 1] = b[1:][i, 3] = a[i, i]
            return b, a.at[1:-1, 1:-1].set(b[2:, 2:])

        old = state[0][i, 0]
        a, b = ew.cond(old > 0, write, lambda *same: same, *state)
        return a.at[i, 1].set(old), b

    arrays = [RNG.integers(-9, 9, (70, 70)) for _ in range(2)]
    check_loop(lambda *state: repeat(40, step, state), *arrays)
    (kernel,) = kernels_of(lambda *state: repeat(40, step, state), *arrays)
    assert lower_kernel(kernel, {}).scratch_bytes == 0


def test_an_exp_has_the_same_bits_inside_a_loop_and_outside():
    x = RNG.uniform(-20, 20, 5000).astype(np.float32)
    inside, outside = in_a_kernel(lambda x: (each(np.exp)(x), np.exp(x)), x)
    assert_same(inside, outside)
    np.testing.assert_allclose(inside, np.exp(x), 3e-7)
    assert not kernels_of(lambda x, y: (each(np.exp)(x), np.exp(y)), x, np.zeros(2**20, x.dtype))


def test_complex_numbers_are_pairs():
    def orbit(c, turn):
        def step(i, z):
            return ew.cond(abs(z[i % 5]) < 2, lambda: z**2 + c, lambda: turn @ z / (z[0] + 9))

        return repeat(40, step, np.exp(1j * c.real))

    args = [0.3 * RNG.standard_normal((*shape, 2)).view(complex)[..., 0] for shape in ([5], [5, 5])]
    expected = ew.jit(orbit, backend="reference")(*args)
    np.testing.assert_allclose(in_a_kernel(orbit, *args), expected, 1e-9)


def test_the_gradient_of_a_batch_of_loops():
    def last(decay, xs):
        return ew.scan(lambda h, x: (np.sin(h * decay) + x, None), xs[0], xs)[0]

    slopes, args = ew.vmap(ew.grad(last)), (RNG.random(5), RNG.random((5, 40)))
    expected = ew.jit(slopes, backend="reference")(*args)
    np.testing.assert_allclose(in_a_kernel(slopes, *args), expected, 1e-12)


def test_a_kernel_that_may_run_long_is_left_to_another_thread():
    """So that Ctrl-C is heard. jaxlib decides by its count of operations."""
    halve = ew.jit(lambda x: ew.while_loop(lambda x: x > 1, lambda x: x / 2, x), device="cpu")
    assert halve(np.float64(12)) == 0.75
    (runner,) = halve._executables.runners()
    assert re.search("custom-call.*edgewise_loop", runner.built.executable.hlo())
    assert runner.built.executable.loaded.cost_analysis()["flops"] >= 1000
