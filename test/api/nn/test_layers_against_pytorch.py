"""Outputs and gradients, against those that pytorch/record.py recorded in float64."""

import numpy as np
import pytest
from api.nn.layer_cases import declared, outputs_and_gradients
from pytorch.cases import CASES, RECORDED
from safetensors.numpy import load_file

import edgewise as ew

EXPECTED = load_file(RECORDED / "layers.safetensors")


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("backend", "dtype", "named", "tolerance"),
    [
        ("reference", "float64", None, 1e-11),
        ("reference", "float64", "positions", 1e-11),
        ("xla", "float32", "batch", 2e-5),
    ],
)
@pytest.mark.share(8)
def test_layer(name, backend, dtype, named, tolerance):
    inputs = CASES[name].inputs(dtype)
    program = ew.trace(
        lambda inputs: outputs_and_gradients(CASES[name], inputs), declared(name, inputs, named)
    )
    found = program.compile(backend)(inputs)
    recorded = {k.partition("/")[2]: x for k, x in EXPECTED.items() if k.startswith(f"{name}/")}
    assert found.keys() - {"mean", "deviation"} == recorded.keys()
    for part, expected in recorded.items():
        assert (found[part].dtype, found[part].shape) == (dtype, expected.shape)
        np.testing.assert_allclose(found[part], expected, tolerance, tolerance, err_msg=part)
