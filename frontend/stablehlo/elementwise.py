"""Elementwise ops. Where StableHLO leaves a case to the backend, they give XLA's answer."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edgewise.frontend.core.operands import converted
from edgewise.frontend.numpy.elementwise.floats import has_sign, is_finite, negated_where, widening
from edgewise.frontend.numpy.integers import count_bits
from edgewise.frontend.numpy.slopes import logistic, with_derivatives_of
from edgewise.frontend.stablehlo.translation import Foreign, imports
from edgewise.ir import dtypes, ops
from edgewise.ir.builder import current, may_be_differentiated
from edgewise.ir.calls import Call
from edgewise.ir.core import Value
from edgewise.ir.dtypes import COMPLEX, INTEGER, DType
from edgewise.ir.interpreter import evaluate
from edgewise.ir.keys import flip_negative, to_bits

TOTAL_ORDER = "total_order"


def total_order(x: Value) -> Value:
    """Integers that order as IEEE's totalOrder: -NaN, -inf, -0, +0, +inf, NaN."""
    if x.dtype not in dtypes.FLOAT:
        return x
    with current().calling(Call(TOTAL_ORDER)):
        return flip_negative(to_bits(x))


def _on_bits(kind: str, build: Callable[..., Value]) -> Callable[..., Value]:
    """Computes on signed integers for the kind "i", and on unsigned ones for "u"."""

    def on_bits(*xs: Value) -> Value:
        dtype = np.dtype(f"{kind}{xs[0].dtype.itemsize}")
        return ops.reinterpret(build(*(ops.reinterpret(x, dtype) for x in xs)), xs[0].dtype)

    return on_bits


def _or_for_bools(for_numbers: Callable[..., Value], for_bools: Callable[..., Value]) -> Callable:
    return lambda a, b: (for_bools if a.dtype == dtypes.bool_ else for_numbers)(a, b)


def _may_be_zero(x: Value) -> bool:
    return x.dtype in INTEGER and not ops.splat_value(x)


def _divide(a: Value, b: Value) -> Value:
    return ops.select(ops.eq(b, 0), ~ops.zeros_like(a), a / b) if _may_be_zero(b) else a / b


def _remainder(a: Value, b: Value) -> Value:
    return ops.select(ops.eq(b, 0), a, ops.rem(a, b)) if _may_be_zero(b) else ops.rem(a, b)


def _power(base: Value, exponent: Value) -> Value:
    if base.dtype not in INTEGER:
        return ops.pow_(base, exponent)
    result, square = ops.splat(1, base.type), base
    for bit in range(8 * base.dtype.itemsize):
        result = ops.select(ops.eq((exponent >> bit) & 1, 1), result * square, result)
        square = square * square
    return ops.select((exponent < 0) & ops.ne(ops.abs_(base), 1), 0, result)


def _sign(x: Value) -> Value:
    if x.dtype not in COMPLEX:
        return ops.sign(x)
    length = ops.select(ops.eq(x, 0), 1, ops.abs_(x))
    return ops.complex_(ops.real(x) / length, ops.imag(x) / length)


def _round_away(x: Value) -> Value:
    whole = ops.floor(size := ops.abs_(x))
    return negated_where(has_sign(x), ops.select(size - whole >= 0.5, whole + 1, whole))


def _rsqrt(x: Value) -> Value:
    y = 1 / ops.sqrt(x)
    return ops.sloped(y, (x, y / x * -0.5)) if may_be_differentiated() else y


def sigmoid(x: Value) -> Value:
    return 1 / (1 + ops.exp(-x)) if x.dtype in COMPLEX else logistic(x)[0]


