"""Every record's values, types, gradient and errors. conftest.py chooses the trials."""

import pytest
from padded import in_a_bucket, row_by_row
from table.cases import Case, Refusal, all_cases, all_records

import edgewise as ew
from edgewise.ir.interpreter import interpret


def test_values_and_types(value_trial, results_of):
    case = value_trial[0]
    case.verify(*results_of(*value_trial))


def test_errors(error_trial):
    case, backend, named = error_trial
    for call, error, pattern in case.record.errors:
        with pytest.raises(error, match=pattern):
            ew.trace(call, *case.arguments(named)).compile(backend)(*case.inputs)


def refusal_of(function, inputs, refusal):
    try:
        function(*inputs)
    except refusal.error as error:
        return error
    pytest.fail(f"the shapes {[x.shape for x in inputs]} are accepted, but {refusal.reason}")


@pytest.mark.parametrize("label", all_records())
@pytest.mark.share(150)
def test_sizes_of_zero_on_reference(label):
    """Static and named sizes give the oracle's answer, or both refuse what it refuses."""
    case = Case(label, all_records()[label].dtypes[0])
    static = ew.jit(case.call, backend="reference")
    named = ew.trace(case.call, *case.arguments(named=True)).compile("reference")
    for inputs in case.with_sizes_of_zero():
        expected = case.expected_when_empty(inputs)
        if isinstance(expected, Refusal):
            first, second = (refusal_of(f, inputs, expected) for f in (static, named))
            assert isinstance(second, type(first))
            assert second.location == first.location
        else:
            case.compare(static(*inputs), expected)
            case.compare(named(*inputs), expected)


@pytest.mark.parametrize("case", all_cases(), ids=str)
@pytest.mark.share(60)
def test_padding_and_pieces_change_no_result(case):
    function = ew.trace(case.call, *case.arguments(named=True))._function
    for inputs in case.inputs, case.emptied[0]:
        padded, args, cut = in_a_bucket(function, inputs)
        case.compare(cut(interpret(padded, args)), interpret(function, inputs))
    for joined in row_by_row(function, case.inputs):
        case.compare(joined, interpret(function, case.inputs))


@pytest.mark.parametrize("label", [name for name, r in all_records().items() if r.when_empty])
def test_declared_differences_are_reached(label):
    case = Case(label, all_records()[label].dtypes[0])
    for difference in case.record.when_empty:
        assert (difference.raises is None) != (difference.gives is None)
        for i, axis in difference.axes:
            assert any(inputs[i].shape[axis] == 0 for inputs in case.with_sizes_of_zero())


@pytest.mark.parametrize("label", [name for name, r in all_records().items() if r.differentiable])
@pytest.mark.share(40)
def test_gradient_on_reference(label):
    case = Case(label, "float64")
    call, floats = case.floats_only(case.inputs)
    assert ew.jit(call, backend="reference")(*floats), "it has no float result to differentiate"
    ew.testing.check_grads(call, *floats, backend="reference")
    emptied = Case(label, "float64", gradient=True).emptied[0]
    call, floats = case.floats_only(emptied)
    if any(x.size == 0 for x in emptied) and any(x.size for x in floats):
        ew.testing.check_grads(call, *floats, backend="reference")
