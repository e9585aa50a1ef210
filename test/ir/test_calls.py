"""A library function is one `call`, which keeps its meaning in print and without locations."""

import re

import numpy as np
import pytest
from table.cases import Case, all_records, leaves

import edgewise as ew
from edgewise.ir.parser import parse_function

X = np.float32([0, 8])


def outline(fn, *args):
    function = parse_function(str(ew.trace(fn, *args)))
    return [op.attrs["name"] if op.kind.name == "call" else op.kind.name for op in function.ops]


def reread(fn, *args, locations=True):
    text = str(ew.trace(fn, *args))
    return ew.parse(text if locations else re.sub(r"  loc\(.*", "", text)).compile()


def test_a_library_function_is_one_call_and_an_op_is_itself():
    def program(x, scale):
        return np.argmax(ew.nn.softmax(np.cbrt(x)) * scale), np.median(x)

    names = ["cbrt", "softmax", "convert", "broadcast", "mul", "argmax", "median"]
    assert outline(program, X, 2.0) == names


def test_a_loop_of_the_users_is_no_call_but_holds_them():
    text = str(ew.trace(lambda x: ew.scan(lambda c, y: (c + np.cbrt(y), c), x[0], x), X))
    assert re.search(r'(?s)\n  %\d+, %\d+ = scan .*\n      %\d+ = call .*"cbrt"', text)


def test_a_table_stays_outside_the_calls_that_read_it():
    assert outline(lambda x: np.hypot(x, X) + np.hypot(X, x), X)[:3] == ["constant", *["hypot"] * 2]


@pytest.mark.usefixtures("on_reference")
@pytest.mark.parametrize("locations", [True, False])
class TestPrinted:
    def test_what_a_function_does_inside_is_not_checked(self, locations):
        root = ew.jit(reread(np.cbrt, X, locations=locations), check_numerics=True)
        assert root(X).tolist() == [0, 2]
        with pytest.raises(ew.NumericsError, match="cbrt input is not finite"):
            root(np.float32([1, np.inf]))

    def test_gradients_are_told_from_the_rest(self, locations):
        def both(x, y):
            return ew.grad(lambda x: np.sqrt(x).sum())(x), np.log(y)

        run = ew.jit(reread(both, X, X, locations=locations), check_numerics="gradients")
        assert run(X + 1, X)[1].tolist()[0] == -np.inf
        with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
            run(X, X + 1)

    def test_a_checked_function_has_its_gradient_checked(self, locations):
        root = reread(ew.jit(np.sqrt, check_numerics=True), X, locations=locations)
        with pytest.raises(ew.NumericsError, match="sqrt gradient result is not finite"):
            ew.grad(lambda x: root(x).sum())(X)


def test_two_calls_on_one_line_are_checked_apart():
    run = ew.jit(reread(lambda x: np.exp(np.log(x)), X), check_numerics=True)
    with pytest.raises(ew.NumericsError, match="log result is not finite"):
        run(X)


def test_a_literal_nan_that_is_not_chosen_passes():
    run = ew.jit(lambda x: np.where(x >= 0, x, np.nan), check_numerics=True, backend="reference")
    assert run(X).tolist() == [0, 8]
    with pytest.raises(ew.NumericsError, match="where result is not finite"):
        run(-X)


def test_a_bound_may_overflow_half_precision():
    run = ew.jit(lambda x, top: np.minimum(x, top), check_numerics=True, backend="reference")
    assert run(np.float16([1, 2]), 1e9).tolist() == [1, 2]


@pytest.mark.share(100)
@pytest.mark.parametrize("label", all_records())
def test_every_function_hands_out_arrays_that_act_as_numpys(label):
    """Inside, the library computes with plain tracers, which have no `item` and cannot change."""
    case = Case(label, all_records()[label].dtypes[0])

    def look(*inputs):
        results = [y for y in leaves(ew.jit(case.call)(*inputs)) if isinstance(y, ew.Array)]
        assert all(hasattr(y, "fill") and hasattr(y, "item") for y in results)

    ew.trace(look, *case.inputs)
