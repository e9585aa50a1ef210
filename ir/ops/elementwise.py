"""Ops that work element by element, on operands of one shape."""

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from edgewise.ir import dtypes
from edgewise.ir.core import Op, Trait, Value
from edgewise.ir.dtypes import ALL, BOOL, COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, ORDERED, DType
from edgewise.ir.errors import DTypeError, GradientError
from edgewise.ir.ops.rules import check_dtype, check_same_dtype, check_same_shape, check_same_types
from edgewise.ir.record import OpDef, Rule, define, splat
from edgewise.ir.types import TensorType


def elementwise(
    name: str,
    doc: str,
    arity: int,
    allowed: Set[DType],
    reference: Rule,
    *derivatives: Rule,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    traits: Trait = Trait.NONE,
) -> OpDef:
    """Defines an op on operands of one type.

    There is a derivative for each operand, called with the cotangent, the result and the operands.
    """

    def type_rule(*operands: TensorType) -> TensorType:
        first = operands[0]
        check_dtype(name, first, allowed)
        for other in operands[1:]:
            check_same_dtype(name, first, other)
            check_same_shape(name, first, other)
        return first.with_dtype(result(first.dtype))

    def in_full_precision(*arrays: np.ndarray) -> Any:
        dtype = arrays[0].dtype
        wide = reference(*(x.astype(dtypes.widened(dtype), copy=False) for x in arrays))
        return np.asarray(wide).astype(result(dtype), copy=False)

    kind = OpDef(type_rule, name, Trait.ELEMENTWISE | traits)
    kind.doc, kind.arity, kind.variadic = doc, arity, False
    kind.reference(in_full_precision)
    if derivatives:
        kind.derivative(lambda op, i, g: derivatives[i](g, op.result, *op.operands))
    return kind


@define("select", Trait.ELEMENTWISE | Trait.LINEAR)
def select(pred: TensorType, if_true: TensorType, if_false: TensorType) -> TensorType:
    """`if_true` where `pred` holds, else `if_false`."""
    check_dtype("select's condition", pred, BOOL)
    check_same_dtype("select", if_true, if_false)
    check_same_shape("select", if_true, if_false)
    check_same_shape("select", if_true, pred)
    return if_true


select.reference(np.where)
select.derivative(lambda op, i, g: select(op.operands[0], *((g, 0) if i == 1 else (0, g))))


def _in_float32(derivative: Rule) -> Rule:
    """For a rule of several steps, which half precision would round or overflow one by one."""

    def wide(g: Value, *values: Value) -> Value:
        dtype = dtypes.widened(g.dtype)
        return cast(derivative(*(cast(x, dtype) for x in (g, *values))), g.dtype)

    return wide


# Arithmetic


def _divide(a: np.ndarray, b: np.ndarray) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype in INTEGER else a / b


def _sign(x: np.ndarray) -> Any:
    return np.where(x == 0, x, np.sign(x))


def _abs_derivative(g: Value, y: Value, x: Value) -> Value:
    if x.dtype not in COMPLEX:
        return select(x < 0, -g, select(x > 0, g, 0))
    length = select(eq(y, 0), 1, y)
    return complex_(real(x) / length * g, -imag(x) / length * g)


def _product_over(a: Value, b: Value, divisor: Value) -> Value:
    """a * b / divisor. Where the product leaves the normal range, a / divisor does not."""
    product = a * b
    size = abs_(product)
    is_normal = (size >= float(dtypes.finfo(size.dtype).tiny)) & (size < np.inf)
    return select(is_normal, product, a) / divisor * select(is_normal, 1, b)


def _base_derivative(g: Value, y: Value, a: Value, b: Value) -> Value:
    a = select(eq(a, 0) & eq(b, 0), 1, a)
    if a.dtype in COMPLEX:
        return g * b * pow_(a, b - 1)
    # The power would magnify a rounding of b - 1, so a**b / a stands in where that is inexact.
    is_exact = (b >= 0.5) & (b <= 2.0 ** dtypes.finfo(b.dtype).nmant)
    divides = ~is_exact & ne(a, 0) & (abs_(a) < np.inf)
    return _product_over(g * b, pow_(a, select(divides, b, b - 1)), select(divides, a, 1))


