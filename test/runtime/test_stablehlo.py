"""The interpreter's process: it is reused, it is limited, and its end is a BackendError."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jaxlib.mlir import ir as mlir

import edgewise as ew
from edgewise.ir.mlir import new_context
from edgewise.runtime import stablehlo

ABORTS = """
func.func @main(%x: tensor<3xf64>) -> tensor<3xf64> {
  %0 = stablehlo.custom_call @unknown(%x) : (tensor<3xf64>) -> tensor<3xf64>
  return %0 : tensor<3xf64>
}
"""


def double(x):
    return x + x


def test_one_process_serves_all_programs():
    ew.jit(double, backend="stablehlo")(np.ones(2))
    process = stablehlo.worker._process
    assert ew.jit(ew.argmax, backend="stablehlo")(np.arange(4)).item() == 3
    assert stablehlo.worker._process is process


def test_an_abort_is_an_error_and_the_next_call_works(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "edgewise.lowering.stablehlo.lower", lambda *_: mlir.Module.parse(ABORTS, new_context())
        )
        with pytest.raises(ew.BackendError, match=r"interpreter cannot run double: .*custom"):
            ew.jit(double, backend="stablehlo")(np.ones(3))
    assert ew.jit(double, backend="stablehlo")(np.ones(3)).tolist() == [2, 2, 2]


def test_the_limit_holds_for_each_call_and_names_the_op():
    def gram(x):
        return x @ x.T

    run = ew.trace(gram, ew.Spec(("n", 8), "float32")).compile("stablehlo")
    with pytest.raises(ew.BackendError, match=r"matmul works on 8,000,000 .* 4,194,304") as raised:
        run(np.ones((1000, 8), np.float32))
    assert raised.value.location.text == "return x @ x.T"
    assert run(np.ones((1, 8), np.float32)).tolist() == [[8]]


def test_threads_get_their_own_answers():
    run = ew.jit(double, backend="stablehlo")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: run(np.array(n)).item(), range(20))) == list(range(0, 40, 2))
