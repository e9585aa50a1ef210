import logging

import numpy as np
import pytest

import edgewise as ew
from edgewise.driver.compile_log import WARN_AT


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "edgewise")
    return caplog


def scale(params, factor, mode):
    return params["w"] * factor


def test_each_compile_is_told_with_its_stages_and_its_reason(log):
    jitted, w = ew.jit(scale, backend="xla"), np.ones(3, np.float32)
    jitted({"w": w}, 2.0, "a")
    jitted({"w": w}, 3.0, "a")
    jitted({"w": w[:2]}, 2.0, "a")
    jitted({"w": w[:2]}, 2, "b")
    first, second, third = log.messages
    assert first.startswith("compiled scale: tracing ")
    assert all(f", {stage} " in first for stage in ("passes", "lowering", "XLA"))
    assert "again, because params.w was f32[3] from NumPy and is f32[2] from NumPy: " in second
    assert "factor was a Python float and is a Python int; mode was 'a' and is 'b'" in third


def test_a_function_that_keeps_recompiling_warns_once(log):
    jitted = ew.jit(lambda x, k: x + k, static_argnames="k", backend="reference")
    for k in range(2 * WARN_AT + 1):
        jitted(np.ones(2), k)
    (warning,) = [record for record in log.records if record.levelno >= logging.WARNING]
    assert f"k was {WARN_AT - 2} and is {WARN_AT - 1}" in warning.getMessage()


def test_array_functions_on_many_shapes_do_not_warn(log, on_reference):
    for size in range(WARN_AT + 1):
        ew.tanh(np.ones(size))
    assert all(record.levelno < logging.WARNING for record in log.records)