neg = elementwise("neg", "-x.", 1, NUMBER, np.negative, lambda g, y, x: -g, traits=Trait.LINEAR)
abs_ = elementwise("abs", "|x|.", 1, NUMBER, np.abs, _abs_derivative, result=dtypes.real_part)
sign = elementwise("sign", "-1 or 1; a zero or NaN stays as it is.", 1, INTEGER | FLOAT, _sign)
add = elementwise(
    "add",
    "a + b. Integers wrap.",
    2,
    NUMBER,
    np.add,
    lambda g, *_: g,
    lambda g, *_: g,
    traits=Trait.LINEAR,
)
sub = elementwise(
    "sub", "a - b.", 2, NUMBER, np.subtract, lambda g, *_: g, lambda g, *_: -g, traits=Trait.LINEAR
)
mul = elementwise(
    "mul",
    "a * b.",
    2,
    NUMBER,
    np.multiply,
    lambda g, y, a, b: g * b,
    lambda g, y, a, b: g * a,
    traits=Trait.PRODUCT,
)
multiply_add = elementwise(
    "multiply_add",
    "a * b + c. A backend may leave the product unrounded, which it may not for a `mul`.",
    3,
    {dtypes.f32, dtypes.f64},
    lambda a, b, c: a * b + c,
    lambda g, y, a, b, c: g * b,
    lambda g, y, a, b, c: g * a,
    lambda g, *_: g,
)
div = elementwise(
    "div",
    "a / b. Integers round toward zero, and give 0 where b is 0.",
    2,
    NUMBER,
    _divide,
    lambda g, y, a, b: g / b,
    _in_float32(lambda g, y, a, b: _product_over(-g, y, b)),
)
rem = elementwise(
    "rem",
    "The remainder with a's sign. Integers give 0 where b is 0.",
    2,
    INTEGER | FLOAT,
    np.fmod,
    lambda g, *_: g,
    _in_float32(lambda g, y, a, b: -g * round_((a - y) / b)),
)
pow_: OpDef = elementwise(
    "pow",
    "a to the power b.",
    2,
    INEXACT,
    np.power,
    _in_float32(_base_derivative),
    _in_float32(lambda g, y, a, b: g * y * log(select(eq(a, 0) | eq(y, 0), 1, a))),
)
floor = elementwise("floor", "Rounds down.", 1, FLOAT, np.floor)
ceil = elementwise("ceil", "Rounds up.", 1, FLOAT, np.ceil)
round_: OpDef = elementwise(
    "round", "Rounds to the nearest integer, halves to even.", 1, FLOAT, np.rint
)


# Elementary functions


def _log1p(x: np.ndarray) -> Any:
    """NumPy rounds 1 + x first if x is complex, and so loses a small real part."""
    y = np.log1p(x)
    if x.dtype not in COMPLEX:
        return y
    near_zero = np.log1p(x.real * (x.real + 2) + x.imag * x.imag) / 2
    return _complex(np.where(np.abs(x) < 0.5, near_zero, y.real), y.imag)


def _tanh_derivative(g: Value, y: Value, x: Value) -> Value:
    """1 - y**2 cancels. Its root is also exp(-x) * (1 + y), or the same for -x and -y."""
    is_left = (real(x) if x.dtype in COMPLEX else x) < 0
    sech = exp(select(is_left, x, -x)) * (1 + select(is_left, -y, y))
    return g * sech * sech


def _over_squared_length(part: Value, a: Value, b: Value) -> Value:
    """part / (a**2 + b**2), where the squares may be out of range. It is 0 at 0 and infinity."""
    larger = stop_gradient(maximum(abs_(a), abs_(b)))
    is_flat = eq(larger, 0) | eq(larger, np.inf)
    part, a, b, larger = (select(is_flat, 1, x) for x in (part, a, b, larger))
    part, a, b = part / larger, a / larger, b / larger
    return select(is_flat, 0, part / (a * a + b * b) / larger)


