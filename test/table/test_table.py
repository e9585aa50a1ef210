"""Every record's values, types, gradient and errors. conftest.py chooses the trials."""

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
    case = Case(label, "float64")
    call, floats = case.floats_only(case.inputs)
    ew.testing.check_grads(call, *floats, backend="reference")
