"""Sizes with names, against the same arithmetic on integers."""

import itertools
import operator
import random

import numpy as np
import pytest

import edgewise as ew
from edgewise.ir import dims
from edgewise.ir.parser import parse_function

POINTS = [{"n": n, "m": m} for n, m in itertools.product([0, 1, 2, 3, 7, 12], repeat=2)]
OPERATIONS = [
    *((apply, apply) for apply in (operator.add, operator.sub, operator.mul)),
    *((apply, apply) for apply in (operator.floordiv, operator.mod)),
    (dims.minimum, min),
    (dims.maximum, max),
]


def expression(rng, depth):
    """A size, and its values at POINTS. A value is None where Python would divide by zero."""
    if depth == 0 or rng.random() < 0.2:
        leaf = rng.choice(["n", "n", "m", -2, 1, 2, 3, 5])
        if isinstance(leaf, int):
            return leaf, [leaf] * len(POINTS)
        return dims.named(leaf), [point[leaf] for point in POINTS]
    (a, lefts), (b, rights) = expression(rng, depth - 1), expression(rng, depth - 1)
    on_sizes, on_integers = rng.choice(OPERATIONS[:3] if b == 0 else OPERATIONS)

    def at(left, right):
        try:
            return None if None in (left, right) else on_integers(left, right)
        except ZeroDivisionError:
            return None

    return on_sizes(a, b), list(map(at, lefts, rights))


@pytest.fixture(scope="module")
def expressions():
    rng = random.Random(0)
    return [expression(rng, 3) for _ in range(300)]


def test_a_size_has_the_value_that_integers_give(expressions):
    for size, values in expressions:
        for point, value in zip(POINTS, values, strict=True):
            assert value in (None, dims.substitute(size, point)), (size, point)


def test_sizes_may_be_put_in_one_at_a_time(expressions):
    for size, values in expressions:
        shifted = dims.substitute(size, {"n": dims.named("k") + 1, "m": 12})
        assert values[-1] in (None, dims.substitute(shifted, {"k": 11})), size


def test_what_is_proved_holds(expressions):
    proved = 0
    for (a, lefts), (b, rights) in zip(
        expressions * 2, expressions[1:] + [(0, [0] * 36)] * 301, strict=True
    ):
        if dims.at_least(a, b):
            proved += 1
            pairs = [pair for pair in zip(lefts, rights, strict=True) if None not in pair]
            assert all(left >= right for left, right in pairs), (a, b)
    assert proved > 100


def test_a_size_reads_back_as_the_same_expression(expressions):
    for size, _ in expressions:
        if not isinstance(size, int):
            function = parse_function(f"func @f(%x: f32[n,m,{size}]) -> () {{ return }}")
            assert function.params[0].shape[2] == size


def test_what_slices_and_reshapes_need_is_proved():
    n, m = dims.named("n"), dims.named("m")
    assert (n + 1) * (m + 1) - 1 == m * n + m + n
    assert 6 * n * m // (2 * m) == 3 * n
    assert dims.minimum(n + 1, 2) == dims.minimum(n, 1) + 1
    for a, b in [(n, n // 2), (n % 3, 0), (2, n % 3), (dims.maximum(n, m), dims.minimum(n, 3))]:
        assert dims.at_least(a, b) and not dims.at_least(b, a)


def test_slicing_again_and_again_keeps_a_size_short():
    def differences(x):
        for _ in range(40):
            x = x[1:] - x[:-1]
        return x

    program = ew.trace(differences, ew.Spec("n", "int64"))
    assert "-> (i64[n - min(n, 40)])" in str(program)
    for x in (np.arange(43) ** 5 % 7, np.arange(3)):
        assert program.compile("reference")(x).tolist() == np.diff(x, 40).tolist()


def test_a_size_that_grows_without_end_is_refused():
    def thin_out(x):
        for _ in range(40):
            x = x[1:][::2][:-1]

    with pytest.raises(ew.ShapeError, match=r"test_dims.py:\d+: a size is too large"):
        ew.trace(thin_out, ew.Spec("n", "int64"))


def test_a_size_that_no_i64_holds_is_refused(backend):
    program = ew.trace(lambda x: x + x.shape[0] ** 8, ew.Spec("n", "int64"))
    with pytest.raises(ew.ShapeError, match="over 64 bits"):
        program.compile(backend)(np.arange(1000))


def traced(fn):
    return ew.trace(lambda x: fn(x, x.shape[0]), ew.Spec("n", "int64")).compile("reference")


@pytest.mark.parametrize(
    "compute",
    [
        lambda n: np.int64(2) * n + np.int8(1),
        lambda n: np.minimum(n, 2) + np.maximum(n, 7),
        lambda n: n**2,
        lambda n: sum(divmod(n, 3)),
        lambda n: np.prod((n, 3)),
    ],
)
def test_integer_arithmetic_on_a_size_gives_a_size(compute):
    assert traced(lambda x, n: ew.zeros(compute(n)))(np.arange(5)).shape == (compute(5),)


@pytest.mark.parametrize("compare", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_size_compares_with_floats_and_arrays_as_data(compare):
    def compared(x, n):
        apply = getattr(operator, compare)
        return [apply(n, x), apply(x, n), apply(n, 3.0), apply(n, np.arange(5))]

    def as_lists(results):
        return [np.asarray(result).tolist() for result in results]

    x = np.array([2, 3, 4])
    assert as_lists(traced(compared)(x)) == as_lists(compared(x, 3))


@pytest.mark.parametrize(
    "ask",
    [
        *(lambda n: n == 3, lambda n: n != np.int64(3), lambda n: n > np.int64(3), lambda n: not n),
        *(lambda n: (n,) == (3,), lambda n: sorted([n, 3]), range),
    ],
)
def test_a_question_that_only_the_call_can_answer_is_refused(ask):
    with pytest.raises(ew.TraceError, match="known only at the call"):
        traced(lambda x, n: ask(n))


def test_one_that_holds_for_all_sizes_is_answered():
    answers = traced(lambda x, n: [n >= 0, n + 1 > n, n == -1, n != n, n < 0, bool(n + 1)])
    assert answers(np.arange(2)) == [True, True, False, False, False, True]


def test_a_product_that_explodes_is_refused():
    with pytest.raises(ew.ShapeError, match="a size is too large"):
        dims.product(dims.named(f"n{axis}") + 1 for axis in range(32))