sqrt = elementwise("sqrt", "The square root.", 1, INEXACT, np.sqrt, lambda g, y, x: g / (y + y))
exp = elementwise("exp", "e to the power x.", 1, INEXACT, np.exp, lambda g, y, x: g * y)
expm1 = elementwise(
    "expm1", "exp(x) - 1.", 1, INEXACT, np.expm1, _in_float32(lambda g, y, x: g * exp(x))
)
log: OpDef = elementwise("log", "The natural logarithm.", 1, INEXACT, np.log, lambda g, y, x: g / x)
log1p = elementwise("log1p", "log(1 + x).", 1, INEXACT, _log1p, lambda g, y, x: g / (x + 1))
sin = elementwise("sin", "The sine.", 1, INEXACT, np.sin, lambda g, y, x: g * cos(x))
cos: OpDef = elementwise("cos", "The cosine.", 1, INEXACT, np.cos, lambda g, y, x: -g * sin(x))
tanh = elementwise(
    "tanh", "The hyperbolic tangent.", 1, INEXACT, np.tanh, _in_float32(_tanh_derivative)
)
atan2 = elementwise(
    "atan2",
    "The angle of the point (b, a).",
    2,
    FLOAT,
    np.arctan2,
    _in_float32(lambda g, y, a, b: g * _over_squared_length(b, a, b)),
    _in_float32(lambda g, y, a, b: -g * _over_squared_length(a, a, b)),
)

ELEMENTARY = (exp, expm1, log, log1p, sin, cos, tanh, atan2, pow_)
"""Libraries differ in the last bits of these. Each has its name in C."""


# Comparison


def _comparison(name: str, symbol: str, allowed: Set[DType], reference: Rule) -> OpDef:
    return elementwise(name, f"a {symbol} b.", 2, allowed, reference, result=lambda _: dtypes.bool_)


eq: OpDef = _comparison("eq", "==", ALL, np.equal)
ne = _comparison("ne", "!=", ALL, np.not_equal)
lt = _comparison("lt", "<", ORDERED, np.less)
le = _comparison("le", "<=", ORDERED, np.less_equal)
gt = _comparison("gt", ">", ORDERED, np.greater)
ge = _comparison("ge", ">=", ORDERED, np.greater_equal)


def _maximum(a: np.ndarray, b: np.ndarray) -> Any:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _minimum(a: np.ndarray, b: np.ndarray) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _share(g: Value, y: Value, mine: Value, other: Value) -> Value:
    return select(eq(mine, y), select(eq(other, y), g * 0.5, g), 0)


def _extreme(name: str, doc: str, reference: Rule) -> OpDef:
    doc += " NaN wins, and +0 is above -0."
    return elementwise(
        name, doc, 2, ORDERED, reference, _share, lambda g, y, a, b: _share(g, y, b, a)
    )


maximum = _extreme("maximum", "The larger operand.", _maximum)
minimum = _extreme("minimum", "The smaller operand.", _minimum)


# Bits

not_ = elementwise("not", "Flips every bit.", 1, BOOL | INTEGER, np.invert)
and_ = elementwise("and", "a & b.", 2, BOOL | INTEGER, np.bitwise_and)
or_ = elementwise("or", "a | b.", 2, BOOL | INTEGER, np.bitwise_or)
xor = elementwise("xor", "a ^ b.", 2, BOOL | INTEGER, np.bitwise_xor)
shift_left = elementwise(
    "shift_left", "a << b. A count out of range shifts all bits out.", 2, INTEGER, np.left_shift
)
shift_right = elementwise(
    "shift_right", "a >> b. Signed types keep their sign.", 2, INTEGER, np.right_shift
)


# Complex numbers


def _complex(a: np.ndarray, b: np.ndarray) -> Any:
    return np.stack(np.broadcast_arrays(a, b), axis=-1).view(dtypes.complex_like(a.dtype))[..., 0]


def _part(name: str, reference: Rule, derivative: Rule) -> OpDef:
    doc = f"The {name} part."
    return elementwise(
        name[:4],
        doc,
        1,
        COMPLEX,
        reference,
        derivative,
        result=dtypes.real_part,
        traits=Trait.LINEAR,
    )


