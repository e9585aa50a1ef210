"""Traced forms of `float`, `max`, `math.sqrt` and the like, which give weak tracers.

Each answers NotImplemented where Python's own function should.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from edgewise.frontend.core.operands import holds_arrays, is_weak, operand
from edgewise.frontend.core.scalars import python_number
from edgewise.frontend.core.tracer import Tracer
from edgewise.frontend.mutation.selection import Selection
from edgewise.frontend.mutation.tracer import MutableTracer
from edgewise.frontend.numpy.elementwise.logic import where
from edgewise.ir import dims
from edgewise.ir.dims import Symbolic


def _number(kind: type, x: Any = None, *rest: Any) -> Any:
    if isinstance(x, Symbolic) and kind is int:
        return x
    is_traced = isinstance(x, Tracer | Symbolic) and not rest
    return python_number(x, kind) if is_traced else NotImplemented


def _math(ufunc: Any, kind: type, *args: Any) -> Any:
    if not any(isinstance(x, Tracer | Symbolic) for x in args):
        return NotImplemented
    if ufunc is np.log and len(args) == 2:
        number, base = (python_number(np.log(python_number(x, float))) for x in args)
        return number / base
    if len(args) != ufunc.nin:
        return NotImplemented
    return python_number(ufunc(*(python_number(x, float) for x in args)), kind)


def _extreme(fn: Any, *args: Any) -> Any:
    """Python's rule: a later item wins only if it is strictly better, so never if it is NaN."""
    if len(args) == 1 and not isinstance(args[0], list | tuple | Tracer | Iterator):
        return NotImplemented
    items = list(args[0] if len(args) == 1 else args)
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
    if isinstance(x, Selection):
        return x.length
    return x.shape[0] if isinstance(x, Tracer) and x.ndim and not rest else NotImplemented


def _isinstance(x: Any = None, *kinds: Any) -> Any:
    """A tracer or a size also passes for what NumPy would have in its place."""
    if isinstance(x, Symbolic):
        return isinstance(x, *kinds) or isinstance(0, *kinds)
    if not isinstance(x, MutableTracer):
        return NotImplemented
    like = np.zeros((), x.dtype)
    like = like.item() if x._weak else like[()] if x._is_scalar else like
    return isinstance(x, *kinds) or isinstance(like, *kinds)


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
    isinstance: _isinstance,
}
