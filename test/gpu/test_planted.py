"""Each check fails when the fault that it is for is there."""

import numpy as np
import pytest
from fuzz import checks
from fuzz.generator import Case
from gpu import simulated

import edgewise as ew
from edgewise.driver.backends import find_backend
from edgewise.driver.targets import GPU
from edgewise.ir import ops
from edgewise.lowering.stablehlo.emitter import RULES

X = np.float32([2049, 1e5, 0.1, -3])


def check(card, fn, *args):
    checks.agrees(Case(ew.trace(fn, *args)._function, args), find_backend(card), card)


@pytest.fixture
def without():
    """Takes a pass, with the sweep that it is in, out of the `gpu` target."""

    def drop(name):
        GPU.passes[:] = [step for step in GPU.passes if name not in step.name.split("+")]

    kept = list(GPU.passes)
    yield drop
    GPU.passes[:] = kept


def test_a_module_that_does_not_compile(card, monkeypatch):
    from jaxlib.mlir.dialects import stablehlo

    def unknown(emit, op, x):
        return stablehlo.custom_call([x.type], [x], "no_such_kernel")

    monkeypatch.setitem(RULES, ops.neg, unknown)
    with pytest.raises(ew.BackendError, match="XLA failed"):
        check(card, lambda x: -x, X)


def test_a_deleted_cast(card, without):
    without("keep-as-written")
    with pytest.raises(AssertionError, match=r"got \S*2049.*want \S*2048"):
        check(card, lambda x: x.astype(np.float16).astype(np.float32), X)


@pytest.mark.parametrize("card", ["t4"], indirect=True)
def test_bfloat16_that_is_not_rounded(card, without):
    without("gpu-round-bfloat16")
    with pytest.raises(AssertionError, match="got"):
        check(card, lambda x: (x + np.roll(x, 1)) * x, np.linspace(1, 2, 50).astype("bfloat16"))


@pytest.mark.parametrize("card", ["t4"], indirect=True)
def test_a_relu_that_is_left_to_cublas(card, without):
    without("keep-as-written")
    with pytest.raises(AssertionError, match="leaves RELU to cuBLAS"):
        check(card, lambda a: ew.relu(a @ a), np.eye(64, dtype=np.float32))


@pytest.mark.parametrize(("fn", "found"), [(np.reciprocal, "rcp|div.full"), (np.sqrt, "sqrt")])
def test_an_approximate_instruction(card, fn, found, without):
    without("gpu-exact-division")
    with pytest.raises(AssertionError, match=f"({found}).* is approximate"):
        check(card, fn, X)


def test_a_quotient_that_llvm_narrows(card, without):
    without("keep-as-written")
    with pytest.raises(AssertionError, match=r"div\.full\.f32 .* is approximate"):
        check(card, lambda a, b: a / b, X, X)


def test_atomics(card, without):
    without("gpu-ordered-scatters")
    with pytest.raises(AssertionError, match="combines floats in any order"):
        check(card, lambda x, at: x.at[at].add(x), X, np.array([0, 0, 1, 0]))


@pytest.mark.parametrize(
    ("planted", "found"), [("fma.rn.f32", "a product and a sum once"), ("mul.f32", "contracted")]
)
def test_a_contraction(card, planted, found):
    """No jaxlib that we know contracts on a GPU, so this goes into the text."""
    compiled = simulated.Compiled(ew.trace(lambda x: x * x + x, X)._function, card)
    assert not compiled.faults()
    compiled.ptx = compiled.ptx.replace("mul.rn.f32", planted)
    assert found in compiled.faults()[0]


def test_an_approximate_quotient_beside_a_function_that_has_one(card, without):
    without("gpu-exact-division")
    with pytest.raises(AssertionError, match="is approximate"):
        check(card, lambda a, b: np.tanh(a) / b, X, X)
