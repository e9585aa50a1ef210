"""Every record's values, types, gradient and errors. conftest.py chooses the trials."""

import pytest
from table.cases import Case, all_records

import edgewise as ew


def test_values_and_types(value_trial, results_of):
    case = value_trial[0]
    case.verify(*results_of(*value_trial))


def test_errors(error_trial):
    case, backend, named = error_trial
    for call, error, pattern in case.record.errors:
        with pytest.raises(error, match=pattern):
            ew.trace(call, *case.arguments(named)).compile(backend)(*case.inputs)


@pytest.mark.parametrize("label", all_records())
def test_sizes_of_zero_on_reference(label):
    """A named size of 0 is accepted wherever a static one is, or else refused in the same way."""
    case = Case(label, all_records()[label].dtypes[0])
    named = ew.trace(case.call, *case.arguments(named=True)).compile("reference")
    for inputs in case.with_sizes_of_zero():
        try:
            expected = ew.jit(case.call, backend="reference")(*inputs)
        except ew.EdgewiseError as error:
            with pytest.raises(type(error)) as raised:
                named(*inputs)
            assert raised.value.location == error.location
        else:
            case.compare(named(*inputs), expected)


@pytest.mark.parametrize("label", [name for name, r in all_records().items() if r.differentiable])
def test_gradient_on_reference(label):
    case = Case(label, "float64")
    call, floats = case.floats_only(case.inputs)
    assert ew.jit(call, backend="reference")(*floats), "it has no float result to differentiate"
    ew.testing.check_grads(call, *floats, backend="reference")
