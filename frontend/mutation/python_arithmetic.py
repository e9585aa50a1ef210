"""Where arithmetic on traced Python numbers differs from NumPy's, raises or outgrows 64 bits."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.dispatch import traceable
from edgewise.frontend.core.operands import dtype_of, operand, value
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.memory import InMemory
from edgewise.frontend.numpy.elementwise.floats import copysign
from edgewise.frontend.numpy.indexing.analysis import known_range
from edgewise.ir import dims, dtypes, ops
from edgewise.ir.builder import current
from edgewise.ir.constraints import require_at_least
from edgewise.ir.core import Value
from edgewise.ir.errors import NumericsError, TraceError
from edgewise.ir.ops.control import PREDICATE

LARGEST = 2**62
"""An argument from here on is static, and a result is refused. So a small step needs no check."""
_SMALL_STEP = 2**16
_MOST_DIGITS = 11
"""5**11 has 26 bits."""

_STATIC = "name the number in static_argnames, or convert it to one of NumPy's types"
_GROWING = {"add": ops.add, "sub": ops.sub, "mul": ops.mul, "pow": ops.pow_}


def _require(ok: Value, error: str, message: str, hint: str = _STATIC) -> None:
    ops.check.many(ok, error=error, message=message, hint=hint)


def is_finite(x: Value) -> Value:
    return ops.abs_(x) < float("inf")


def require_real(name: str, operands: list[Value], result: Value) -> None:
    """Python raises where NumPy makes NaN of numbers, or an infinity of finite ones."""
    had_nan, were_finite = ops.is_nan(operands[0]), is_finite(operands[0])
    for x in operands[1:]:
        had_nan, were_finite = had_nan | ops.is_nan(x), were_finite & is_finite(x)
    ok = is_finite(result) | had_nan | (~were_finite & ~ops.is_nan(result))
    hint = "check the input, or use NumPy's function, which gives NaN or an infinity"
    _require(ok, "NumericsError", f"{name} of this number is out of range, or not real", hint)


def check(name: str, left: Any, right: Any, result: Tracer) -> None:
    a, b = operand(left), operand(right)
    if name in ("truediv", "floordiv", "mod"):
        _require_divisor(b)
        if result.dtype == dtypes.i64 and type(b) is int and b > 0:
            _note_range(name, a, b, result._value)
    elif name in ("lshift", "rshift") and not _is_at_least_zero(b):
        _require(value(b, dtypes.i64) >= 0, "DTypeError", "a shift's count is negative")
    if result.dtype == dtypes.f64 and name == "pow" and not _is_small_power(a, b):
        require_real("a power", [value(x, dtypes.f64) for x in (a, b)], result._value)
    elif result.dtype == dtypes.i64 and (name in _GROWING or name == "lshift"):
        _require_64_bits(name, a, b, result._value)


def can_wrap(dtype: dtypes.DType) -> bool:
    return dtype == dtypes.bool_ or (dtype in dtypes.INTEGER and dtype != dtypes.i64)


def whether_pythons(x: Any) -> Value | None:
    """For an integer that is, or may be, a Python number."""
    if type(x) in (bool, int) or (getattr(x, "_weak", False) and x.dtype.kind in "bi"):
        return ops.splat(True, PREDICATE)
    return x._is_pythons if isinstance(x, InMemory) else None


def whether_integer(x: Any) -> Value | None:
    """For a Python integer, or for a float that may stand for one."""
    if type(x) is int or (getattr(x, "_weak", False) and x.dtype.kind == "i"):
        return ops.splat(True, PREDICATE)
    return x._is_integer if isinstance(x, InMemory) else None


def note_integer(name: str, operands: Sequence[Any], result: InMemory) -> None:
    """`0 if c else x[0]` has x's type, but where it is Python's 0, twice that prints as 0 too."""
    if name in ("add", "sub", "mul", "floordiv", "mod"):
        a, b = map(whether_integer, operands)
        result._is_integer = a and b and a & b


def check_unwrapped(name: str, operands: Sequence[Any], result: InMemory) -> None:
    """`200 if c else x[0]` has x's type, but where it is Python's 200, twice that is not 144."""
    flags = list(map(whether_pythons, operands))
    if not (can_wrap(result.dtype) and all(flags)) or name in ("lt", "le", "gt", "ge"):
        return
    result._is_pythons = functools.reduce(operator.and_, filter(None, flags))
    wide = getattr(operator, f"__{name}__")(*(Tracer(value(x, dtypes.i64)) for x in operands))
    _require(
        ops.eq(value(wide), value(result, dtypes.i64)) | ~result._is_pythons,
        "DTypeError",
        f"a Python number has taken the type {result.dtype} from another path, and outgrows it",
        "convert the other to a Python number, as in int(x[i])",
    )


def _note_range(name: str, a: Any, divisor: int, result: Value) -> None:
    """So that `x[i % n]` and `x[i // 2]` need no check."""
    if name == "mod":
        current().ranges[result] = 0, divisor - 1
    elif known := known_range(value(a)):
        current().ranges[result] = known[0] // divisor, known[1] // divisor


def _is_small_power(base: Any, exponent: Any) -> bool:
    """Whether it is one that cannot overflow, as its base had 32 bits."""
    if type(exponent) not in (int, float) or exponent not in (0, 1, 2, 3, 4):
        return False
    op = base._value.made_by(ops.convert)
    return base.dtype != dtypes.f64 or (op is not None and op.operands[0].dtype != dtypes.f64)


def _is_at_least_zero(x: Any) -> bool:
    return not isinstance(x, Tracer) and x >= 0


def _require_divisor(x: Any) -> None:
    message, hint = "a Python number is divided by zero", "check the divisor"
    if not isinstance(x, Tracer):
        if x == 0:
            raise ZeroDivisionError("division by zero")
    elif (known := known_range(x._value)) and dims.at_least(known[0], 1):
        return
    elif size := x._value.made_by(ops.dim):
        square = size.attrs["size"] * size.attrs["size"]
        require_at_least(square, 1, lambda: NumericsError(message, hint))
    else:
        _require(value(x, dtypes.bool_), "NumericsError", message, hint)


def _require_64_bits(name: str, a: Any, b: Any, result: Value) -> None:
    if known_range(result) or dtypes.bool_ in (dtype_of(a), dtype_of(b)):
        return
    if name in ("add", "sub") and any(
        type(step) is int and abs(step) <= _SMALL_STEP and not _is_any_int64(x)
        for x, step in ((a, b), (b, a))
    ):
        return
    x, y = (value(side, dtypes.f64) for side in (a, b))
    rough = x * ops.pow_(2.0, y) if name == "lshift" else _GROWING[name](x, y)
    ok = ~(ops.abs_(rough) >= float(LARGEST))
    _require(ok, "DTypeError", "a traced Python integer grows too large for 64 bits")


def _is_any_int64(x: Tracer) -> bool:
    """Whether it was read from an array. Arguments, counters and checked results are smaller."""
    return x._value.op is not None and x._value.op.kind not in (*_GROWING.values(), ops.dim)


@traceable
def round(number: ArrayLike, digits: int) -> Array:
    """Python rounds the exact value, and NumPy its product with a power of ten: 2.675 tells."""
    if not 0 <= digits <= _MOST_DIGITS:
        raise TraceError(f"a Python float cannot be rounded to {digits} digits", "use np.round")
    x, scale = ops.abs_(value(number)), 10.0**digits
    below = ops.floor(x * scale)
    # Each half of x has so few bits that its product is exact, and so is the sign of the sum.
    high = ops.bitcast(ops.bitcast(x, dtype=dtypes.i64) & -(2**27), dtype=dtypes.f64)
    past_half = (high * scale - (below + 0.5)) + (x - high) * scale
    up = ops.select(ops.eq(past_half, 0), ops.round_(below + 0.5) > below, past_half > 0)
    rounded = ops.select(below < 2.0**52, ops.select(up, below + 1, below) / scale, x)
    return copysign(Tracer(rounded), number)
