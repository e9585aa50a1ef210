"""Casts and a single division are exact."""

import math
from fractions import Fraction
from math import inf, nan

import ml_dtypes
import numpy as np
import oracles
import pytest
from oracles import FLOATS, INTEGERS, ORDERED, assert_same, bfloat16, edge_values

import edgewise as ew

pytestmark = pytest.mark.share(36)


def nearest(number, dtype):
    """The float of this type that is nearest to an exact number, with halves going to even."""
    if number == 0 or not math.isfinite(number):
        return number
    info, size = ml_dtypes.finfo(dtype), abs(Fraction(number))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    spacing = Fraction(2) ** (max(exponent, int(info.minexp)) - int(info.nmant))
    rounded = round(size / spacing) * spacing
    return math.copysign(inf if rounded > float(info.max) else rounded, number)


def rounded(x, dtype):
    return np.array([nearest(number, dtype) for number in oracles.numbers(x)]).astype(dtype)


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_floats_truncate_and_saturate_into_integers(jit, source):
    ends = [sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    near = [
        end * (1 + step * float(ml_dtypes.finfo(source).eps) / 2)
        for end in ends
        for step in (-1, 0, 2)
    ]
    with np.errstate(over="ignore"):
        x = np.append(edge_values(source), np.array([*near, 3e9, -0.9, 2.5, -2.5]).astype(source))
    got = jit(lambda x: [x.astype(dtype) for dtype in INTEGERS])(x)
    assert_same(got, [oracles.float_to_integer(x, dtype) for dtype in INTEGERS])


def test_the_example_as_data_and_as_a_constant(jit):
    x, want = np.float32([nan, inf, 3e9]), np.int32([0, 2**31 - 1, 2**31 - 1])
    assert_same(jit(lambda y: (ew.astype(y, "int32"), ew.astype(x, "int32")))(x), [want] * 2)
    assert_same(ew.asarray(x, "int32"), want)


def near_halfway(source):
    """Numbers beside the midpoints of narrower floats, where rounding twice goes wrong."""
    if source in INTEGERS:
        top = 2 ** (8 * source.itemsize - 2)
        return [top + (top >> bits) + step for bits in (8, 11, 24, 53) for step in (-1, 0, 1)]
    eps = float(ml_dtypes.finfo(source).eps)
    return [
        1 + odd * 2.0**-bits + step * eps
        for bits in (8, 11, 24)
        for odd in (1, 3)
        for step in (-1, 0, 1)
    ]


@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS[1:4], *INTEGERS[6:]], ids=str)
def test_casts_to_floats_round_once(jit, source):
    x = np.append(edge_values(source, subnormals=False), np.array(near_halfway(source), source))
    got = jit(lambda x: [x.astype(dtype) for dtype in FLOATS])(x)
    assert_same(got, [rounded(x, dtype) for dtype in FLOATS])


@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_a_cast_there_and_back_is_not_skipped(jit, wide):
    x = np.array([0.1, 1 / 3, 70000, 1e30], wide)

    def there_and_back(x):
        return [(x.astype(dtype).astype(wide), x.astype(dtype) > 0.1) for dtype in FLOATS]

    narrow = [rounded(x, dtype) for dtype in FLOATS]
    want = [(y.astype(wide), y > y.dtype.type(0.1)) for y in narrow]
    assert_same(jit(there_and_back)(x), want)


def test_integers_wrap_and_bools_test_for_zero(jit):
    xs = [edge_values(dtype, subnormals=False) for dtype in ORDERED] + [np.array([0, 1j, 1])]
    integers = [xs[4], xs[5]]
    wrap = jit(lambda xs, ns: ([x.astype(bool) for x in xs], [n.astype("int8") for n in ns]))
    truths = [np.array([number != 0 for number in oracles.numbers(x)]) for x in xs]
    wrapped = [np.int8([(number + 128) % 256 - 128 for number in n.tolist()]) for n in integers]
    assert_same(wrap(xs, integers), (truths, wrapped))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_division_is_exact_however_the_divisor_arrives(jit, dtype):
    x = np.arange(1, 2050).astype(dtype)

    def divide(x, scalar, weak, counts):
        by_rows = (x.reshape(3, -1) / ew.stack([scalar] * 3)[:, None]).ravel()
        in_a_loop = ew.scan(
            lambda by, row: (by, row / by), ew.full(683, 41, dtype), x.reshape(3, -1)
        )
        return (
            x / 41,
            x / scalar,
            x / weak,
            by_rows,
            counts.astype(dtype) / 41,
            in_a_loop[1].ravel(),
        )

    want = np.array([nearest(Fraction(number) / 41, dtype) for number in oracles.numbers(x)])
    got = jit(divide)(x, dtype.type(41), 41, np.arange(1, 2050))
    assert_same(got, [want.astype(dtype)] * 6)


def test_the_example_of_division(jit):
    assert_same(jit(lambda x: ew.floor(x / 41))(np.float32([41, 82])), np.float32([1, 2]))


def test_division_stays_exact_in_a_region_of_parsed_ir(backend):
    program = ew.parse("""
        func @divide(%x: f32[2]) -> f32[2] {
          %yes = constant {value = true} : bool[]
          %by = constant {value = 41} : f32[2]
          %y = cond %yes, %x, %by : f32[2]
            if_true(%a: f32[2], %b: f32[2]) { %q = div %a, %b : f32[2] return %q }
            if_false(%a: f32[2], %b: f32[2]) { return %a }
          return %y
        }""")
    assert_same(program.compile(backend)(np.float32([41, 82])), np.float32([1, 2]))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_division_floors_and_gives_0_for_0(jit, dtype):
    edges = edge_values(dtype)
    pairs = [divmod(a, b) if b else (0, 0) for a in edges.tolist() for b in edges.tolist()]
    want = np.array([[n % 2**64 for n in pair] for pair in pairs], np.uint64).T.astype(dtype)
    got = jit(lambda a, b: (a // b, a % b, a // 0, a % 0))(edges[:, None], edges)
    assert_same(got[:2], want.reshape(2, edges.size, -1))
    assert_same(got[2:], np.zeros((2, edges.size, 1), dtype))


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype != bfloat16], ids=str)
def test_float_floor_division_is_numpys(jit, dtype):
    sizes = np.array([0, 0.1, 1, 3, 7.5, 41, 2047, inf, nan], dtype)
    b = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        want = b[:, None] // b, b[:, None] % b
    assert_same(jit(lambda a, b: (a // b, a % b))(b[:, None], b), want)


def test_atan2_of_subnormals_is_their_angle_or_that_of_zeros(jit):
    y, x = np.float32([-7e-45, 7e-45, -0.0]), np.float32([7e-45, -7e-45, -1])
    angle = np.asarray(jit(np.arctan2)(y, x))
    assert (np.isclose(angle, np.arctan2(y, x)) | np.isclose(angle, [0, np.pi, -np.pi])).all()


@pytest.mark.share(1)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floor_division_gives_numpys_results_at_the_extremes(on_target, dtype):
    def divided(a, b):
        return a // b, a % b, *divmod(a, b), np.fmod(a, b), a // np.inf, a % -np.inf, np.inf // b

    sizes = np.array([0, 0.1, 1, 3, 1000.5, np.finfo(dtype).max, np.inf, np.nan], dtype)
    a, b = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)
    with np.errstate(all="ignore"):
        wanted = divided(a, b)
    for got, want in zip(on_target(divided)(a, b), wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
