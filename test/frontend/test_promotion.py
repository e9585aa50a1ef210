"""Result types, against NumPy's for every pair of types and for Python's numbers."""

import itertools
import operator
import warnings

import numpy as np
import pytest
from oracles import DTYPES, INTEGERS, assert_same, bfloat16, edge_values

import edgewise as ew

pytestmark = pytest.mark.filterwarnings("ignore:this loop is unrolled")

NUMPYS = [dtype for dtype in DTYPES if dtype != bfloat16]
WEAK = [True, 1, 1.0, 1j]

BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
    *(np.arctan2, np.equal, np.logical_and, np.bitwise_and, np.left_shift, np.matmul),
    *(np.maximum, np.less),
]
UNARY = [
    *(np.negative, np.abs, np.square, np.sqrt, np.exp, np.tanh, np.floor, np.rint, np.invert),
    *(np.real, np.imag, np.isnan, np.isfinite, np.logical_not, np.sum, np.mean, np.any),
]


def outcome(function, *operands):
    """The type of the result, or None if the operands are refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*operands).dtype
    except (TypeError, ValueError) as error:
        assert isinstance(error, ew.EdgewiseError) == any(isinstance(x, ew.Array) for x in operands)
        return None


def disagreements(function, cases):
    """Traces once for all cases. Python's numbers are tried as constants and as arguments."""
    found = []

    def body(*traced):
        stand_ins = dict(zip([*NUMPYS, *map(type, WEAK)], traced, strict=True))
        for case in cases:
            want = outcome(
                function, *(np.ones(2, x) if isinstance(x, np.dtype) else x for x in case)
            )
            as_constants = [stand_ins[x] if isinstance(x, np.dtype) else x for x in case]
            as_arguments = [stand_ins[x if isinstance(x, np.dtype) else type(x)] for x in case]
            for operands in (as_constants, as_arguments):
                if (got := outcome(function, *operands)) is not want and not (got and got == want):
                    found.append((case, got, want))

    ew.trace(body, *(ew.Spec(2, dtype) for dtype in NUMPYS), *WEAK)
    return found


def pairs(dtypes, numbers):
    mixed = list(itertools.product(dtypes, numbers))
    return [*itertools.product(dtypes, repeat=2), *mixed, *(pair[::-1] for pair in mixed)]


@pytest.mark.share(6)
@pytest.mark.parametrize("function", BINARY, ids=lambda function: function.__name__)
def test_binary_functions(function):
    if function in (np.maximum, np.less):  # Complex numbers have no order here.
        assert disagreements(function, pairs(NUMPYS[:-2], WEAK[:-1])) == []
    else:
        assert disagreements(function, pairs(NUMPYS, WEAK)) == []


@pytest.mark.parametrize("function", UNARY, ids=lambda function: function.__name__)
def test_unary_functions(function):
    assert disagreements(function, [(dtype,) for dtype in NUMPYS]) == []


def test_where_stack_and_clip():
    assert disagreements(lambda a, b: np.where(True, a, b), pairs(NUMPYS, WEAK)) == []
    assert disagreements(lambda *xs: np.stack(xs), pairs(NUMPYS, [])) == []
    ordered = NUMPYS[:-2]
    triples = itertools.product(ordered, [*ordered[1::4], 1, 1.0], [*ordered[::5], 1, 1.0])
    assert disagreements(np.clip, list(triples)) == []


@pytest.mark.usefixtures("on_reference")
@pytest.mark.parametrize(
    ("other", "want"),
    [
        *((x, "bfloat16") for x in [1, 1.5, np.True_, np.int8(1), np.uint8(1)]),
        *((x, "float32") for x in [np.float16(1), np.float32(1), np.int16(1)]),
        *((x, "float64") for x in [np.float64(1), np.int32(1), np.uint64(1)]),
        *((x, "complex64") for x in [1j, np.complex64(1)]),
    ],
)
def test_bfloat16_stands_beside_float16(other, want):
    x = np.ones(2, bfloat16)
    assert ew.add(x, other).dtype.name == ew.add(other, x).dtype.name == want


def test_python_numbers_stay_weak_through_pythons_operators(jit):
    got = jit(lambda x, a, b: (x * (1 - a) ** 2 / b, x * np.sqrt(a)))(np.float16([8]), 0.25, 3)
    assert_same(got, (np.float16([1.5]), np.float64([4])))


@pytest.mark.parametrize(("dtype", "number"), [("int8", 128), ("uint8", -1), ("uint64", -1)])
def test_a_python_integer_that_does_not_fit_is_an_error(jit, dtype, number):
    x, message = np.ones(2, dtype), f"{number} does not fit in {dtype}"
    with pytest.raises(ew.DTypeError, match=message):
        jit(lambda x: x + number)(x)
    with pytest.raises(ew.DTypeError, match=message):
        jit(lambda x, n: ew.where(x > 0, x, n))(x, number)


@pytest.mark.parametrize("compare", [operator.lt, operator.eq])
def test_integers_compare_exactly(jit, compare):
    xs = [edge_values(dtype) for dtype in (INTEGERS[0], INTEGERS[3], INTEGERS[7])]
    numbers = [-1, 2**63 - 1, 2**63, 2**70]

    def every_pair(xs, numbers):
        mixed = [compare(x[:, None], xs[2]) for x in xs] + [compare(xs[2][:, None], xs[1])]
        return mixed + [ew.stack([compare(x, n) for n in numbers], 1) for x in xs]

    lists = [x.tolist() for x in xs]
    sides = [*((x, lists[2]) for x in lists), (lists[2], lists[1]), *((x, numbers) for x in lists)]
    want = [np.array([[compare(a, b) for b in right] for a in left]) for left, right in sides]
    assert_same(jit(every_pair)(xs, numbers), want)


def test_64_bit_data_stays_so_and_jax_keeps_its_settings():
    import jax

    assert_same(ew.asarray(np.int64([2**62])) + 1, np.int64([2**62 + 1]))
    assert_same(ew.asarray([1.0]) + 1e-12, np.float64([1 + 1e-12]))
    assert not jax.config.jax_enable_x64
