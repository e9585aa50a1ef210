"""Computes from real parts the complex functions on which no two backends agree.

Unlike those of `harden`, these rules change the rounding.
"""

import math

from edgewise.ir import dtypes, ops
from edgewise.ir.core import Op, Value
from edgewise.passes.rewriter import Replacement, RuleSet

expand_complex = RuleSet(repeat=False)


def real_and_imag(z: Value) -> tuple[Value, Value]:
    return ops.real(z), ops.imag(z)


def _is_infinite(z: Value) -> Value:
    a, b = map(ops.abs_, real_and_imag(z))
    return ops.eq(a, math.inf) | ops.eq(b, math.inf)


def log_or(usual: Value, x: Value, scale: float = 1) -> Value:
    """`scale * log(x)` where XLA's float64 `log1p(x - 1)` loses two digits, and else `usual`."""
    return ops.select((x > 0.5) & (x < 0.75), ops.log(x) * scale, usual)


def complex_log(z: Value) -> Value:
    """XLA's real part is half the `log1p` of the squared magnitude less 1."""
    usual, (a, b) = ops.log(z), real_and_imag(z)
    if z.dtype != dtypes.c128:
        return usual
    return ops.complex_(log_or(ops.real(usual), a * a + b * b, 0.5), ops.imag(usual))


@expand_complex.rule(ops.log1p, on=dtypes.COMPLEX)
def complex_log1p_by_log(op: Op) -> Replacement:
    """Each backend's own has a flaw: XLA's underflows near -1, and IREE's cancels near 0."""
    (z,) = op.operands
    a, b = real_and_imag(z)
    plain, near_zero = complex_log(ops.complex_(a + 1, b)), ops.log1p(a * (a + 2) + b * b) * 0.5
    return ops.complex_(
        ops.select(ops.abs_(z) < 0.125, near_zero, ops.real(plain)), ops.imag(plain)
    )


def times_exp(x: Value, *factors: Value) -> list[Value]:
    """Each factor times exp(x), which may overflow where the product does not."""
    is_large = x > math.log(dtypes.finfo(x.dtype).max) - 1
    power = ops.exp(ops.select(is_large, x * 0.5, x))
    again = ops.select(is_large, power, 1)
    return [ops.select(ops.eq(factor, 0), factor, factor * power * again) for factor in factors]


def _exp(z: Value) -> Value:
    a, b = real_and_imag(z)
    return ops.select(ops.eq(a, -math.inf), 0, ops.complex_(*times_exp(a, ops.cos(b), ops.sin(b))))


@expand_complex.rule(ops.exp, on=dtypes.COMPLEX)
def complex_exp_by_parts(op: Op) -> Replacement:
    """A magnitude of 0 gives 0 at any angle, and not NaN."""
    return _exp(*op.operands)


def _product(x: Value, y: Value) -> Value:
    """XLA would drop a factor of 1, though that makes NaN of an infinity's other part."""
    (a, b), (c, d) = real_and_imag(x), real_and_imag(y)
    return ops.complex_(a * c - b * d, a * d + b * c)


def _whole_power(a: Value, n: Value) -> Value:
    """By squaring, for a whole number below 128 in size."""
    bits, power = ops.cast(ops.abs_(n), dtypes.i32), ops.splat(1, a.type)
    for bit in range(7):
        power, a = ops.select(ops.ne(bits & 2**bit, 0), _product(power, a), power), _product(a, a)
    return ops.select(n < 0, _quotient(ops.splat(1, a.type), power), power)


@expand_complex.rule(ops.pow_, on=dtypes.COMPLEX)
def complex_power_by_exp(op: Op) -> Replacement:
    """NumPy's cases. XLA's own has two factors, of which either can overflow alone."""
    a, b = op.operands
    n, known = ops.real(b), ops.splat_value(b)
    is_whole = ops.eq(ops.imag(b), 0) & ops.eq(ops.floor(n), n) & (ops.abs_(n) < 100)
    power = ops.select(_is_infinite(a) & (n < 0), 0, _exp(b * complex_log(a)))
    if known is None or (known.imag == 0 and known.real % 1 == 0):
        power = ops.select(is_whole, _whole_power(a, n), power)
    of_zero = ops.select(n > 0, 0, ops.splat(complex(math.nan, math.nan), a.type))
    return ops.select(ops.eq(b, 0), 1, ops.select(ops.eq(a, 0), of_zero, power))


@expand_complex.rule(ops.tanh, on=dtypes.COMPLEX)
def complex_tanh_by_parts(op: Op) -> Replacement:
    """IREE's cancels near 0, and XLA's near the poles.

    This is (sinh a cosh a + i sin b cos b) / (sinh² a + cos² b), scaled so that nothing overflows.
    """
    a, b = real_and_imag(*op.operands)
    distance = ops.abs_(a)
    small, rest = ops.exp(-2 * distance), -ops.expm1(-2 * distance)
    b = ops.select(ops.eq(distance, math.inf), 0, b)
    cos = ops.cos(b)
    divisor = rest * rest + 4 * small * cos * cos
    real, imag = ops.sign(a) * rest * (1 + small), 4 * small * ops.sin(b) * cos
    return ops.complex_(real / divisor, imag / divisor)


@expand_complex.rule(ops.div, on=dtypes.COMPLEX)
def complex_division_by_ratio(op: Op) -> Replacement:
    """IREE squares the divisor, and all differ on infinities."""
    return _quotient(*op.operands)


def _quotient(x: Value, y: Value) -> Value:
    """Smith's method, as in NumPy."""
    (a, b), (c, d) = real_and_imag(x), real_and_imag(y)
    is_flat = ops.abs_(c) >= ops.abs_(d)
    # Otherwise both are rotated by a right angle, which leaves the quotient as it is.
    a, b, c, d = (ops.select(is_flat, *pair) for pair in ((a, b), (b, -a), (c, d), (d, -c)))
    is_zero, ratio = ops.eq(c, 0) & ops.eq(d, 0), d / c
    divisor = ops.select(is_zero, 0, c + d * ratio)
    real, imag = ops.select(is_zero, a, a + b * ratio), ops.select(is_zero, b, b - a * ratio)
    return ops.complex_(real / divisor, imag / divisor)


@expand_complex.rule(ops.expm1, on=dtypes.COMPLEX)
def complex_expm1_by_parts(op: Op) -> Replacement:
    """IREE and StableHLO's interpreter subtract 1 from exp(z), which cancels near 0."""
    a, b = real_and_imag(*op.operands)
    half = ops.sin(b * 0.5)
    return ops.complex_(ops.expm1(a) * ops.cos(b) - 2 * half * half, ops.exp(a) * ops.sin(b))


@expand_complex.rule(ops.abs_, on=dtypes.COMPLEX)
def complex_abs_by_ratio(op: Op) -> Replacement:
    """IREE squares the parts, which overflows. An infinite part outweighs a NaN, as in NumPy."""
    a, b = map(ops.abs_, real_and_imag(*op.operands))
    large, small = ops.maximum(a, b), ops.minimum(a, b)
    ratio = ops.select(ops.eq(small, 0), 0, small / large)
    return ops.select(_is_infinite(*op.operands), math.inf, large * ops.sqrt(1 + ratio * ratio))
