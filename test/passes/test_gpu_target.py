"""The `gpu` target's rewrites change no result. test/gpu shows what they do for a card."""

import numpy as np
import oracles
import pytest
from oracles import FLOATS, ORDERED, assert_same, edge_rows

import edgewise as ew
from edgewise.driver.program import from_function
from edgewise.driver.targets import GPU, compile_for
from edgewise.passes.rewriter import recording


def on_gpu_target(rule, fn, *args):
    with recording() as applied:
        found = ew.jit(fn, target="gpu")(*args)
    assert rule in dict(applied)
    return found


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.parametrize(("length", "k"), [(1025, 1), (4099, 50), (40_001, 300)])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.share(3)
def test_top_k_by_blocks(dtype, length, k, largest):
    x = edge_rows(np.random.default_rng(k), 3, length, dtype)

    def both(x):
        return *ew.top_k(x, k, largest=largest), ew.top_k(x.T, k, 0, largest=largest)[1].T

    values, indices = oracles.top_k(x, k, -1, largest)
    assert_same(on_gpu_target("top_k_by_blocks", both, x), [values, indices, indices])


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
@pytest.mark.parametrize("length", [1024, 1283])
@pytest.mark.share(2)
def test_selections_in_parts(dtype, length):
    x = edge_rows(np.random.default_rng(length), 5, length, dtype)
    found = on_gpu_target("reduce_in_parts", lambda x: [x.argmax(1), x.T.argmin(0), x.T.max(0)], x)
    want = ew.jit(lambda x: [x.argmax(1), x.argmin(1), x.max(1)], backend="reference")(x)
    assert_same(found, want)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.share(1)
def test_quotients_by_constants_have_numpys_bits(dtype):
    """Every half-precision number, subnormal ones too. The interpreter flushes none."""
    bits = np.arange(2**16, dtype=f"u{dtype.itemsize}")
    x = np.append(bits, bits * 65521 if dtype.itemsize == 4 else bits[:0]).view(dtype)
    constants = np.array([0.7, 3, 49, 98, -6, 255, 1e-4, 0, np.inf, np.nan]).astype(dtype)

    def quotients(x):
        return [x / c for c in constants]

    rewritten = from_function(compile_for(ew.trace(quotients, x)._function, GPU).function)
    with np.errstate(all="ignore"):
        assert_same(rewritten.compile("reference")(x), quotients(x))


def scatters(x, rows, columns, updates):
    at = ew.asarray(x).at[rows, :, columns]
    joins = (at.add,) if x.dtype.kind == "c" else (at.add, at.max, at.min)
    return [join(updates, mode="drop") for join in joins]


def scatter_arguments(dtype, count, height):
    """Small integers, whose sums are exact in any order. Some positions are out of range."""
    rng = np.random.default_rng(count)
    x, updates = (rng.integers(-2, 3, s).astype(dtype) for s in [(height, 2, 3), (count, 2)])
    return x, rng.zipf(1.3, count) % (height + 1), rng.integers(-4, 4, count), updates


@pytest.mark.parametrize("dtype", [*FLOATS, *oracles.COMPLEX], ids=str)
@pytest.mark.parametrize("count", [2, 8, 9, 65, 5000])
@pytest.mark.parametrize("height", [3, 70_000])
@pytest.mark.share(3)
def test_scatters_by_sorting(dtype, count, height):
    args = scatter_arguments(dtype, count, height)
    want = ew.jit(scatters, backend="reference")(*args)
    assert_same(on_gpu_target("join_in_order", scatters, *args), want)


@pytest.mark.parametrize("count", [0, 1, 40, 700])
@pytest.mark.share(1)
def test_scatters_at_named_sizes(count):
    shapes = ("n", 2, 3), ("m",), ("m",), ("m", 2)
    program = ew.trace(scatters, *map(ew.Spec, shapes, ["float32", "int64", "int64", "float32"]))
    rewritten = from_function(compile_for(program._function, GPU).function)
    args = scatter_arguments(np.float32, count, 4)
    assert_same(rewritten.compile("reference")(*args), program.compile("reference")(*args))