real = _part("real", np.real, lambda g, y, x: complex_(g, 0))
imag = _part("imaginary", np.imag, lambda g, y, x: complex_(0, -g))
complex_: OpDef = elementwise(
    "complex",
    "a + bi.",
    2,
    FLOAT - dtypes.HALF,
    _complex,
    lambda g, *_: real(g),
    lambda g, *_: -imag(g),
    result=dtypes.complex_like,
    traits=Trait.LINEAR,
)


# Conversion


@define("convert", Trait.ELEMENTWISE | Trait.CONVERTS | Trait.LINEAR)
def convert(x: TensorType, *, dtype: DType) -> TensorType:
    """The same number in another type.

    Floats truncate and saturate into integers, and NaN gives 0. Integers wrap into integers.
    """
    if dtype not in COMPLEX:
        check_dtype(f"convert to {dtype}", x, ORDERED)
    return x.with_dtype(dtype)


@convert.reference
def _(x: np.ndarray, *, dtype: DType) -> Any:
    x = x.astype(dtypes.widened(x.dtype), copy=False)
    if x.dtype not in FLOAT or dtype not in INTEGER:
        return x.astype(dtype)
    low, high = dtypes.limits(dtype)
    too_low, too_high = x <= float(low), x >= float(high + 1)
    inside = np.where(too_low | too_high | np.isnan(x), 0, x).astype(dtype)
    return np.where(too_low, dtype.type(low), np.where(too_high, dtype.type(high), inside))


@convert.derivative
def _(op: Op, i: int, g: Value) -> Value:
    source = op.operands[0].dtype
    return cast(real(g) if g.dtype in COMPLEX and source not in COMPLEX else g, source)


@define("bitcast", Trait.ELEMENTWISE | Trait.CONVERTS)
def bitcast(x: TensorType, *, dtype: DType) -> TensorType:
    """The same bits, read as another type of the same width."""
    if x.dtype.itemsize != dtype.itemsize or not {x.dtype, dtype} <= INTEGER | FLOAT:
        raise DTypeError(
            f"bitcast cannot read {x} as {dtype}", "use integer or float types of one width"
        )
    return x.with_dtype(dtype)


bitcast.reference(lambda x, *, dtype: x.view(dtype))


@define("stop_gradient", Trait.ELEMENTWISE)
def stop_gradient(x: TensorType) -> TensorType:
    """x, through which no gradient passes."""
    return x


stop_gradient.reference(lambda x: x)


shortcut = elementwise(
    "shortcut",
    "x, for a `cond` whose true branch is only the quicker one. A pass may take the other always.",
    1,
    BOOL,
    np.asarray,
)


@define("with_slope", Trait.ELEMENTWISE)
def with_slope(y: TensorType, x: TensorType, slope: TensorType, *, refusal: str = "") -> TensorType:
    """y, with `slope` added to its derivative by x.

    With a `refusal`, that derivative is a GradientError with this message instead.
    """
    check_dtype("with_slope", y, INEXACT)
    check_same_types("with_slope", [y, y], [x, slope])
    return y


with_slope.reference(lambda y, x, slope, **_: y)


@with_slope.derivative
def _(op: Op, i: int, g: Value) -> Value | None:
    if i == 1 and op.attrs["refusal"]:
        raise GradientError(op.attrs["refusal"], "hold that argument constant with stop_gradient")
    return g if i == 0 else g * op.operands[2] if i == 1 else None


def sloped(y: Value, *slopes: tuple[Value, Value]) -> Value:
    """y with these derivatives, each a pair (x, dy/dx), in place of its formula's.

    Those of a formula can overflow or cancel where the formula does not. Higher derivatives are
    the slopes' own.
    """
    y = stop_gradient(y)
    for x, slope in slopes:
        y = with_slope(y, x, slope)
    return y


def cast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else convert(x, dtype=dtype)


def reinterpret(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else bitcast(x, dtype=dtype)


def is_nan(x: Value) -> Value:
    return ne(x, x) if x.dtype in INEXACT else splat(False, x.type.with_dtype(dtypes.bool_))