def _halves(x: Value) -> tuple[Value, Value]:
    """Two float64 of 26 bits each, whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _fused_multiply_add(a: Value, b: Value, c: Value) -> Value:
    """With an exact product. The sum may be rounded twice, which very rarely shows."""
    if a.dtype != dtypes.f64:
        x, y, z = (ops.cast(v, dtypes.f64) for v in (a, b, c))
        return ops.cast(ops.multiply_add(x, y, z), a.dtype)
    (a1, a0), (b1, b0), product = _halves(a), _halves(b), a * b
    total = product + c
    lost = ((a1 * b1 - product) + a1 * b0 + a0 * b1) + a0 * b0
    lost += (product - (total - (part := total - product))) + (c - part)
    return ops.select(is_finite(lost) & ops.ne(lost, 0), total + ops.stop_gradient(lost), total)


def _popcount(bits: Value) -> Value:
    return ops.cast(count_bits(bits), bits.dtype)


def _leading_zeros(bits: Value) -> Value:
    for step in range((8 * bits.dtype.itemsize - 1).bit_length()):
        bits = bits | (bits >> 2**step)
    return _popcount(~bits)


def _high_product(a: Value, b: Value) -> Value:
    """The upper half of a product of twice the width, from those of the halves."""
    half = 4 * a.dtype.itemsize
    (a0, a1), (b0, b1) = ((x & (2**half - 1), x >> half) for x in (a, b))
    first = a1 * b0 + _on_bits("u", lambda x: x >> half)(a0 * b0)
    second = a0 * b1 + (first & (2**half - 1))
    return a1 * b1 + (first >> half) + (second >> half)


def _lexical(less: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """Complex numbers order by their real parts first."""
    x, y = ops.real(a), ops.real(b)
    return ops.select(ops.eq(x, y), less(ops.imag(a), ops.imag(b)), less(x, y))


def _is_bound(x: Value) -> bool:
    return ops.splat_value(x) is not None or x.made_by(ops.broadcast) is not None


def _names_clips(x: Value) -> bool:
    """At its bounds a clip has other derivatives than the maximum and the minimum in it."""
    return x.rank > 0 and x.dtype != dtypes.bool_ and not may_be_differentiated()


def _bound_last(a: Value, b: Value) -> tuple[Value, Value]:
    return (b, a) if _is_bound(a) and ops.splat_value(b) is None else (a, b)


def _maximum(a: Value, b: Value) -> Value:
    if a.dtype in COMPLEX:
        return ops.select(_lexical(ops.ge, a, b), a, b)
    x, low = _bound_last(a, b)
    if ops.splat_value(low) == -np.inf:  # JAX's softmax has this, where the passes look for a max.
        return x
    if not _names_clips(x) or (known := ops.splat_value(low)) is None:
        return ops.maximum(a, b)
    if inner := x.made_by(ops.minimum):
        y, high = _bound_last(*inner.operands)
        if (top := ops.splat_value(high)) is not None and known < top:
            return ops.clip(y, low, high)
    return ops.maximum(a, b) if any(known.tobytes()) else ops.relu(x)


def _minimum(a: Value, b: Value) -> Value:
    if a.dtype in COMPLEX:
        return ops.select(_lexical(ops.le, a, b), a, b)
    x, high = _bound_last(a, b)
    if _names_clips(x) and _is_bound(high):
        if inner := x.made_by(ops.relu):
            (y,) = inner.operands
            return ops.relu6(y) if ops.splat_value(high) == 6 else ops.clip(y, 0, high)
        if (inner := x.made_by(ops.maximum)) and any(map(_is_bound, inner.operands)):
            return ops.clip(*_bound_last(*inner.operands), high)
    return ops.minimum(a, b)


def _clamp(low: Value, x: Value, high: Value) -> Value:
    low, high = ops.spread(low, x.shape), ops.spread(high, x.shape)
    return _minimum(_maximum(x, low), high) if x.dtype in COMPLEX else ops.clip(x, low, high)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "abs": ops.abs_,
    "add": _or_for_bools(ops.add, ops.or_),
    "and": ops.and_,
    "atan2": ops.atan2,
    "ceil": ops.ceil,
    "clamp": _clamp,
    "complex": ops.complex_,
    "cosine": ops.cos,
    "count_leading_zeros": _on_bits("u", _leading_zeros),
    "divide": _divide,
    "exponential": ops.exp,
    "exponential_minus_one": ops.expm1,
    "floor": ops.floor,
    "fma": _fused_multiply_add,
    "imag": lambda x: ops.imag(x) if x.dtype in COMPLEX else ops.zeros_like(x),
    "is_finite": is_finite,
    "log": ops.log,
    "log_plus_one": ops.log1p,
    "logistic": widening(sigmoid),
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": _or_for_bools(ops.mul, ops.and_),
    "negate": ops.neg,
    "not": ops.not_,
    "or": ops.or_,
    "popcnt": _on_bits("u", _popcount),
    "power": _power,
    "real": lambda x: ops.real(x) if x.dtype in COMPLEX else x,
    "remainder": _remainder,
    "round_nearest_afz": _round_away,
    "round_nearest_even": ops.round_,
    "rsqrt": widening(_rsqrt),
    "select": lambda pred, a, b: ops.select(ops.spread(pred, a.shape), a, b),
    "shift_left": ops.shift_left,
    "shift_right_arithmetic": _on_bits("i", ops.shift_right),
    "shift_right_logical": _on_bits("u", ops.shift_right),
    "sign": _sign,
    "sine": ops.sin,
    "sqrt": ops.sqrt,
    "subtract": ops.sub,
    "tanh": ops.tanh,
    "xor": ops.xor,
    "chlo.is_inf": lambda x: ops.eq(ops.abs_(x), np.inf),
    "chlo.is_neg_inf": lambda x: ops.eq(x, -np.inf),
    "chlo.is_pos_inf": lambda x: ops.eq(x, np.inf),
    "chlo.mulhi": _high_product,
    "chlo.square": lambda x: x * x,
}
for _name, _formula in _FORMULAS.items():
    imports(_name)(lambda op, *xs, formula=_formula: formula(*xs))

_COMPARISONS = {x.name.upper(): x for x in (ops.eq, ops.ne, ops.lt, ops.le, ops.gt, ops.ge)}


@imports("compare")
def _compare(op: Foreign, a: Value, b: Value) -> Value:
    kind = _COMPARISONS[op.attrs["comparison_direction"]]
    if op.attrs.get("compare_type") == "TOTALORDER":
        return kind(total_order(a), total_order(b))
    return _lexical(kind, a, b) if a.dtype in COMPLEX and kind.name[0] in "lg" else kind(a, b)


def convert(x: Value, dtype: DType) -> Value:
    """A number stays known, so that later rules see it."""
    y = converted(x, dtype)
    if (step := y.made_by(ops.convert)) and (known := ops.splat_value(*step.operands)) is not None:
        return ops.splat(evaluate(step, [known], {})[0], y.type)
    return y


imports("convert")(lambda op, x: convert(x, op.type.dtype))


@imports("reduce_precision")
def _reduce_precision(op: Foreign, x: Value) -> Value:
    """Rounds to even. What the narrower exponent cannot hold becomes infinite or zero."""
    info, bits = dtypes.finfo(x.dtype), to_bits(x)
    sign = bits & dtypes.limits(bits.dtype)[0]
    size = bits ^ sign
    if (dropped := info.nmant - op.attrs["mantissa_bits"]) > 0:
        size = (size + (2 ** (dropped - 1) - 1) + ((size >> dropped) & 1)) & -(2**dropped)
    if op.attrs["exponent_bits"] < info.nexp:
        exponent = (size >> info.nmant) - (info.maxexp - 1)
        reach = 2 ** (op.attrs["exponent_bits"] - 1) - 1
        infinity = (2 * info.maxexp - 1) << info.nmant
        size = ops.select(exponent > reach, infinity, ops.select(exponent <= -reach, 0, size))
    y = ops.select(ops.is_nan(x), x, ops.bitcast(size | sign, dtype=x.dtype))
    return with_derivatives_of(y, x)
