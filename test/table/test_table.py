"""Every record's values, types, gradient and errors. conftest.py chooses the trials."""

import numpy as np
import pytest
from table.cases import Case, all_records

import edgewise as ew


def test_values_and_types(value_trial, results_of):
    case = value_trial[0]
    case.verify(results_of(*value_trial))


def test_errors(error_trial):
    case, backend, named = error_trial
    for call, error, pattern in case.record.errors:
        with pytest.raises(error, match=pattern):
            ew.trace(call, *case.arguments(named)).compile(backend)(*case.inputs)


@pytest.mark.parametrize("label", [name for name, r in all_records().items() if r.differentiable])
def test_gradient_on_reference(label):
    case, rng, step = Case(label, "float64"), np.random.default_rng(0), 1e-6
    call, floats = case.floats_only(case.inputs)
    forward = ew.jit(call, backend="reference")
    weights = [rng.normal(size=y.shape).astype(y.dtype) for y in forward(*floats)]
    gradients = ew.jit(lambda *xs: ew.vjp(call, *xs)[1](weights), backend="reference")(*floats)
    directions = [rng.normal(size=x.shape) for x in floats]

    def along(distance):
        moved = forward(*(x + distance * d for x, d in zip(floats, directions, strict=True)))
        return sum(np.sum(np.asarray(y) * w).real for y, w in zip(moved, weights, strict=True))

    slope = sum(np.sum(np.asarray(g) * d).real for g, d in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((along(step) - along(-step)) / (2 * step), rel=1e-5, abs=1e-5)
