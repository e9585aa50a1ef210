"""IREE's compiler is called once for all sizes, and its absence and refusals are explained."""

import sys

import numpy as np
import pytest
from iree.compiler import tools

import edgewise as ew
from edgewise import _portable_backends


def test_one_compile_serves_all_shapes(monkeypatch):
    calls, compile_str = [], tools.compile_str
    monkeypatch.setattr(
        tools, "compile_str", lambda *a, **k: calls.append(a) or compile_str(*a, **k)
    )
    run = ew.trace(lambda x: ew.argmax(x, 1), ew.Spec(("n", "m"), "float32")).compile("iree")
    for shape in [(0, 3), (1, 1), (5, 1000), (300, 7)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        np.testing.assert_array_equal(run(x), x.argmax(1))
        np.testing.assert_array_equal(run(x[::-1, ::-1]), x[::-1, ::-1].argmax(1))
    assert len(calls) == 1


def test_a_refusal_names_the_op_and_its_line(monkeypatch):
    def flatten(x):
        doubled = x + x
        return doubled.reshape(-1)

    monkeypatch.setattr(_portable_backends, "adapt_to_iree", lambda function: function)
    run = ew.trace(flatten, ew.Spec(("n", "m"), "float32")).compile("iree")
    with pytest.raises(
        ew.BackendError, match=r"IREE cannot run reshape: .*dynamic_reshape"
    ) as raised:
        run(np.ones((2, 3), np.float32))
    assert raised.value.location.text == "return doubled.reshape(-1)"


@pytest.mark.parametrize("missing", ["iree.compiler.tools", "iree.runtime"])
def test_a_missing_backend_says_what_to_install(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ew.BackendError, match=r'pip install "\.\[iree\]"'):
        ew.jit(ew.relu, backend="iree")(np.ones(3))


def test_scatters_into_one_operand_do_not_see_each_other():
    def counts(x, i, j):
        zeros = ew.zeros_like(x)
        return zeros.at[i].add(1.0), zeros.at[j].add(1.0), zeros.at[i].max(1.0)

    indices = ew.Spec(("m",), "int64")
    run = ew.trace(counts, ew.Spec(("n",), "float32"), indices, indices).compile("iree")
    found = run(np.zeros(3, np.float32), np.array([0, 0]), np.array([1, 2]))
    assert [y.tolist() for y in found] == [[2, 0, 0], [0, 1, 1], [1, 0, 0]]
