"""The elementwise functions of scipy.special."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from edgewise.frontend.core.array import Array, ArrayLike
from edgewise.frontend.core.operands import dtype_of, is_weak, operand, promoted
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.numpy.common import array
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dtypes, ops
from edgewise.ir.core import Value
from edgewise.ir.errors import DTypeError, TraceError
from edgewise.ir.imports import if_imported
from edgewise.math import _bessel, _elementwise, _error_functions, _gamma, _integrals, _zeta
from edgewise.math._beta import lbeta
from edgewise.math._define import defined, in_double
from edgewise.math._incomplete_beta import beta_tail
from edgewise.math._incomplete_gamma import gamma_tails, igamma, igammac

_TAKE_COMPLEX = ("expm1", "log1p", "xlogy", "xlog1py")


def _as_in_scipy(name: str, *xs: ArrayLike) -> list[Any]:
    """The operands, broadcast, and in the type of the result. SciPy is asked which that is."""
    special, operands = if_imported("scipy.special"), list(map(operand, xs))
    samples = [
        dtype_of(x).type(1).item() if is_weak(x) else np.ones(1, dtype_of(x)) for x in operands
    ]
    with special.errstate(all="ignore"), np.errstate(all="ignore"):
        dtype = np.asarray(getattr(special, name)(*samples)).dtype
    if dtype not in (dtypes.INEXACT if name in _TAKE_COMPLEX else dtypes.FLOAT):
        raise DTypeError(
            f"scipy.special.{name} cannot be traced in {dtype}",
            "give it real floats, or call it outside the compiled function",
        )
    return [Tracer(x) for x in promoted(*operands, to=lambda _: dtype)]


def _exp1(x: Value) -> Value:
    """E1(x) is the derivative of Q(a, x) by a at 0."""
    found = ops.select(ops.eq(x, 0), np.inf, -gamma_tails(ops.zeros_like(x), x)[1])
    return ops.sloped(found, (x, ops.select(x < 0, np.nan, -ops.exp(-x) / x)))


def _expi(x: Array) -> Array:
    left, right = where(x < 0, -x, 1), where(x < 0, 1, x)
    return where(x < 0, -in_double(_exp1, left), _integrals.expint(right))


def _logit(p: Value) -> Value:
    is_central = ops.abs_(p - 0.5) < 0.25
    found = ops.select(is_central, ops.log1p((p + p - 1) / (1 - p)), ops.log(p / (1 - p)))
    return ops.sloped(found, (p, 1 / (p * (1 - p))))


def _ndtr(x: Array) -> Array:
    """In float64, as the tail magnifies the rounding of its argument."""
    return (_error_functions.erfc(array(x, dtypes.f64) * -math.sqrt(0.5)) * 0.5).astype(x.dtype)


def _keeping_nan(function: Callable[..., Array]) -> Callable[..., Any]:
    return lambda x, y: where(np.isnan(y), np.nan, function(x, y))


def _without_limit(function: Callable[..., Array]) -> Callable[..., Any]:
    """NaN at the infinities, where ours has a limit."""
    return lambda x: where(np.isinf(x), np.nan, function(x))


def _betaln(a: Any, b: Any) -> Any:
    """At a pole of gamma it is infinite, unless the pole of gamma(a + b) cancels that one."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    is_pole = ((a <= 0) & (a == np.floor(a))) | ((b <= 0) & (b == np.floor(b)))
    cancels = is_pole & (high > 0) & (high == np.floor(high)) & (a + b < 1) & (low > -np.inf)
    pair: Any = where(cancels, 1 - a - b, a), where(cancels, high, b)
    return where(is_pole & ~cancels, np.inf, lbeta(np.stack(pair, axis=-1)))


def _ufunc(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return defined(lambda *xs: function(*_as_in_scipy(name, *xs)), name, None)


def _zeta_of_two(x: ArrayLike, q: ArrayLike = None, out: Any = None) -> Array:
    if q is None or out is not None:
        raise TraceError(
            f"scipy.special.zeta cannot be traced {'without q' if q is None else 'with out='}",
            "write zeta(x, q); for x above 1, Riemann's function has q = 1",
        )
    return _zeta.zeta(*_as_in_scipy("zeta", x, q))


def _polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    return _zeta.polygamma(*_as_in_scipy("polygamma", n, x))


_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{
        name: getattr(_error_functions, name)
        for name in ("erf", "erfc", "erfinv", "erfcinv", "ndtri")
    },
    **{
        name: getattr(_bessel, f"bessel_{name}")
        for name in ("i0e", "i1e", "k0", "k0e", "k1", "k1e")
    },
    **{
        name: _without_limit(getattr(_bessel, f"bessel_{name}"))
        for name in ("i0", "i1", "j0", "j1", "y0", "y1")
    },
    "betainc": functools.partial(in_double, functools.partial(beta_tail, is_upper=False)),
    "betaincc": functools.partial(in_double, functools.partial(beta_tail, is_upper=True)),
    "betaln": _betaln,
    "dawsn": _integrals.dawsn,
    "exp1": functools.partial(in_double, _exp1),
    "expi": _expi,
    "expit": _elementwise.sigmoid,
    "fresnel": lambda x: (_integrals.fresnel_sin(x), _integrals.fresnel_cos(x)),
    "gammainc": igamma,
    "gammaincc": igammac,
    "gammaln": lambda x: where(x == -np.inf, -np.inf, _gamma.lgamma(x)),
    "log_expit": _elementwise.log_sigmoid,
    "logit": functools.partial(in_double, _logit),
    "ndtr": _ndtr,
    "psi": _gamma.digamma,
    "round": np.rint,
    "spence": _without_limit(_integrals.spence),
    "xlog1py": _keeping_nan(_elementwise.xlog1py),
    "xlogy": _keeping_nan(_elementwise.xlogy),
}

FORMS = {
    **{name: _ufunc(name, function) for name, function in _UFUNCS.items()},
    "polygamma": defined(_polygamma, "polygamma", None),
    "zeta": defined(_zeta_of_two, "zeta", None),
}
