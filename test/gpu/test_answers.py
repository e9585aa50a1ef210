"""The cases in which XLA's GPU backend, left alone, departs from docs/semantics.md."""

import itertools

import jax
import numpy as np
import oracles
import pytest
from gpu import hlo, ptx
from gpu.simulated import Compiled
from jaxlib.mlir import ir
from oracles import FLOATS, assert_same, bfloat16

import edgewise as ew
from edgewise.driver.pipeline import Convention
from edgewise.driver.targets import GPU, PORTABLE
from edgewise.ir.mlir import new_context
from edgewise.runtime.gpu_compiler import compile_listing

rng = np.random.default_rng(0)


def assert_as_numpy(fn, *args):
    with np.errstate(all="ignore"):
        assert_same(ew.jit(fn)(*args), fn(*args))


def test_each_cast_of_a_chain_rounds(card):
    """The last number is rounded up in float32, to what is a tie in float16."""
    x = np.array([2049, 1e5, 257, 1 + 2**-24, 2051 - 1e-9])

    def chains(*arrays):
        pairs = list(itertools.permutations(FLOATS, 2))
        return [x.astype(a).astype(b) for x in arrays for a, b in pairs]

    assert_as_numpy(chains, x, x.astype(np.float32), x.astype(bfloat16))


@pytest.mark.parametrize("source", [np.int16, np.uint32, np.int64])
@pytest.mark.share(2)
def test_a_cast_from_integers_rounds(card, source):
    def chains(n):
        halves, singles = n.astype(np.float16), n.astype(np.float32)
        return [halves.astype(np.float32), singles.astype(np.float64), singles / 7, np.sqrt(halves)]

    assert_as_numpy(
        chains,
        rng.integers(np.iinfo(source).max, size=500, dtype=source)
        >> np.arange(500, dtype=source) % 15,
    )


def test_a_thin_product_reads_rounded_operands(card):
    def products(a, b):
        a, b = a.astype(np.float16), b.astype(np.float16)
        return [a[0] @ b[0], a @ b[0], a[:, :1] @ b[:1]]

    a, b = np.float32([[2049, -2048], [1, 1]]), np.ones((2, 2), np.float32)
    assert_as_numpy(products, a, b)


def test_bytes_are_convolved_as_floats(card):
    def convolve(weight, x):
        return ew.nn.conv({"weight": weight.astype(np.float32)}, x.astype(np.float32))

    args = [rng.integers(-128, 128, shape, np.int8) for shape in [(3, 3, 3, 5), (2, 9, 9, 3)]]
    assert_same(ew.jit(convolve)(*args), ew.jit(convolve, backend="reference")(*args))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.share(3)
def test_quotients_and_roots_are_exact(card, dtype):
    def spellings(a, b, n):
        wide = (a.astype(np.float64) / b.astype(np.float64)).astype(dtype)
        by_constants = a / dtype.type(41), dtype.type(1) / a, n.astype(dtype) / dtype.type(7)
        return [
            a / b,
            a / b[0],
            a / b / a,
            np.sqrt(abs(a)) / b,
            wide,
            *by_constants,
            (a**-1).astype(dtype),
        ]

    a, b = rng.normal(size=(2, 1000)).astype(dtype)
    assert_as_numpy(spellings, a, b, np.arange(1000))


def test_bfloat16_is_rounded_between_two_ops(card):
    a, b = rng.normal(size=(2, 1000)).astype(bfloat16)
    assert_as_numpy(lambda a, b: [a * b + a, (a + b) * (a - b), a * b > a], a, b)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_product_is_finished_before_it_is_used(card, dtype):
    def uses(a, b):
        return [np.maximum(a @ b, 0), (a @ a) * dtype(0.3), (b @ a).astype(np.float64), b @ b + a]

    a, b = rng.integers(-30, 30, (2, 64, 64)).astype(dtype)
    a[0, 0] = np.nan
    assert_as_numpy(uses, a, b)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.share(2)
def test_a_convolution_and_its_gradients(card, dtype):
    def loss(params, x):
        y = ew.relu(ew.nn.conv(params, x, stride=2, padding=1))
        return y.astype(np.float32).sum(), y

    params = {"weight": rng.integers(-2, 3, (3, 3, 8, 16)).astype(dtype)}
    x = rng.integers(-2, 3, (2, 9, 9, 8)).astype(dtype)
    both = ew.grad(loss, (0, 1), has_aux=True)
    got, want = (jax.tree.leaves(ew.jit(both, backend=b)(params, x)) for b in (card, "reference"))
    assert_same(got, want)
    if card == "h100" or dtype != bfloat16:
        calls = Compiled(ew.trace(both, params, x)._function, card).hlo.entry.walk()
        assert {x.shape.dtype for x in calls if x.opcode == "custom-call"} == {np.dtype(dtype)}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.share(2)
def test_a_scatter_orders_zeros_and_keeps_nan(card, dtype, size):
    def extremes(x, at, updates):
        return ew.asarray(x).at[at].max(updates)[:4], ew.asarray(-x).at[at].min(-updates)[:4]

    x, at = np.full(size, -0.0, dtype), np.array([0, 0, 1, 2, 2, 3, 3])
    updates = np.array([0.0, -0.0, -0.0, np.nan, 1, 2, -1], dtype)
    want = np.array([0.0, -0.0, np.nan, 2], dtype)
    assert_same(ew.jit(extremes)(x, at, updates), [want, -want])


@pytest.mark.parametrize("dtype", [*FLOATS, *oracles.COMPLEX], ids=str)
@pytest.mark.share(2)
def test_an_embeddings_gradient_has_no_atomics(card, dtype):
    """The backend refuses a scatter that has."""
    rows, weights = rng.zipf(1.5, 700) % 50, rng.integers(-3, 4, (700, 8))
    want = np.zeros((50, 8))
    np.add.at(want, rows, weights)
    pull = ew.jit(lambda table, rows, weights: ew.vjp(lambda t: t[rows], table)[1](weights)[0])
    assert_same(pull(np.zeros((50, 8), dtype), rows, weights.astype(dtype)), want.astype(dtype))


def test_a_scatter_of_complex128_is_no_loop(card):
    z, at = ew.Spec((1000,), "complex128"), ew.Spec((1000,), "int64")
    both = ew.trace(lambda z, at: (z.at[at].add(z), z.at[at].set(z)), z, at)
    assert "while" not in {x.opcode for x in Compiled(both._function, card).hlo.entry.walk()}


def awkward(x, at):
    return np.sqrt(x) / x[0], ew.asarray(x).at[at].add(x, mode="drop")


AWKWARD = np.ones(100, np.float32), np.zeros(100, np.int32)


def test_to_jax_is_right_without_options(card):
    lowered = jax.jit(ew.to_jax(awkward)).trace(*AWKWARD).lower(lowering_platforms=("cuda",))
    listing = compile_listing(ir.Module.parse(lowered.as_text(), new_context()), card)
    assert "div.rn.f64" in listing.ptx
    assert not list(ptx.faults(listing.ptx, hlo.Module(listing.hlo), card))


def test_what_an_export_gives_on_a_gpu(card):
    """As docs/gpu.md has it."""
    function = ew.trace(awkward, *AWKWARD)._function
    assert not Compiled(function, card, target=GPU, convention=Convention()).faults()
    assert not Compiled(function, card, target=PORTABLE).faults(), "in a call, the device is known"
    faults = " ".join(Compiled(function, card, target=PORTABLE, convention=Convention()).faults())
    assert "div.full" in faults and "sqrt.approx" in faults and "in any order" in faults
