"""Traced forms of `float`, `max`, `math.sqrt` and the like, which give weak tracers.

Each answers NotImplemented where Python's own function should.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.core.dispatch import on_behalf_of
from edgewise.frontend.core.operands import holds_arrays, is_weak, operand, value
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.python_arithmetic import require_real
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dims
from edgewise.ir.context import context
from edgewise.ir.dims import Symbolic

_MAY_RAISE = {"sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"}
_MAY_RAISE |= {"sinh", "cosh", "arcsin", "arccos", "power"}


def _is_traced(x: Any) -> bool:
    return isinstance(x, Tracer | Symbolic)


def _number(kind: type, x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Symbolic) and kind is int:
        return Symbolic(x.terms)
    is_traced = isinstance(x, Tracer | Symbolic) and not rest
    return python_number(x, kind) if is_traced else NotImplemented


def _math(ufunc: Any, kind: type, *args: Any) -> Any:
    if not any(map(_is_traced, args)):
        return NotImplemented
    if ufunc is np.log and len(args) == 2:
        number, base = (_math(np.log, float, x) if _is_traced(x) else math.log(x) for x in args)
        return number / base
    if len(args) != ufunc.nin:
        return NotImplemented
    if kind is int and _is_traced(args[0]) and operand(args[0]).dtype.kind in "iu":  # type: ignore[union-attr]
        return python_number(args[0], int)
    numbers = [python_number(x, float) for x in args]
    result = ufunc(*numbers)
    if ufunc.__name__ in _MAY_RAISE:
        with on_behalf_of(f"math.{ufunc.__name__}"):
            require_real(f"math.{ufunc.__name__}", list(map(value, numbers)), value(result))
    return python_number(result, kind)


def _extreme(fn: Any, *args: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if len(args) == 1 and not isinstance(args[0], list | tuple | Tracer | Iterator):
        return NotImplemented
    items = list(args[0] if len(args) == 1 else args)
    if context.example and any(getattr(x, "is_numpys", False) for x in items):
        return fn(items)  # Which one it is decides the type.
    if all(isinstance(x, int | Symbolic) for x in items) and holds_arrays(items):
        return functools.reduce(dims.maximum if fn is max else dims.minimum, items)
    if not any(isinstance(x, Tracer) for x in items):
        return fn(items)
    best: Any = items[0]
    for x in items[1:]:
        better = python_number(x > best if fn is max else x < best)
        weak = is_weak(operand(x)) and is_weak(operand(best))
        best = where(better, x, best)
        best._weak, best._is_scalar = weak, best.ndim == 0
    return best


def _len(x: Any = None, *rest: Any) -> Any:
    return x.shape[0] if isinstance(x, Tracer) and x.ndim and not rest else NotImplemented


_SAME_IN_NUMPY = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan"
_SAME_IN_NUMPY += " atan2 hypot pow fabs copysign degrees radians"
_MATH = {float: _SAME_IN_NUMPY, int: "floor ceil trunc", bool: "isnan isinf isfinite"}

TRACED_FORMS: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(_number, kind) for kind in (bool, int, float, complex)},
    **{fn: functools.partial(_extreme, fn) for fn in (min, max)},
    **{
        getattr(math, name): functools.partial(_math, getattr(np, name), kind)
        for kind, names in _MATH.items()
        for name in names.split()
    },
    len: _len,
}
