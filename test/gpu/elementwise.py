"""HLO's elementwise instructions, each rounded once to its own type."""

import ml_dtypes
import numpy as np


def is_float(dtype):
    return dtype.kind == "f" or dtype == ml_dtypes.bfloat16


def wide(a):
    return a.astype(np.complex128 if a.dtype.kind == "c" else np.float64)


def _in_float64(fn):
    return lambda x, *args: fn(*map(wide, args))


def _unsigned(a):
    return a.view(f"u{a.itemsize}")


def _signed(a):
    return a.view(f"i{a.itemsize}")


def _extreme(fn):
    def rule(x, a, b):
        if not is_float(a.dtype):
            return fn(a, b)
        return np.where(a == b, np.where(np.signbit(a) == (fn is np.maximum), b, a), fn(a, b))

    return rule


_maximum, _minimum = _extreme(np.maximum), _extreme(np.minimum)


def _divide(x, a, b):
    if a.dtype.kind not in "iu":
        return a / b
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def _remainder(x, a, b):
    return np.where(b == 0, a, np.fmod(a, b)) if a.dtype.kind in "iu" else np.fmod(a, b)


def _compare(x, a, b):
    if x.attrs.get("type") == "TOTALORDER":
        a, b = (np.where(y < 0, y ^ np.iinfo(y.dtype).max, y) for y in map(_signed, (a, b)))
    return getattr(a, f"__{x.attrs['direction'].lower()}__")(b)


def _convert(x, a):
    dtype = x.shape.dtype
    a = a.real if dtype.kind not in "cb" else a
    if is_float(a.dtype) and dtype.kind in "iu":
        a, info = wide(a), np.iinfo(dtype)
        inside = np.where((a > info.min) & (a < info.max), a, 0).astype(dtype)
        low, high = np.array([info.min, info.max], dtype)
        return np.where(a <= info.min, low, np.where(a >= info.max, high, inside))
    return wide(a) if ml_dtypes.bfloat16 in (a.dtype, dtype) else a


def _bitcast_convert(x, a):
    if a.itemsize == x.shape.dtype.itemsize:
        return a.view(x.shape.dtype)
    return np.ascontiguousarray(a).reshape(-1).view(x.shape.dtype).reshape(x.shape.dims)


def _reduce_precision(x, a):
    """Rounds the bits, and flushes what a shorter exponent would make subnormal."""
    info, exponent = ml_dtypes.finfo(a.dtype), int(x.attrs["exponent_bits"])
    bits, lost = _unsigned(a), info.nmant - int(x.attrs["mantissa_bits"])
    if lost > 0:
        bits = np.asarray((bits + (2 ** (lost - 1) - 1) + (bits >> lost & 1)) >> lost << lost)
    rounded = wide(bits.view(a.dtype))
    if exponent < info.nexp:
        top = 2.0 ** (2 ** (exponent - 1))
        rounded = np.where(abs(rounded) >= top, rounded * np.inf, rounded)
        rounded = np.where(abs(rounded) < 4 / top, rounded * 0, rounded)
    return np.where(np.isnan(a), a, rounded.astype(a.dtype))


def _shift(fn, view):
    def rule(x, a, b):
        count = np.minimum(_unsigned(b), 8 * a.itemsize)
        return np.asarray(fn(view(a), view(np.asarray(count)))).view(a.dtype)

    return rule


def _complex(x, a, b):
    return np.stack(np.broadcast_arrays(a, b), -1).view(x.shape.dtype)[..., 0]


def _power(x, a, b):
    return np.power(a, b) if a.dtype.kind in "iu" else np.power(wide(a), wide(b))


def _plain(fn):
    return lambda x, *args: fn(*args)


INEXACT = {
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "log-plus-one": np.log1p,
    "sine": np.sin,
    "cosine": np.cos,
    "tanh": np.tanh,
    "atan2": np.arctan2,
    "rsqrt": lambda a: 1 / np.sqrt(a),
}
_EXACT = {
    **{"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "sqrt": np.sqrt},
    **{"negate": np.negative, "abs": np.abs, "floor": np.floor, "ceil": np.ceil},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    **{"real": np.real, "imag": np.imag, "select": np.where, "is-finite": np.isfinite},
    "round-nearest-even": np.rint,
    "sign": lambda a: np.where(a == 0, a, np.sign(a)),
}
RULES = {
    **{name: _in_float64(fn) for name, fn in INEXACT.items()},
    **{name: _plain(fn) for name, fn in _EXACT.items()},
    **{"maximum": _maximum, "minimum": _minimum, "divide": _divide, "remainder": _remainder},
    **{"compare": _compare, "convert": _convert, "complex": _complex, "power": _power},
    "clamp": lambda x, low, a, high: _minimum(x, _maximum(x, a, low), high),
    "bitcast-convert": _bitcast_convert,
    "reduce-precision": _reduce_precision,
    "shift-left": _shift(np.left_shift, _unsigned),
    "shift-right-logical": _shift(np.right_shift, _unsigned),
    "shift-right-arithmetic": _shift(np.right_shift, _signed),
}


def apply(x, operands):
    return np.asarray(RULES[x.opcode](x, *operands)).astype(x.shape.dtype, copy=False)
